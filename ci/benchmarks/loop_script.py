"""Builds a network as most Mininet scripts do, one call at a time. The argument is its hosts."""

import sys

from mininet.log import setLogLevel
from mininet.net import Mininet

HOSTS_PER_SWITCH = 40

setLogLevel("warning")
net = Mininet()
net.addController("c0")
root = switch = net.addSwitch("s1")
for number in range(1, int(sys.argv[1]) + 1):
    if number % HOSTS_PER_SWITCH == 0:
        switch = net.addSwitch(f"s{number}")
        net.addLink(root, switch)
    net.addLink(net.addHost(f"h{number}"), switch)
net.start()
assert net.ping([net.hosts[0], net.hosts[-1]]) == 0
net.stop()
