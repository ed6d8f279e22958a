"""Runs the `tc` commands of TCLinks, with one process for each namespace."""

from __future__ import annotations

import functools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mininet import _lab, _programs


@functools.cache
def kernel_lacks(kind: str) -> bool:
    """The kernel answers in these words before it looks at a qdisc's settings."""
    trial = ["unshare", "--net", _programs.find_real("tc"), "qdisc", "add", "dev", "lo", "root"]
    settings = {"red": "limit 9000 avpkt 1000 bandwidth 1mbit", "hfsc": "default 1"}.get(kind, "")
    done = subprocess.run([*trial, kind, *settings.split()], capture_output=True, text=True)
    return "kind is unknown" in done.stderr


def run_later(node: Any, commands: list[str]) -> None:
    """Each command lacks its first word. They run as soon as the lab has made its edits."""
    _lab.after_edits(_run_all, (node, commands))


def _run_all(orders: list[tuple[Any, list[str]]]) -> None:
    # None stands for the switches' namespace.
    batches: dict[Any, list[str]] = {}
    for node, commands in orders:
        batches.setdefault(node if node._is_host else None, []).extend(commands)
    ways_in = [node._way_in() if node else [] for node in batches]
    with ThreadPoolExecutor() as threads:
        list(threads.map(_run_batch, ways_in, batches.values()))


def _run_batch(way_in: list[str], commands: list[str]) -> None:
    done = subprocess.run(
        [*way_in, _programs.find_real("tc"), "-force", "-batch", "-"],
        input="\n".join(commands) + "\n",
        capture_output=True,
        text=True,
    )
    if done.returncode:
        _check(commands, done.stderr)


def _check(commands: list[str], complaints: str) -> None:
    """After its complaint about a command, `tc` gives that command's line number."""
    complaint = []
    for line in complaints.splitlines():
        if not line.startswith("Command failed -:"):
            complaint += [] if line.startswith("Warning") else [line]
            continue
        command = commands[int(line.rpartition(":")[2]) - 1]
        # A device may have no qdisc to remove.
        if not command.startswith("qdisc del"):
            raise _lab.LabError(f"tc {command}: {' '.join(complaint[:1])}")
        complaint = []
    if complaint:
        raise _lab.LabError(f"tc: {complaint[0]}")
