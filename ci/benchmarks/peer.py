"""Builds a checked lab in Mininet, on Linux bridges or on a private Open vSwitch in userspace.

Run it under `unshare --net --mount --pid --fork`, with the lab as `testbed check --json` resolves it
on stdin. The first argument is `bridge` or `ovs`. With `flows` after it, it also measures the
chains of `lab.py`.
"""

import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from lab import FLOWS, chain_pairs, iperf3
from mininet.link import TCLink
from mininet.net import Mininet
from mininet.node import OVSSwitch
from mininet.nodelib import LinuxBridge
from mininet.topo import Topo


def start_open_vswitch(folder: str, with_tso: bool) -> None:
    os.environ.update(OVS_RUNDIR=folder, OVS_DBDIR=folder, OVS_LOGDIR=folder)
    daemon = "--pidfile --detach -vconsole:off"
    tso = f"other_config:userspace-tso-enable={str(with_tso).lower()}"
    for command in [
        "ovsdb-tool create",
        f"ovsdb-server --remote=punix:{folder}/db.sock {daemon}",
        f"ovs-vsctl --no-wait init -- set Open_vSwitch . {tso}",
        f"ovs-vswitchd {daemon}",
    ]:
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def topology(lab: Any) -> Any:
    topo = Topo()
    nodes = {
        "Host": [topo.addHost(f"h{n + 1}") for n in range(len(lab["hosts"]))],
        "Switch": [topo.addSwitch(f"s{n + 1}") for n in range(len(lab["switches"]))],
    }
    for link in lab["links"]:
        ends = [nodes[kind][index] for end in link["ends"] for kind, index in end.items()]
        topo.addLink(*ends, bw=link["shapes"][0]["rate"] / 1e6)
    return topo


def chain_topology() -> Any:
    """The chains of `lab.py` as Open vSwitch does best: on three switches, and unshaped.

    Mininet's shaping cuts offloaded bursts up, which would cost it most of its speed.
    """
    topo = Topo()
    switches = [topo.addSwitch(f"s{hop}") for hop in (1, 2, 3)]
    for client, server, _ in chain_pairs():
        path = [topo.addHost(client), *switches, topo.addHost(server)]
        for ends in itertools.pairwise(path):
            topo.addLink(*ends)
    return topo


def join_ports_in_pairs(net: Any) -> None:
    for switch in net.switches:
        for port in range(1, 2 * FLOWS, 2):
            switch.dpctl("add-flow", f"in_port={port},actions=output:{port + 1}")
            switch.dpctl("add-flow", f"in_port={port + 1},actions=output:{port}")


def measure_chains(net: Any) -> tuple[list[float], float]:
    def start_on(host: str, command: Sequence[str]) -> Any:
        return net[host].popen(list(command))

    return iperf3(start_on, chain_pairs(len(net.hosts) // 2), "-C", "cubic")


def main() -> None:
    is_ovs = sys.argv[1] == "ovs"
    with_flows = sys.argv[2:] == ["flows"]
    # Otherwise Mininet rewrites machine-wide sysctls.
    Mininet.inited = True
    # Start-up is timed without a controller or any rule, which favours Mininet.
    open_vswitch = functools.partial(OVSSwitch, datapath="user", failMode="secure")
    topo = chain_topology() if is_ovs and with_flows else topology(json.load(sys.stdin))
    # Bridges in a loop need their spanning tree, or they flood without end. It is not waited for.
    has_loops = len(topo.links()) >= len(topo.nodes())
    switch = open_vswitch if is_ovs else functools.partial(LinuxBridge, stp=has_loops)
    with tempfile.TemporaryDirectory() as folder:
        if is_ovs:
            start_open_vswitch(folder, with_tso=with_flows)
        start = time.monotonic()
        net = Mininet(topo=topo, switch=switch, link=TCLink, controller=None)
        net.start()
        result: dict[str, Any] = {"up": time.monotonic() - start}
        if with_flows:
            if is_ovs:
                join_ports_in_pairs(net)
            result["rates"], result["cores"] = measure_chains(net)
        start = time.monotonic()
        net.stop()
        print(json.dumps({**result, "down": time.monotonic() - start}))


if __name__ == "__main__":
    main()
