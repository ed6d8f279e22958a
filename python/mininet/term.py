"""Terminal windows on nodes."""

from __future__ import annotations

import os
from typing import Any

from mininet.log import error
from mininet.util import which


def runX11(node: Any, cmd: Any) -> list[Any]:
    """Starts a program with a window. The display must be one of this machine's own."""
    program = cmd.split()[0] if isinstance(cmd, str) else cmd[0]
    if not os.environ.get("DISPLAY", "").startswith(":") or not which(program):
        error(
            f"testbed: {program} needs to be installed, and a local DISPLAY; in any terminal, "
            f"`testbed exec {node} -- bash` gives a shell on {node}\n"
        )
        return []
    return [node.popen(cmd)]


def makeTerm(
    node: Any,
    title: str = "Node",
    term: str = "xterm",
    display: str | None = None,
    cmd: str = "bash",
) -> list[Any]:
    screen = ["-display", display] if display else []
    return runX11(node, [term, *screen, "-title", f"{title}: {node}", "-e", cmd])


def makeTerms(nodes: Any, title: str = "Node", term: str = "xterm") -> list[Any]:
    return [window for node in nodes for window in makeTerm(node, title, term)]


def cleanUpScreens() -> None:
    """Windows close with their nodes, so none is ever left."""
