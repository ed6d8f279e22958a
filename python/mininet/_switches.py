"""Switches. Whichever class a script names, it gets the lab's kind of switch."""

from __future__ import annotations

import contextlib
import os
import re
import select
import socket
import threading
from typing import Any

from mininet import _lab, _ovsdb, _ports
from mininet._controllers import Controller
from mininet._interface import Intf
from mininet._node import CONSTRUCTION_ARGUMENTS, Node
from mininet.util import which


class Switch(Node):
    """With `inNamespace=True`, a script's own subclass is a host of the lab, such as a router."""

    portBase = 1
    dpidLen = 16

    def __init__(
        self,
        name: str,
        dpid: str | None = None,
        opts: str = "",
        listenPort: int | None = None,
        **params: Any,
    ) -> None:
        is_host = bool(params.pop("inNamespace", False))
        if is_host and isinstance(self, (OVSSwitch, UserSwitch)):
            raise _lab.Unsupported(
                f"inNamespace=True for the switch {name}", "all switches share one namespace"
            )
        if opts.strip():
            raise _lab.Unsupported(f"opts={opts!r}", "a switch is no program that takes options")
        self.name = str(name)
        self.dpid = self.defaultDpid(dpid)
        self.opts = opts
        self.listenPort = listenPort
        self._learns_alone = False
        # None while the switch is stopped.
        self._controllers: list[Controller] | None = None
        self._control: Any = "Nobody"
        self._detached: set[Intf] = set()
        self._listener: socket.socket | None = None
        super().__init__(name, inNamespace=is_host, **params)
        self.controlIntf = Intf("lo", self, port=0)
        _lab.mention_unused(self, set(params) - CONSTRUCTION_ARGUMENTS)

    def defaultDpid(self, dpid: str | None = None) -> str:
        """Hexadecimal digits. Unless they are given, they stand for the number in the name."""
        if not dpid:
            number = re.search(r"\d+", self.name)
            if not number:
                # Mininet's tests, and so perhaps scripts, look for these words.
                raise ValueError(
                    "Unable to derive default datapath ID - please either specify a dpid or use a "
                    "canonical switch name such as s23."
                )
            dpid = f"{int(number[0]):x}"
        return dpid.replace(":", "").zfill(self.dpidLen)

    def _join_lab(self) -> None:
        if self._is_host:
            super()._join_lab()
            return
        # The lab chooses a free number in place of 0.
        dpid = int(self.dpid, 16) or None
        _lab.edit("AddSwitch", {"name": self.name, "dpid": dpid, "control": self._control})

    def _leave_lab(self) -> None:
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
        super()._leave_lab()

    @property
    def _is_host(self) -> bool:
        return self.inNamespace

    def _wanted_control(self) -> Any:
        """A `Control` of `labfile/src/switch.rs`."""
        if self._controllers is None or self._is_host:
            return "Nobody"
        stand_ins = [each for each in self._controllers if each._is_learning_routing()]
        others = [each for each in self._controllers if each not in stand_ins]
        real = [each for each in others if not each._is_stand_in_at_rest()]
        if real and stand_ins:
            _lab.say_once(f"{stand_ins[0]} leaves the switches that it shares to {real[0]}")
        if real and self._learns_alone:
            _lab.say_once("failMode='standalone' has no effect on a switch with a controller")
        if real:
            return {"Remote": [each._addresses() for each in real]}
        return "Routing" if stand_ins or self._learns_alone else "Nobody"

    def _follow_controllers(self) -> None:
        control = self._wanted_control()
        if control != self._control:
            self._control = control
            _lab.edit("SetControl", {"switch": self.name, "control": control})

    def start(self, controllers: Any) -> None:
        self._controllers = [each for each in controllers or [] if each]
        with _lab.batch():
            for intf in list(self._detached):
                self._set_attached(intf, True)
            self._follow_controllers()
        if self.listenPort and not self._listener and not self._is_host:
            self._listener = socket.create_server(("127.0.0.1", self.listenPort))
            path = os.path.join(os.environ["OVS_RUNDIR"], f"{self.name}.mgmt")
            threading.Thread(target=_serve, args=(self._listener, path), daemon=True).start()

    def stop(self, deleteIntfs: bool = True) -> None:
        """The switch forwards nothing until it is started again."""
        if self not in Node._living:
            return
        self._controllers = None
        with _lab.batch():
            if deleteIntfs:
                self.deleteIntfs()
            for intf, _ in self._connections():
                self._set_attached(intf, False)
            self._follow_controllers()

    def _set_attached(self, intf: Intf, is_attached: bool) -> None:
        (self._detached.discard if is_attached else self._detached.add)(intf)
        if intf.link and intf in self.ports and not self._is_host:
            _lab.edit("SetAttached", [intf._end(), is_attached])

    def attach(self, intf: Intf | str) -> None:
        """A new link is attached already."""
        self._set_attached(self.intf(intf), True)

    def detach(self, intf: Intf | str) -> None:
        self._set_attached(self.intf(intf), False)

    def connected(self) -> bool:
        return self.name in _lab.ask("ListConnected")

    def dpctl(self, command: str, *args: Any) -> str:
        """Runs a command of ovs-ofctl on this switch."""
        name, _, rest = command.strip().partition(" ")
        if not which("ovs-ofctl"):
            raise _lab.LabError("dpctl needs ovs-ofctl, from the package openvswitch-common")
        return self.cmd("ovs-ofctl", name, self.name, rest, *args)


