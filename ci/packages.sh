# shellcheck shell=bash
# Sourced by the scripts beside it.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Whether apt has a real package of this name. A name that another package only provides does not
# count, which keeps out Ubuntu's stand-ins for the Chromium snap.
is_offered() {
    local candidate
    candidate=$(LC_ALL=C apt-cache -o APT::Cmd::Pattern-Only=true policy "$1" |
        awk '$1 == "Candidate:" { print $2 }')
    [ -n "$candidate" ] && [ "$candidate" != "(none)" ]
}

# Whether the named package can be had. The lists of a new machine are empty until they are updated.
is_available() {
    if is_installed "$1" || is_offered "$1"; then return; fi
    as_root apt-get update -qq
    is_offered "$1"
}

# Installs those of the named Debian packages that are missing.
install_packages() {
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "installing: ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_for_tests() {
    install_packages e2fsprogs fio gcc hostname iperf3 iproute2 iputils-ping libc6-dev mininet \
        openvswitch-switch procps python3-pandas tmux tshark traceroute dnsmasq-base bird2 \
        busybox-static ethtool keepalived redis-server openmpi-bin etcd-server etcd-client
    if is_available chromium-driver; then
        install_packages chromium chromium-driver
    else
        echo "apt has no Chromium: unless one is on the PATH, its tests show as ignored" >&2
    fi
    install_os_ken
}

install_for_mininets_tests() {
    install_packages iperf net-tools python3-distutils python3-pexpect wget
}

# ci/build-bpf prefers clang-14, and can do part of its work with another version.
install_clang() {
    if is_available clang-14; then
        install_packages clang-14
    else
        install_packages clang
    fi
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

# Debian 12 has no actionlint. If micromamba is there, this puts conda-forge's on the PATH.
install_actionlint() {
    if command -v actionlint >/dev/null || ! command -v micromamba >/dev/null; then return 0; fi
    local prefix
    prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/actionlint")
    if [ ! -x "$prefix/bin/actionlint" ]; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'actionlint=1.7'
    fi
    PATH=$PATH:$prefix/bin
}
