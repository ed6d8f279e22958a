"""Links and their interfaces."""

from __future__ import annotations

import contextlib
import random
from typing import Any

from mininet import _lab
from mininet._interface import Intf
from mininet._tc_interface import TCIntf
from mininet.util import macColonHex

__all__ = ["Intf", "Link", "OVSIntf", "OVSLink", "TCIntf", "TCLink", "TCULink"]

# A script may have seeded the shared generator for its own purposes.
_own_random = random.Random()


def random_mac() -> str:
    """An address that is no group's, and that no maker has been given."""
    return macColonHex(_own_random.getrandbits(48) & ~(1 << 40) | 2 << 40)


class Link:
    def __init__(
        self,
        node1: Any,
        node2: Any,
        port1: int | None = None,
        port2: int | None = None,
        intfName1: str | None = None,
        intfName2: str | None = None,
        addr1: str | None = None,
        addr2: str | None = None,
        intf: Any = Intf,
        cls1: Any = None,
        cls2: Any = None,
        params1: dict[str, Any] | None = None,
        params2: dict[str, Any] | None = None,
        fast: bool = True,
        **params: Any,
    ) -> None:
        """`params` are for both interfaces, and win over `params1` and `params2` for one."""
        self._is_enabled = True
        options1 = {**(params1 or {}), **params}
        options2 = {**(params2 or {}), **params}
        try:
            with _lab.lock, _lab.batch():
                end1 = self._new_end(node1, options1.pop("port", port1), intfName1, addr1)
                end2 = self._new_end(node2, options2.pop("port", port2), intfName2, addr2)
                _lab.edit("AddLink", {"ends": [end1, end2]})
                self._is_in_lab = True
                self.intf1 = self._new_intf(cls1 or intf, node1, end1, options1, addr1)
                self.intf2 = self._new_intf(cls2 or intf, node2, end2, options2, addr2)
        except _lab.LabError:
            # The lab has made no part of the link, unless it was `tc` that refused.
            if hasattr(self, "intf1"):
                with contextlib.suppress(_lab.LabError):
                    _lab.edit("RemoveLink", self.intf1._end())
            for node in (node1, node2):
                for own in [each for each in node.intfList() if each.link is self]:
                    node.delIntf(own)
            raise

    def _new_end(
        self, node: Any, port: int | None, name: str | None, mac: str | None
    ) -> dict[str, Any]:
        port = node.newPort() if port is None else int(port)
        return {
            "node": node._lab_name,
            "port": port,
            "name": name or self.intfName(node, port),
            "mac": (mac or random_mac()) if node._is_host else None,
        }

    def _new_intf(
        self, kind: Any, node: Any, end: dict[str, Any], options: dict[str, Any], mac: str | None
    ) -> Intf:
        mac = options.pop("mac", mac)
        intf: Intf = kind(
            end["name"], node=node, port=end["port"], link=self, mac=end["mac"], **options
        )
        if mac:
            intf.setMAC(mac)
        return intf

    def intfName(self, node: Any, n: int) -> str:
        return f"{node.name}-eth{n}"

    def _set_enabled(self, is_enabled: bool) -> None:
        """A host's own device goes down too, as in Mininet, and so loses its routes."""
        self._is_enabled = is_enabled
        of_hosts = [intf for intf in (self.intf1, self.intf2) if intf.node._is_host]
        if not is_enabled:
            _lab.edit("SetUp", [self.intf1._end(), False])
        for intf in of_hosts:
            intf.node.pexec(["ip", "link", "set", "dev", intf.name, "up" if is_enabled else "down"])
        if is_enabled:
            _lab.edit("SetUp", [self.intf1._end(), True])

    def delete(self) -> None:
        if self._is_in_lab:
            self._is_in_lab = False
            _lab.edit("RemoveLink", self.intf1._end())
        for intf in (self.intf1, self.intf2):
            intf.node.delIntf(intf)
            intf.link = None

    def stop(self) -> None:
        self.delete()

    def status(self) -> str:
        return f"({self.intf1.status()} {self.intf2.status()})"

    def __str__(self) -> str:
        return f"{self.intf1}<->{self.intf2}"


class TCLink(Link):
    """A link with a rate (`bw`, in Mbit/s), a delay, loss or a queue, in both directions."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"cls1": TCIntf, "cls2": TCIntf, **kwargs})


class TCULink(TCLink):
    """Mininet's user switch needs links of its own. Ours does not."""


class OVSIntf(Intf):
    pass


class OVSLink(Link):
    """Mininet joins two switches by patch ports with this. Here it is a link like any other."""
