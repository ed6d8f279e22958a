"""Has `testbed controller` route a k=4 fat-tree that Mininet builds. Run it in private namespaces."""

import functools
import itertools
import subprocess
import sys
import tempfile
import time

from mininet.net import Mininet
from mininet.node import OVSSwitch, RemoteController
from mininet.topo import Topo
from peer import start_open_vswitch


def fat_tree():
    topo = Topo()
    switches = [topo.addSwitch(f"s{n + 1}") for n in range(20)]
    for pod, upper, n in itertools.product(range(4), range(2), range(2)):
        topo.addLink(switches[4 + 2 * pod + upper], switches[2 * upper + n])
        topo.addLink(switches[4 + 2 * pod + upper], switches[12 + 2 * pod + n])
    for n in range(16):
        topo.addLink(topo.addHost(f"h{n + 1}"), switches[12 + n // 2])
    return topo


def start_controller(routing):
    command = [sys.argv[1], "controller", "--routing", routing]
    return subprocess.Popen(["timeout", "120", *command], stderr=subprocess.PIPE, text=True)


def await_news(controller, word, count):
    return len(list(itertools.islice((1 for line in controller.stderr if word in line), count)))


Mininet.inited = True  # Otherwise it rewrites machine-wide sysctls.
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with tempfile.TemporaryDirectory() as folder:
    start_open_vswitch(folder, with_tso=False)
    controller = start_controller("ecmp")
    switch = functools.partial(OVSSwitch, datapath="user")
    net = Mininet(topo=fat_tree(), switch=switch, controller=RemoteController("c", port=6653))
    net.start()
    links = await_news(controller, "a link", 32)
    lost = net.pingAll(timeout="2")
    hosts = await_news(controller, "host", 16)
    net.configLinkStatus("s5", "s1", "down")
    time.sleep(1)
    after_failure = net.pingAll(timeout="2")
    # The hosts now know each other's addresses, so the next controller hears no ARP from them.
    controller.terminate()
    controller.wait()
    controller = start_controller("least-loaded")
    await_news(controller, "a link", 31)
    after_restart = net.pingAll(timeout="2")
    losses = f"lost {lost:g}, after a failure {after_failure:g}, after a restart {after_restart:g}"
    print(f"{links} links, {hosts} hosts; {losses}")
