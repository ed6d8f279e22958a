"""The settings of TCP that a new host takes from the script's own namespace."""

from __future__ import annotations

import contextlib
import os
import stat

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


def congestion() -> str:
    return _read(CONGESTION)


def for_new_host() -> list[dict[str, str]]:
    """Mininet's buffers and all that the script has changed, as `Sysctl`s of the lab."""
    changed = {name: value for name, value in _read_all().items() if value != _at_start.get(name)}
    settings = BUFFERS | changed
    return [{"path": f"{FOLDER}/{name}", "value": value} for name, value in settings.items()]
