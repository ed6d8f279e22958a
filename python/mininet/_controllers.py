"""Controllers. The lab's `learning` routing stands in for those that come with Mininet."""

from __future__ import annotations

import os
import socket
import tempfile
from collections.abc import Sequence
from typing import Any

from mininet import _lab
from mininet._node import Node
from mininet.moduledeps import pathCheck

OPENFLOW_PORTS = (6653, 6633)
LEARNING_PROGRAMS = ("controller", "ovs-controller", "ovs-testcontroller", "test-controller")


class Controller(Node):
    """A program that runs beside the switches. `cargs` has a %d for its port."""

    def __init__(
        self,
        name: str,
        inNamespace: bool = False,
        command: str = "controller",
        cargs: str = "ptcp:%d",
        cdir: str | None = None,
        ip: str = "127.0.0.1",
        port: int | None = OPENFLOW_PORTS[0],
        protocol: str = "tcp",
        verbose: bool = False,
        **params: Any,
    ) -> None:
        if inNamespace:
            raise _lab.Unsupported(
                f"inNamespace=True for the controller {name}", "control traffic uses no link"
            )
        if protocol != "tcp":
            raise _lab.Unsupported(f"protocol={protocol!r}", "controllers are reached by tcp")
        self.ip, _, port_of_ip = ip.partition(":")
        # Without a port, both of the usual ones are tried.
        chosen_port = port_of_ip or port
        self._ports = [int(chosen_port)] if chosen_port else list(OPENFLOW_PORTS)
        self.port = self._ports[0]
        self.command = command
        self.cargs = cargs
        self.cdir = cdir
        self.protocol = protocol
        self._is_standing_in = False
        super().__init__(name, inNamespace=False, **params)
        _lab.mention_unused(self, set(params))

    def _join_lab(self) -> None:
        """The lab knows of a controller only through its switches."""

    def _leave_lab(self) -> None:
        self._stand_in(False)

    @property
    def _is_host(self) -> bool:
        return False

    def _stand_in(self, is_standing_in: bool) -> None:
        self._is_standing_in = is_standing_in
        with _lab.batch():
            for node in list(Node._living):
                node._follow_controllers()

    def _is_learning_routing(self) -> bool:
        """Whether this is one of the stand-ins, or points at one."""
        controllers = [node for node in Node._living if isinstance(node, Controller)]
        ports = {each.port for each in controllers if each._is_standing_in}
        return self.ip in ("127.0.0.1", "localhost") and self.port in ports

    def _is_stand_in_at_rest(self) -> bool:
        """A subclass with a `start` of its own runs a real program."""
        return type(self).start is Controller.start and self.command in LEARNING_PROGRAMS

    def _addresses(self) -> list[str]:
        """Where the lab is to look for it, in turn."""
        ports = self._ports if self.port in self._ports else [self.port]
        return [f"{socket.gethostbyname(self.IP())}:{port}" for port in ports]

    def start(self) -> None:
        if self.command in LEARNING_PROGRAMS:
            self._stand_in(True)
            return
        if self.cdir:
            self.cmd("cd", self.cdir)
        else:
            pathCheck(self.command.split()[0], moduleName=f"the controller {self.name}")
        log = os.path.join(tempfile.gettempdir(), f"{self.name}.log")
        self.cmd(self.command, self.cargs % self.port, f">{log} 2>&1 &")

    def stop(self, deleteIntfs: bool = False) -> None:
        """It can be started again."""
        self._end_programs()
        self._stand_in(False)

    def checkListening(self) -> None:
        """A script has its own loopback, so no other program can have taken the port."""

    @classmethod
    def isAvailable(cls) -> bool:
        return True

    def IP(self, intf: Any = None) -> str:
        return self.ip

    def _addresses_in_words(self) -> str:
        return f"{self.IP()}:{self.port}"


class OVSController(Controller):
    pass


class RemoteController(Controller):
    """A controller that runs already: on this machine, on another, or in the script's lab."""

    def __init__(
        self, name: str, ip: str = "127.0.0.1", port: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name, ip=ip, port=port, **kwargs)

    def start(self) -> None:
        """Somebody else starts it."""

    def stop(self, deleteIntfs: bool = False) -> None:
        """Somebody else stops it."""


class Ryu(Controller):
    def __init__(
        self,
        name: str,
        *apps: str | Sequence[str],
        ryuArgs: str | Sequence[str] = "",
        command: str = "ryu-manager",
        **kwargs: Any,
    ) -> None:
        """Its arguments are text, or lists of words."""
        words: list[str] = []
        for each in (*apps, ryuArgs):
            words += each.split() if isinstance(each, str) else each
        arguments = " ".join(words) or "ryu.app.simple_switch"
        kwargs.setdefault("cargs", "--ofp-tcp-listen-port %d " + arguments.replace("%", "%%"))
        super().__init__(name, command=command, **kwargs)


class NOX(Controller):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise _lab.Unsupported("NOX", "start it yourself, and use RemoteController")


def findController(controllers: Any = (Controller,)) -> Any:
    return next((kind for kind in controllers if kind.isAvailable()), None)


def DefaultController(name: str, controllers: Any = (Controller,), **kwargs: Any) -> Any:
    return findController(controllers)(name, **kwargs)


def NullController(*args: Any, **kwargs: Any) -> None:
    """Stands for no controller at all."""
