"""One end of a link."""

from __future__ import annotations

import json
from typing import Any

from mininet import _lab

NO_ADDRESS = ("0", "0.0.0.0")


def call_setter(owner: Any, results: dict[str, Any], method: str, **param: Any) -> Any:
    """Calls a method with the one value in `param`, unless that is None, and notes the result."""
    [(name, value)] = param.items()
    if value is None:
        return None
    setter = getattr(owner, method)
    if isinstance(value, list):
        results[name] = setter(*value)
    elif isinstance(value, dict):
        results[name] = setter(**value)
    else:
        results[name] = setter(value)
    return results[name]


class Intf:
    def __init__(
        self,
        name: str,
        node: Any = None,
        port: int | None = None,
        link: Any = None,
        mac: str | None = None,
        **params: Any,
    ) -> None:
        if link is None and name != "lo":
            raise _lab.Unsupported(
                f"the hardware interface {name}", "a lab never touches the machine's network"
            )
        self.name = name
        self.node = node
        self.link = link
        self.mac = mac
        self.ip: str | None = "127.0.0.1" if name == "lo" else None
        self.prefixLen: int | str | None = 8 if name == "lo" else None
        self.params = params
        self._chosen_mac: str | None = None
        node.addIntf(self, port=port)
        self.config(**params)

    def _end(self) -> dict[str, Any]:
        return {"node": self.node._lab_name, "port": self.node.ports[self]}

    def _has_addresses_in_lab(self) -> bool:
        return bool(self.link and self.node._is_host)

    def cmd(self, *args: Any, **kwargs: Any) -> str:
        return str(self.node.cmd(*args, **kwargs))

    def ifconfig(self, *args: Any) -> str:
        return self.cmd("ifconfig", self.name, *args)

    def setIP(self, ipstr: str, prefixLen: int | None = None) -> str:
        ip, _, length = ipstr.partition("/")
        if not length and prefixLen is None:
            raise ValueError(f"the address {ipstr} of {self.name} needs a prefix length")
        self.ip, self.prefixLen = ip, length or prefixLen
        address = None if ip in NO_ADDRESS else f"{ip}/{self.prefixLen}"
        if not self._has_addresses_in_lab():
            return self.ifconfig(address or "0", "up")
        if self.node._shell:
            # A command may have changed the address since the lab last set it.
            _lab.edit("SetAddress", [self._end(), None])
            self.cmd("ip -4 address flush dev", self.name)
        _lab.edit("SetAddress", [self._end(), address])
        return ""

    def setMAC(self, macstr: str) -> str:
        self.mac = macstr
        if not self._has_addresses_in_lab():
            return self.cmd("ip link set dev", self.name, "address", macstr)
        self._chosen_mac = macstr
        _lab.edit("SetMac", [self._end(), macstr])
        return ""

    def _kernel_view(self) -> dict[str, Any]:
        printed, _, code = self.node.pexec(["ip", "-json", "address", "show", "dev", self.name])
        return dict(json.loads(printed)[0]) if code == 0 else {}

    def updateAddr(self) -> tuple[str | None, str | None]:
        """Reads the addresses back from the kernel."""
        view = self._kernel_view()
        addresses = [each for each in view.get("addr_info", []) if each["family"] == "inet"]
        self.ip = addresses[0]["local"] if addresses else None
        self.prefixLen = addresses[0]["prefixlen"] if addresses else None
        self.mac = view.get("address")
        return self.ip, self.mac

    def updateIP(self) -> str | None:
        return self.updateAddr()[0]

    def updateMAC(self) -> str | None:
        self.mac = self._kernel_view().get("address")
        return self.mac

    def IP(self) -> str | None:
        return self.ip

    def MAC(self) -> str | None:
        return self.mac or self.updateMAC()

    def isUp(self, setUp: bool = False) -> bool:
        if setUp:
            self.cmd("ip link set dev", self.name, "up")
        is_link_down = self.link and not self.link._is_enabled
        return "UP" in self._kernel_view().get("flags", []) and not is_link_down

    def rename(self, newname: str) -> str:
        change = f"ip link set dev {self.name} down name {newname}; ip link set dev {newname} up"
        complaint = self.cmd(change)
        self.node.nameToIntf[newname] = self.node.nameToIntf.pop(self.name)
        self.name = newname
        _lab.edit("NoteName", [self._end(), newname])
        return complaint

    setParam = call_setter

    def config(
        self,
        mac: str | None = None,
        ip: str | None = None,
        ifconfig: Any = None,
        up: bool = True,
        **params: Any,
    ) -> dict[str, Any]:
        results: dict[str, Any] = {}
        self.setParam(results, "setMAC", mac=mac)
        self.setParam(results, "setIP", ip=ip)
        self.setParam(results, "ifconfig", ifconfig=ifconfig)
        _lab.mention_unused(self, set(params))
        return results

    def delete(self) -> None:
        """The whole link goes with either of its ends."""
        if self.link:
            self.link.delete()

    def status(self) -> str:
        return "OK" if self._kernel_view() else "MISSING"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __str__(self) -> str:
        return self.name
