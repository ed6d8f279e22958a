"""Has a script build its network, and writes down what the lab does not know of its hosts.

Usage: python -m mininet._export SCRIPT FACTS_FILE TOPO LINK, of which the last two may be empty.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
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


def facts_of(host: Any, links: list[Any]) -> dict[str, Any]:
    """A `HostFacts` of `labfile/src/import/script.rs`."""
    intfs = [intf for link in links for intf in (link.intf1, link.intf2) if intf.node is host]
    routes = {}
    has_direct_default = False
    is_router = False
    # Only a host that has run commands can differ from what the script has said of it.
    if host._shell:
        for intf in intfs:
            intf.updateAddr()
        for route in ask_kernel(host, "route"):
            destination = route["dst"].replace("default", "0.0.0.0/0")
            if "gateway" in route:
                routes[destination if "/" in destination else f"{destination}/32"] = route[
                    "gateway"
                ]
            elif route["dst"] == "default":
                has_direct_default = True
        is_router = host.pexec("cat /proc/sys/net/ipv4/ip_forward")[0].strip() == "1"
        _lab.say_once(
            "of what commands have set up on hosts, only addresses, routes and forwarding are "
            "kept; `testbed python` runs the whole script"
        )
    return {
        "addresses": [intf.ip and f"{intf.ip}/{intf.prefixLen}" for intf in intfs],
        "has_chosen_macs": any(intf._chosen_mac for intf in intfs),
        "is_router": is_router,
        "routes": None if has_direct_default and not routes else routes,
        "private": [each if isinstance(each, str) else each[0] for each in host.privateDirs],
    }


def main(script: str, destination: str, wanted: str, link: str) -> None:
    try:
        net = network_of(script, wanted, link)
        hosts = [node for node in net.hosts + net.switches if node._is_host]
        facts = {host.name: facts_of(host, net.links) for host in hosts}
    except (ValueError, _lab.LabError, _lab.Unsupported) as why:
        sys.exit(f"{script}: {why}")
    if any(type(each) is not Controller for each in net.controllers):
        _lab.say_once("the script's controller is left out; give it to `up` with --controller")
    with open(destination, "w") as file:
        json.dump(facts, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
