"""A bridge, and a router that translates addresses."""

from __future__ import annotations

import ipaddress
from typing import Any

from mininet import _lab
from mininet.moduledeps import pathCheck
from mininet.node import Node, OVSBridge
from mininet.util import ipStr, netParse


class LinuxBridge(OVSBridge):
    def __init__(
        self, name: str, stp: bool = False, prio: int | None = None, **kwargs: Any
    ) -> None:
        if prio is not None:
            raise _lab.Unsupported("prio", "the lab chooses the root of the spanning tree")
        super().__init__(name, stp=stp, **kwargs)


class NAT(Node):
    """Hides `subnet` from the node's other links. It never leads out of the lab."""

    def __init__(
        self,
        name: str,
        subnet: str = "10.0/8",
        localIntf: Any = None,
        flush: bool = False,
        **params: Any,
    ) -> None:
        if not params.pop("inNamespace", True):
            _lab.say_once(
                f"the NAT {name} is a private stand-in: it answers as a gateway, but leads neither "
                "to the machine's network nor to the Internet"
            )
        # The way out is whichever interface a packet's route takes.
        params.pop("inetIntf", None)
        self.subnet = subnet
        self.localIntf = localIntf
        super().__init__(name, **params)

    def config(self, *args: Any, **params: Any) -> dict[str, Any]:
        results = super().config(*args, **params)
        self._check_call("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        if len(self.intfs) > 1:
            pathCheck("iptables", moduleName="NAT")
            number, length = netParse(self.subnet)
            subnet = str(ipaddress.ip_network((ipStr(number), length), strict=False))
            rule = ["POSTROUTING", "-s", subnet, "!", "-d", subnet, "-j", "MASQUERADE"]
            self._check_call("iptables", "-t", "nat", "-A", *rule)
        return results
