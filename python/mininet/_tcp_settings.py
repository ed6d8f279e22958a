"""The settings of TCP that a new host takes from the script's own namespace."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import stat
import subprocess
from pathlib import Path

from mininet import _lab, _programs

FOLDER = "net/ipv4"
# The lab has to check this one, and may have to set it in another way.
CONGESTION = "tcp_congestion_control"
# Mininet raises the machine's buffers to these, and its hosts inherit them.
BUFFERS = dict.fromkeys(["tcp_rmem", "tcp_wmem"], "10240 87380 16777216")
# The kernel makes up the key by itself, at its first use.
NOT_COPIED = (CONGESTION, "tcp_fastopen_key")


def _is_copied(entry: os.DirEntry[str]) -> bool:
    """What cannot be written is the machine's, and may change without the script."""
    if not entry.name.startswith("tcp_") or entry.name in NOT_COPIED:
        return False
    return bool(entry.stat().st_mode & stat.S_IWUSR)


_names = [entry.name for entry in os.scandir(f"/proc/sys/{FOLDER}") if _is_copied(entry)]


def _read(name: str) -> str:
    with open(f"/proc/sys/{FOLDER}/{name}", "rb", buffering=0) as setting:
        return " ".join(setting.read(4096).decode().split())


def _read_all() -> dict[str, str]:
    values = {}
    for name in _names:
        with contextlib.suppress(OSError):
            values[name] = _read(name)
    return values


_at_start = _read_all()


def _note() -> Path:
    """The file with the script's congestion control, if its namespace may not select that."""
    return Path(os.environ["TESTBED_FILES"], "congestion")


def congestion() -> str:
    return _note().read_text() if _note().exists() else _read(CONGESTION)


def sysctl(arguments: list[str]) -> None:
    """Lets a script or a host choose any congestion control that the kernel has.

    The kernel allows that only for the whole machine. The lab names it on a host's routes instead.
    """
    key = f"{FOLDER}/{CONGESTION}".replace("/", ".")
    script = f"/proc/{os.environ['TESTBED_SCRIPT']}"
    is_on_host = not os.path.samefile("/proc/self/ns/net", f"{script}/ns/net")
    flags = [word for word in arguments if word.startswith("-")]
    others = []
    for word in arguments:
        name, is_assignment, value = (part.strip() for part in word.partition("="))
        if name.replace("/", ".") != key:
            others.append(word)
            continue
        if is_assignment:
            _choose_congestion(value, is_on_host)
        elif is_on_host:
            on_routes = re.search(r"congctl (\S+)", _programs.ask_real("ip", "route"))
            value = on_routes[1] if on_routes else _read(CONGESTION)
        else:
            value = congestion()
        if not (is_assignment and {"-q", "-qw", "-wq"} & set(flags)):
            print(value if "-n" in flags else f"{key} = {value}", flush=True)
    if others != flags:
        _programs.become_real("sysctl", others)


def _choose_congestion(name: str, is_on_host: bool) -> None:
    # An attempt has the kernel load the module, even if it fails.
    attempt = [_programs.find_real("sysctl"), "-w", f"{FOLDER}/{CONGESTION}={name}"]
    subprocess.run(attempt, capture_output=True, check=False)
    if name not in _read("tcp_available_congestion_control").split():
        raise _lab.Unsupported(f"the congestion control {name}", "this kernel lacks it")
    if is_on_host:
        _lab.edit("SetCongestion", {"host": socket.gethostname(), "name": name})
    elif _read(CONGESTION) == name:
        _note().unlink(missing_ok=True)
    else:
        _note().write_text(name)


def for_new_host() -> list[dict[str, str]]:
    """Mininet's buffers and all that the script has changed, as `Sysctl`s of the lab."""
    changed = {name: value for name, value in _read_all().items() if value != _at_start.get(name)}
    settings = BUFFERS | changed
    return [{"path": f"{FOLDER}/{name}", "value": value} for name, value in settings.items()]
