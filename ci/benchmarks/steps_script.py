"""Times the steps of `interfaces.py` that a Mininet script can take. The argument is the fanout."""

import json
import sys
import time
from collections.abc import Callable

from mininet.link import TCLink
from mininet.log import setLogLevel
from mininet.net import Mininet
from mininet.topolib import TreeTopo

setLogLevel("warning")
net = Mininet(TreeTopo(depth=2, fanout=int(sys.argv[1])), link=TCLink, build=False)
steps: dict[str, Callable[[], object]] = {
    "up": net.start,
    "exec": lambda: net["h1"].pexec("true"),
    "pingall": net.pingAll,
    "link": lambda: net["h1"].intf().config(bw=10),
    "switch": lambda: net["s3"].stop(deleteIntfs=False),
    "add": lambda: net.addLink(net.addHost("extra"), net["s2"]),
    "down": net.stop,
}
seconds = {}
for name, step in steps.items():
    start = time.monotonic()
    step()
    seconds[name] = time.monotonic() - start
print(json.dumps(seconds))
