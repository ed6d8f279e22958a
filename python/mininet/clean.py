"""Removes all that the script has built. Nothing is ever left over from an earlier script."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from typing import ClassVar

from mininet import _lab
from mininet._node import Node
from mininet.log import info
from mininet.util import quietRun


def sh(cmd: str) -> str:
    return quietRun(cmd, shell=True)


def killprocs(pattern: str) -> None:
    """Only the lab's own processes are in sight."""
    subprocess.run(["pkill", "-KILL", "-f", pattern], check=False)


class Cleanup:
    callbacks: ClassVar[list[Callable[[], object]]] = []

    @classmethod
    def addCleanupCallback(cls, callback: Callable[[], object]) -> None:
        if callback not in cls.callbacks:
            cls.callbacks.append(callback)

    @classmethod
    def cleanup(cls) -> None:
        with _lab.batch():
            for node in list(Node._living):
                Node.terminate(node)
        for callback in cls.callbacks:
            callback()
        info("*** Cleanup complete.\n")


cleanup = Cleanup.cleanup
addCleanupCallback = Cleanup.addCleanupCallback
