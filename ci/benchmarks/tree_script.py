"""One Mininet script, which `main.py` times under Mininet and under `testbed python`.

Under Mininet it must run in namespaces of its own, with the argument `mininet`.
"""

import functools
import json
import sys
import tempfile
import time
from typing import Any

from mininet.log import setLogLevel
from mininet.net import Mininet
from mininet.node import OVSBridge
from mininet.topolib import TreeTopo
from peer import start_open_vswitch

COMMANDS = 2000


def measure() -> dict[str, Any]:
    setLogLevel("warning")
    # A bridge needs no controller, which favours Mininet.
    switch = functools.partial(OVSBridge, datapath="user")
    start = time.monotonic()
    net = Mininet(TreeTopo(depth=3, fanout=4), switch=switch, controller=None)
    net.start()
    loss = net.pingAll()
    seconds = time.monotonic() - start

    host = net.hosts[0]
    start = time.monotonic()
    for _ in range(COMMANDS):
        host.cmd("echo hello")
    each_command = (time.monotonic() - start) / COMMANDS

    start = time.monotonic()
    net.stop()
    return {"seconds": seconds + time.monotonic() - start, "loss": loss, "cmd": each_command}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:] == ["mininet"]:
            # Otherwise Mininet rewrites machine-wide sysctls.
            Mininet.inited = True
            start_open_vswitch(folder, with_tso=True)
        print(json.dumps(measure()))