def _serve(listener: socket.socket, path: str) -> None:
    """Passes each connection to `listenPort` on to the switch's own socket."""
    with contextlib.suppress(OSError):
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_relay, args=(client, path), daemon=True).start()


def _relay(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as switch, contextlib.suppress(OSError):
        switch.connect(path)
        ends = {end.fileno(): (end, other) for end, other in [(client, switch), (switch, client)]}
        poller = select.poll()
        for descriptor in ends:
            poller.register(descriptor, select.POLLIN)
        while True:
            sender, receiver = ends[poller.poll()[0][0]]
            if not (data := sender.recv(65536)):
                return
            receiver.sendall(data)


class OVSSwitch(Switch):
    def __init__(
        self,
        name: str,
        failMode: str = "secure",
        datapath: str = "kernel",
        inband: bool = False,
        protocols: Any = None,
        reconnectms: int = 1000,
        stp: bool = False,
        batch: bool = False,
        **params: Any,
    ) -> None:
        """A switch offers each version that it has, and its controller chooses among them."""
        if inband:
            raise _lab.Unsupported("inband=True", "control traffic uses no link")
        versions = re.findall(r"OpenFlow\d+", str(protocols))
        _ports.check_versions(set(versions))
        self.failMode = failMode
        self.datapath = datapath
        self.protocols = protocols
        self.stp = stp
        super().__init__(name, **params)
        self._learns_alone = failMode == "standalone"
        columns = {
            "fail_mode": failMode,
            "protocols": versions,
            "stp_enable": str(bool(stp)).lower(),
        }
        _lab.after_edits(_ovsdb.note_bridges, (self.name, columns))

    @classmethod
    def isOldOVS(cls) -> bool:
        return False

    def vsctl(self, *args: Any, **kwargs: Any) -> str:
        return self.cmd("ovs-vsctl", *args, **kwargs)


OVSKernelSwitch = OVSSwitch


class OVSBridge(OVSSwitch):
    """Learns addresses without a controller. Loops do no harm, with or without `stp`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "failMode": "standalone"})

    def start(self, controllers: Any) -> None:
        super().start([])


class UserSwitch(Switch):
    def __init__(self, name: str, dpopts: str = "--no-slicing", **kwargs: Any) -> None:
        if dpopts != "--no-slicing":
            raise _lab.Unsupported(
                f"dpopts={dpopts!r}", "a switch is no program that takes options"
            )
        super().__init__(name, **kwargs)


class IVSSwitch(Switch):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise _lab.Unsupported("IVSSwitch", "use OVSSwitch")
