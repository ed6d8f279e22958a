"""A whole network: its nodes and links, its start and stop, and its tests."""

from __future__ import annotations

import itertools
import select
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from subprocess import PIPE
from typing import Any

from mininet import _lab, _tests
from mininet.cli import CLI
from mininet.link import Intf, Link, TCLink, random_mac
from mininet.log import error, info, output, warn
from mininet.node import Controller, DefaultController, Host, Node, OVSKernelSwitch
from mininet.nodelib import NAT
from mininet.term import makeTerms
from mininet.util import ipAdd, macColonHex, netParse, numCores

__all__ = ["CLI", "VERSION", "Controller", "Host", "Intf", "Link", "Mininet", "Node", "TCLink"]

# The release of Mininet whose interface this follows.
VERSION = "2.3.0"
# After this many seconds, the user is told what the script is waiting for.
PATIENCE = 5
# Each edit costs in proportion to the lab. Below this many nodes that is little, and worth it:
# a refusal then comes from the very line that caused it.
LARGE_NETWORK = 32


def _list_names(heading: str, nodes: Iterable[Any]) -> None:
    info(f"*** {heading}\n" + "".join(f"{node} " for node in nodes) + "\n")


class Mininet:
    inited = True

    def __init__(
        self,
        topo: Any = None,
        switch: Any = OVSKernelSwitch,
        host: Any = Host,
        controller: Any = DefaultController,
        link: Any = Link,
        intf: Any = Intf,
        build: bool = True,
        xterms: bool = False,
        cleanup: bool = False,
        ipBase: str = "10.0.0.0/8",
        inNamespace: bool = False,
        autoSetMacs: bool = False,
        autoStaticArp: bool = False,
        autoPinCpus: bool = False,
        listenPort: int | None = None,
        waitConnected: float = False,
    ) -> None:
        """`switch`, `host`, `controller`, `link` and `intf` are the classes of what is added."""
        if inNamespace:
            _lab.say_once(
                "inNamespace=True has no effect: all switches share one private namespace"
            )
        self.topo = topo
        self.switch = switch
        self.host = host
        self.controller = controller
        self.link = link
        self.intf = intf
        self.xterms = xterms
        self.ipBase = ipBase
        self.ipBaseNum, self.prefixLen = netParse(ipBase)
        self.nextIP = self.ipBaseNum % (1 << (32 - self.prefixLen)) or 1
        self.autoSetMacs = autoSetMacs
        self.autoStaticArp = autoStaticArp
        self.autoPinCpus = autoPinCpus
        self.listenPort = listenPort
        self.waitConn = waitConnected
        self.hosts: list[Any] = []
        self.switches: list[Any] = []
        self.controllers: list[Any] = []
        self.links: list[Any] = []
        self.nameToNode: dict[str, Any] = {}
        self.terms: list[Any] = []
        self.built = False
        if topo and build:
            self.build()

    @classmethod
    def init(cls) -> None:
        """A lab needs no preparing."""

    # Nodes

    def _enrol(self, node: Any, group: list[Any]) -> Any:
        group.append(node)
        self.nameToNode[node.name] = node
        return node

    def _adding(self) -> AbstractContextManager[None]:
        if self.built or len(self.nameToNode) < LARGE_NETWORK:
            return nullcontext()
        return _lab.batch(may_wait=True)

    def addHost(self, name: str, cls: Any = None, **params: Any) -> Any:
        """It gets its address when the network is built, or by `configDefault`."""
        with _lab.lock:
            number = self.nextIP
            self.nextIP += 1
        address = ipAdd(number, self.prefixLen, self.ipBaseNum)
        defaults: dict[str, Any] = {"ip": f"{address}/{self.prefixLen}"}
        if self.autoSetMacs:
            defaults["mac"] = macColonHex(number)
        if self.autoPinCpus:
            defaults["cores"] = len(self.hosts) % numCores()
        with self._adding():
            host = (cls or self.host)(name, **{**defaults, **params})
        return self._enrol(host, self.hosts)

    def addSwitch(self, name: str, cls: Any = None, **params: Any) -> Any:
        if self.listenPort:
            params.setdefault("listenPort", self.listenPort)
            self.listenPort += 1
        with self._adding():
            switch = (cls or self.switch)(name, **params)
        return self._enrol(switch, self.switches)

    def addController(self, name: Any = "c0", controller: Any = None, **params: Any) -> Any:
        """Takes a controller, or the name and the class of a new one."""
        if isinstance(name, Controller):
            return self._enrol(name, self.controllers)
        made = (controller or self.controller or DefaultController)(name, **params)
        return made and self._enrol(made, self.controllers)

    def addNAT(
        self, name: str = "nat0", connect: Any = True, inNamespace: bool = False, **params: Any
    ) -> Any:
        """Adds a gateway at the switch `connect`, or at the first."""
        params.setdefault("subnet", self.ipBase)
        nat = self.addHost(name, cls=NAT, inNamespace=inNamespace, **params)
        if connect:
            self.addLink(nat, connect if isinstance(connect, Node) else self.switches[0])
            route = "via " + nat.params["ip"].partition("/")[0]
            for host in self.hosts[:-1]:
                if host.intfs and host.IP():
                    host.setDefaultRoute(route)
                else:
                    host.params.setdefault("defaultRoute", route)
        return nat

    def delNode(self, node: Any, nodes: Any = None) -> None:
        own_links = [intf.link for intf in node.intfList()]
        self.links = [link for link in self.links if link not in own_links]
        with _lab.batch():
            node.stop(deleteIntfs=True)
            node.terminate()
        for group in (self.hosts, self.switches, self.controllers):
            if node in group:
                group.remove(node)
        del self.nameToNode[node.name]

    delHost = delSwitch = delController = delNode

    def get(self, *names: str) -> Any:
        """One node, or a list of several."""
        nodes = [self.nameToNode[name] for name in names]
        return nodes[0] if len(nodes) == 1 else nodes

    getNodeByName = get

    def _node(self, node: Any) -> Any:
        return self[node] if isinstance(node, str) else node

    def __getitem__(self, key: str) -> Any:
        return self.nameToNode[key]

    def __delitem__(self, key: str) -> None:
        self.delNode(self[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.values())

    def __contains__(self, item: object) -> bool:
        return item in self.nameToNode

    def values(self) -> list[Any]:
        return self.hosts + self.switches + self.controllers

    def keys(self) -> list[str]:
        return [node.name for node in self.values()]

    def items(self) -> list[tuple[str, Any]]:
        return [(node.name, node) for node in self.values()]

    # Links

    randMac = staticmethod(random_mac)

    def addLink(
        self,
        node1: Any,
        node2: Any,
        port1: int | None = None,
        port2: int | None = None,
        cls: Any = None,
        **params: Any,
    ) -> Any:
        """Takes nodes, or their names."""
        ports = {"port1": port1, "port2": port2}
        params |= {name: port for name, port in ports.items() if port is not None}
        params.setdefault("intf", self.intf or Intf)
        with self._adding():
            link = (cls or self.link)(self._node(node1), self._node(node2), **params)
        self.links.append(link)
        return link

    def delLink(self, link: Any) -> None:
        link.delete()
        self.links.remove(link)

    def linksBetween(self, node1: Any, node2: Any) -> list[Any]:
        ends = {self._node(node1), self._node(node2)}
        return [link for link in self.links if {link.intf1.node, link.intf2.node} == ends]

    def delLinkBetween(
        self, node1: Any, node2: Any, index: int = 0, allLinks: bool = False
    ) -> list[Any]:
        links = self.linksBetween(node1, node2)
        chosen = links if allLinks else [links[index]]
        for link in chosen:
            self.delLink(link)
        return chosen

    def configLinkStatus(self, src: Any, dst: Any, status: str) -> None:
        """Takes all links between two nodes `down`, or brings them `up`."""
        if status not in ("up", "down"):
            raise ValueError(f"a link's status is up or down, not {status}")
        for name in (src, dst):
            if str(name) not in self:
                error(f"the network has no node {name}\n")
                return
        connections = self._node(src).connectionsTo(self._node(dst))
        if not connections:
            error(f"{src} and {dst} have no link\n")
        with _lab.batch():
            for intf, _ in connections:
                intf.link._set_enabled(status == "up")

    # Building, starting and stopping

    def buildFromTopo(self, topo: Any = None) -> None:
        info("*** Creating network\n")
        if self.controller and not self.controllers:
            info("*** Adding controller\n")
            wanted = self.controller if isinstance(self.controller, list) else [self.controller]
            for number, each in enumerate(wanted):
                if isinstance(each, Controller):
                    self.addController(each)
                else:
                    self.addController(f"c{number}", each)
        links = topo.links(sort=True, withInfo=True)
        with _lab.batch():
            _list_names("Adding hosts:", topo.hosts())
            for name in topo.hosts():
                self.addHost(name, **topo.nodeInfo(name))
            _list_names("Adding switches:", topo.switches())
            for name in topo.switches():
                self.addSwitch(name, **topo.nodeInfo(name))
            _list_names("Adding links:", (f"({first}, {second})" for first, second, _ in links))
            for _, _, options in links:
                self.addLink(**options)

    def configHosts(self) -> None:
        with _lab.batch():
            for host in self.hosts:
                if host.intfs:
                    host.configDefault()
                else:
                    host.configDefault(ip=None, mac=None)

    def build(self) -> None:
        with _lab.batch():
            if self.topo:
                self.buildFromTopo(self.topo)
            _list_names("Configuring hosts", self.hosts)
            self.configHosts()
        if self.xterms:
            self.startTerms()
        if self.autoStaticArp:
            self.staticArp()
        self.built = True

    def startTerms(self) -> None:
        self.terms += makeTerms(self.values())

    def stopXterms(self) -> None:
        for window in self.terms:
            window.terminate()

    def staticArp(self) -> None:
        """Tells each host the MAC address of each other host that is its neighbour."""
        addressed = [host for host in self.hosts if host.intfs and host.IP()]
        for host in addressed:
            others = [other for other in addressed if other is not host]
            commands = "".join(
                f"neighbour replace {other.IP()} lladdr {other.MAC()} dev {host.intf()}\n"
                for other in others
            )
            host.popen(["ip", "-batch", "-"], stdin=PIPE).communicate(commands.encode())

    def start(self) -> None:
        if not self.built:
            self.build()
        with _lab.batch():
            _list_names("Starting controller", self.controllers)
            for controller in self.controllers:
                controller.start()
            _list_names(f"Starting {len(self.switches)} switches", self.switches)
            for switch in self.switches:
                switch.start(self.controllers)
        if self.waitConn:
            self.waitConnected(None if self.waitConn is True else self.waitConn)

    def waitConnected(self, timeout: float | None = None, delay: float = 0.05) -> bool:
        """Waits until each switch that has been given a controller has reached it."""
        _list_names("Waiting for switches to connect", self.switches)
        start = time.monotonic()
        expected = {switch.name for switch in self.switches if switch._control != "Nobody"}
        while missing := expected - set(_lab.ask("ListConnected")):
            waited = time.monotonic() - start
            if timeout is not None and waited > timeout:
                warn(f"after {timeout} s, {', '.join(sorted(missing))} have no controller\n")
                return False
            if waited > PATIENCE:
                _lab.say_once("still waiting for a controller to answer; is it running?")
            time.sleep(delay)
        return True

    def stop(self) -> None:
        with _lab.batch():
            _list_names(f"Stopping {len(self.controllers)} controllers", self.controllers)
            for controller in self.controllers:
                controller.stop()
            info(f"*** Stopping {len(self.links)} links\n{'.' * len(self.links)}\n")
            for link in self.links:
                link.stop()
            _list_names(f"Stopping {len(self.switches)} switches", self.switches)
            for switch in self.switches:
                switch.stop()
            _list_names(f"Stopping {len(self.hosts)} hosts", self.hosts)
            for node in itertools.chain(self.switches, self.hosts):
                node.terminate()
        info("*** Done\n")

    def run(self, test: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.start()
        info("*** Running test\n")
        result = test(*args, **kwargs)
        self.stop()
        return result

    def interact(self) -> None:
        self.run(CLI, self)

    # Tests

    def monitor(self, hosts: Any = None, timeoutms: float = -1) -> Iterator[tuple[Any, Any]]:
        """Yields each host with a line that its shell has printed, or two Nones after a silence."""
        poller = select.poll()
        for host in self.hosts if hosts is None else hosts:
            poller.register(host.stdout, select.POLLIN)
        while True:
            ready = poller.poll(timeoutms)
            if not ready:
                yield None, None
            for descriptor, _ in ready:
                host = Node.outToNode[descriptor]
                while host.waitReadable(0) and (line := host.readline()) is not None:
                    yield host, line

    _parsePing = staticmethod(_tests.ping_counts_in)
    _parsePingFull = staticmethod(_tests.ping_outcome_in)

    def _to_ping(self, hosts: Any) -> Any:
        """Only a test of all hosts has a heading."""
        if hosts:
            return hosts
        output("*** Ping: testing ping reachability\n")
        return self.hosts

    def ping(self, hosts: Any = None, timeout: Any = None) -> float:
        """Returns the percentage of pings that were lost."""
        return _tests.ping(self._to_ping(hosts), timeout)

    def pingFull(self, hosts: Any = None, timeout: Any = None) -> list[Any]:
        """Returns the sender, the receiver and the figures of each ping."""
        return _tests.timed_ping(self._to_ping(hosts), timeout)

    def pingAll(self, timeout: Any = None) -> float:
        return self.ping(timeout=timeout)

    def pingPair(self) -> float:
        return self.ping(self.hosts[:2])

    def pingAllFull(self) -> list[Any]:
        return self.pingFull()

    def pingPairFull(self) -> list[Any]:
        return self.pingFull(self.hosts[:2])

    def iperf(
        self,
        hosts: Any = None,
        l4Type: str = "TCP",
        udpBw: str = "10M",
        fmt: str | None = None,
        seconds: float = 5,
        port: int = 5001,
    ) -> list[str]:
        """Sends from the first of two hosts to the second."""
        client, server = hosts or (self.hosts[0], self.hosts[-1])
        return _tests.iperf(client, server, l4Type, udpBw, fmt, seconds, port)

    def runCpuLimitTest(self, cpu: float, duration: int = 5) -> list[float]:
        return _tests.cpu_shares(self.hosts, cpu, duration)


class MininetWithControlNet(Mininet):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise _lab.Unsupported("MininetWithControlNet", "control traffic uses no link")
