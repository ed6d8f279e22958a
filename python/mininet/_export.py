"""Has a script build its network, and writes that down as a lab file.

Usage: python -m mininet._export SCRIPT LAB_FILE TOPO LINK, of which the last two may be empty.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import re
import runpy
import sys
from typing import Any

from mininet import _lab, topo
from mininet.link import TCLink
from mininet.mn import TOPOS
from mininet.net import Mininet
from mininet.node import Controller
from mininet.util import buildTopo, splitArgs

FLAGS = {"False": False, "True": True}
# How a lab file says that one direction of a link lacks a setting.
NOTHING = {"delay": "0ms", "jitter": "0ms", "loss": "0%", "ecn": "false"}


class NetworkIsBuilt(BaseException):
    """Stops a script where it would start its network."""

    def __init__(self, net: Mininet) -> None:
        self.net = net


def stop_at_start(net: Mininet, *args: Any) -> None:
    if not net.built:
        net.build()
    raise NetworkIsBuilt(net)


def build_and_stop(net: Mininet) -> None:
    """A script that builds a network with nodes of its own goes on to start each switch by hand."""
    usual_build(net)
    if not net.topo:
        raise NetworkIsBuilt(net)


usual_build = Mininet.build


def network_of(script: str, wanted: str, link: str) -> Mininet:
    Mininet.start = stop_at_start  # type: ignore[method-assign,assignment]
    Mininet.build = build_and_stop  # type: ignore[method-assign,assignment]
    sys.argv = [script]
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    try:
        names = runpy.run_path(script)
        topos = names.get("topos", {})
        if not topos and not wanted:
            with contextlib.suppress(SystemExit):
                runpy.run_path(script, run_name="__main__")
    except NetworkIsBuilt as built:
        return built.net

    classes = {name: value for name, value in names.items() if is_own_topo(value)}
    choices = topos or classes
    if not wanted and len(choices) != 1:
        known = ", ".join(choices) or "none is defined"
        raise ValueError(f"it starts no network; name a topology with --topo ({known})")
    chosen = buildTopo(TOPOS | classes | topos, wanted or next(iter(choices)))
    _, _, settings = splitArgs(link)
    defaults = {key: FLAGS.get(value, value) for key, value in settings.items()}
    return Mininet(chosen, link=functools.partial(TCLink, **defaults), controller=None)


def is_own_topo(value: Any) -> bool:
    is_topo = isinstance(value, type) and issubclass(value, topo.Topo)
    return is_topo and not value.__module__.startswith("mininet.")


def ask_kernel(host: Any, *words: str) -> Any:
    return json.loads(host.pexec(["ip", "-json", "-4", *words])[0])


def host_entry(host: Any, links: list[Any]) -> dict[str, Any]:
    """Only a host that has run commands can differ from what the script has said of it."""
    intfs = [intf for link in links for intf in (link.intf1, link.intf2) if intf.node is host]
    macs = [intf._chosen_mac for intf in intfs]
    entry: dict[str, Any] = {}
    routes = {}
    has_direct_default = False
    if host._shell:
        for intf in intfs:
            intf.updateAddr()
        for route in ask_kernel(host, "route"):
            if "gateway" in route:
                routes[route["dst"]] = route["gateway"]
            elif route["dst"] == "default":
                has_direct_default = True
        if host.pexec("cat /proc/sys/net/ipv4/ip_forward")[0].strip() == "1":
            entry["router"] = True
        _lab.say_once(
            "of what commands have set up on hosts, only addresses, routes and forwarding are "
            "kept; `testbed python` runs the whole script"
        )
    addresses = [f"{intf.ip}/{intf.prefixLen}" if intf.ip else "none" for intf in intfs]
    if addresses:
        entry["ip"] = addresses if len(addresses) > 1 else addresses[0]
    if any(macs):
        entry["mac"] = [intf.mac for intf in intfs] if len(macs) > 1 else macs[0]
    # Without this key, a host would reach the other subnets on its link directly.
    if routes or not has_direct_default:
        entry["routes"] = routes or "none"
    if cpu := getattr(host, "_cpu_limit", None):
        entry["cpu"] = cpu
    if host.privateDirs:
        entry["private"] = [each if isinstance(each, str) else each[0] for each in host.privateDirs]
    return entry


def link_entry(link: Any) -> dict[str, Any]:
    intfs = [link.intf1, link.intf2]
    ports = [intf.node.ports[intf] for intf in intfs]
    entry: dict[str, Any] = {"ends": [intf.node.name for intf in intfs], "ports": ports}
    if [intf.name for intf in intfs] != [f"{end}-eth{n}" for end, n in zip(entry["ends"], ports)]:
        entry["names"] = [intf.name for intf in intfs]
    for key in link.intf1._shape | link.intf2._shape:
        there, back = (intf._shape.get(key, NOTHING.get(key, "none")) for intf in intfs)
        entry[key] = there if there == back else [there, back]
    return entry


def in_yaml(value: Any) -> str:
    """On one line, and without quotes where none are needed."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{in_yaml(k)}: {in_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(in_yaml, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w./][\w./%-]*", value)
    return str(value) if is_plain else json.dumps(value)


def distinct_dpids(switches: list[Any]) -> list[int]:
    """Mininet gives r1 and s1 the same number, but a lab file's routings must tell them apart."""
    wanted = [int(switch.dpid, 16) for switch in switches]
    reserved = set(wanted)
    free = (number for number in itertools.count(1) if number not in reserved)
    given: dict[int, None] = {}
    for dpid in wanted:
        given[dpid if dpid and dpid not in given else next(free)] = None
    return list(given)


def lab_file(net: Mininet, script: str) -> str:
    lines = [f"# The network of {os.path.basename(script)!r}.", "routing: learning", "hosts:"]
    switches = [switch for switch in net.switches if not switch._is_host]
    for host in net.hosts + [switch for switch in net.switches if switch._is_host]:
        own_links = [link for link in net.links if host in (link.intf1.node, link.intf2.node)]
        lines.append(f"  {host}: {in_yaml(host_entry(host, own_links))}")
    if switches:
        lines.append("switches:")
    for switch, dpid in zip(switches, distinct_dpids(switches)):
        lines.append(f"  {switch}: {in_yaml({'dpid': hex(dpid)})}")
    if net.links:
        lines.append("links:")
    for link in net.links:
        lines.append(f"  - {in_yaml(link_entry(link))}")
    if any(type(each) is not Controller for each in net.controllers):
        _lab.say_once("the script's controller is left out; give it to `up` with --controller")
    return "\n".join(lines) + "\n"


def main(script: str, destination: str, wanted: str, link: str) -> None:
    try:
        text = lab_file(network_of(script, wanted, link), script)
    except (ValueError, _lab.LabError, _lab.Unsupported) as why:
        sys.exit(f"{script}: {why}")
    with open(destination, "w") as file:
        file.write(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
