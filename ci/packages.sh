# shellcheck shell=bash
# Sourced by the scripts beside it.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    local package missing=()
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "installing: ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_for_tests() {
    install_packages chromium chromium-driver e2fsprogs fio gcc hostname iperf3 iproute2 iputils-ping libc6-dev mininet \
        openvswitch-switch procps python3-pandas tmux tshark
    install_os_ken
}

install_for_vm() {
    install_packages qemu-system-x86 busybox-static cpio kmod systemd dbus jq
}

# Installs os-ken for the tests that run it, and says where in TESTBED_OS_KEN. Later versions lack osken-manager.
install_os_ken() {
    install_packages python3-venv socat
    TESTBED_OS_KEN=$(realpath -m "${CARGO_TARGET_DIR:-target}/os-ken")
    export TESTBED_OS_KEN
    [ -x "$TESTBED_OS_KEN/bin/osken-manager" ] && return
    /usr/bin/python3 -m venv "$TESTBED_OS_KEN"
    "$TESTBED_OS_KEN/bin/pip" install --quiet os-ken==3.1.1
}
