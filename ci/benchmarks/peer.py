"""Builds a checked lab in Mininet, on a private Open vSwitch with the userspace datapath.

Run it under `unshare --net --mount --pid --fork`, with the lab as `testbed check --json` resolves it
on stdin. With the argument `flows` it also measures the chains of `lab.py`.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from mininet.link import TCLink
from mininet.net import Mininet
from mininet.node import OVSSwitch
from mininet.topo import Topo

from lab import CHAIN_PAIRS, iperf3


def start_open_vswitch(folder: str) -> None:
    os.environ.update(OVS_RUNDIR=folder, OVS_DBDIR=folder, OVS_LOGDIR=folder)
    daemon = "--pidfile --detach -vconsole:off"
    for command in [
        "ovsdb-tool create",
        f"ovsdb-server --remote=punix:{folder}/db.sock {daemon}",
        "ovs-vsctl --no-wait init -- set Open_vSwitch . other_config:userspace-tso-enable=true",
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


def main() -> None:
    with_flows = sys.argv[1:] == ["flows"]
    # Otherwise Mininet rewrites machine-wide sysctls.
    Mininet.inited = True
    # Start-up is timed without any forwarding rules, which favours Mininet.
    mode = "standalone" if with_flows else "secure"
    switch = functools.partial(OVSSwitch, datapath="user", failMode=mode)
    topo = topology(json.load(sys.stdin))
    with tempfile.TemporaryDirectory() as folder:
        start_open_vswitch(folder)
        start = time.monotonic()
        net = Mininet(topo=topo, switch=switch, link=TCLink, controller=None)
        net.start()
        result: dict[str, Any] = {"up": time.monotonic() - start}

        def start_on(host: str, command: Sequence[str]) -> Any:
            return net[host].popen(list(command))

        if with_flows:
            result["rates"], result["cores"] = iperf3(start_on, CHAIN_PAIRS, "-C", "cubic")
        start = time.monotonic()
        net.stop()
        print(json.dumps({**result, "down": time.monotonic() - start}))


if __name__ == "__main__":
    main()
