"""Topologies: descriptions of networks, which build nothing by themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from mininet.util import irange, natural, naturalSeq

Options = dict[str, Any]


class MultiGraph:
    """Nodes and edges with options. The edges between two nodes are told apart by keys."""

    def __init__(self) -> None:
        self.node: dict[str, Options] = {}
        self.edge: dict[str, dict[str, dict[Any, Options]]] = {}

    def add_node(self, node: str, attr_dict: Options | None = None, **attrs: Any) -> None:
        self.node[node] = {**(attr_dict or {}), **attrs}

    def add_edge(
        self, src: str, dst: str, key: Any = None, attr_dict: Options | None = None, **attrs: Any
    ) -> Any:
        for node in (src, dst):
            self.node.setdefault(node, {})
        parallel = self.edge.setdefault(src, {}).setdefault(dst, {})
        self.edge.setdefault(dst, {})[src] = parallel
        if key is None:
            key = max((other for other in parallel if isinstance(other, int)), default=0) + 1
        parallel[key] = {**(attr_dict or {}), **attrs}
        return key

    def nodes(self, data: bool = False) -> list[Any]:
        return list(self.node.items() if data else self.node)

    def edges_iter(self, data: bool = False, keys: bool = False) -> Iterator[tuple[Any, ...]]:
        for src, neighbours in self.edge.items():
            for dst, parallel in neighbours.items():
                # Each edge is there under both of its ends.
                if src <= dst:
                    for key, options in parallel.items():
                        yield _row(src, dst, key, options, keys, data)

    def edges(self, data: bool = False, keys: bool = False) -> list[tuple[Any, ...]]:
        return list(self.edges_iter(data, keys))

    def convertTo(self, cls: Any, data: bool = False, keys: bool = False) -> Any:
        """`cls` is a class of NetworkX."""
        graph = cls()
        graph.add_nodes_from(self.nodes(data))
        graph.add_edges_from(self.edges(data, keys))
        return graph

    def __getitem__(self, node: str) -> dict[str, dict[Any, Options]]:
        return self.edge[node]

    def __len__(self) -> int:
        return len(self.node)


def _row(
    src: str, dst: str, key: Any, options: Options, with_key: bool, with_options: bool
) -> tuple[Any, ...]:
    row: list[Any] = [src, dst]
    if with_key:
        row.append(key)
    if with_options:
        row.append(options)
    return tuple(row)


class Topo:
    """A subclass adds its nodes and links in `build`, which gets the constructor's arguments."""

    def __init__(self, *args: Any, **params: Any) -> None:
        self.g = MultiGraph()
        # The options of hosts, switches and links that are given none.
        self.hopts: Options = params.pop("hopts", {})
        self.sopts: Options = params.pop("sopts", {})
        self.lopts: Options = params.pop("lopts", {})
        # For each port of each node, the node and the port at the far end.
        self.ports: dict[str, dict[int, tuple[str, int]]] = {}
        self.build(*args, **params)

    def build(self, *args: Any, **params: Any) -> Any:
        """A plain topology is empty."""

    def addNode(self, name: str, **opts: Any) -> str:
        self.g.add_node(name, opts)
        return name

    def addHost(self, name: str, **opts: Any) -> str:
        return self.addNode(name, **(opts or self.hopts))

    def addSwitch(self, name: str, **opts: Any) -> str:
        return self.addNode(name, **{**(opts or self.sopts), "isSwitch": True})

    def addLink(
        self,
        node1: str,
        node2: str,
        port1: int | None = None,
        port2: int | None = None,
        key: Any = None,
        **opts: Any,
    ) -> Any:
        port1, port2 = self.addPort(node1, node2, port1, port2)
        ends = {"node1": node1, "node2": node2, "port1": port1, "port2": port2}
        return self.g.add_edge(node1, node2, key, {**(opts or self.lopts), **ends})

    def addPort(
        self, src: str, dst: str, sport: int | None = None, dport: int | None = None
    ) -> tuple[int, int]:
        sport = self._next_port(src) if sport is None else sport
        dport = self._next_port(dst) if dport is None else dport
        self.ports.setdefault(src, {})[sport] = (dst, dport)
        self.ports.setdefault(dst, {})[dport] = (src, sport)
        return sport, dport

    def _next_port(self, node: str) -> int:
        if node not in self.g.node:
            raise KeyError(f"a link leads to {node}, which has not been added")
        return len(self.ports.get(node, {})) + self.isSwitch(node)

    def port(self, src: str, dst: str) -> Any:
        """The ports at both ends of the link, or a list of such pairs unless there is just one."""
        ends = self.ports[src].items()
        pairs = [(near, far) for near, (node, far) in ends if node == dst]
        return pairs[0] if len(pairs) == 1 else pairs

    def nodes(self, sort: bool = True) -> list[str]:
        return self.sorted(self.g.nodes()) if sort else self.g.nodes()

    def isSwitch(self, n: str) -> bool:
        return bool(self.g.node[n].get("isSwitch"))

    def switches(self, sort: bool = True) -> list[str]:
        return [node for node in self.nodes(sort) if self.isSwitch(node)]

    def hosts(self, sort: bool = True) -> list[str]:
        return [node for node in self.nodes(sort) if not self.isSwitch(node)]

    def iterLinks(self, withKeys: bool = False, withInfo: bool = False) -> Iterator[Any]:
        for _, _, key, options in self.g.edges_iter(data=True, keys=True):
            yield _row(options["node1"], options["node2"], key, options, withKeys, withInfo)

    def links(
        self, sort: bool = False, withKeys: bool = False, withInfo: bool = False
    ) -> list[Any]:
        links = list(self.iterLinks(withKeys, withInfo))
        if sort:
            links.sort(key=lambda link: naturalSeq(link[: 3 if withKeys else 2]))
        return links

    def linkInfo(self, src: str, dst: str, key: Any = None) -> Options:
        parallel = self.g[src][dst]
        return parallel[min(parallel) if key is None else key]

    def setlinkInfo(self, src: str, dst: str, info: Options, key: Any = None) -> None:
        parallel = self.g[src][dst]
        parallel[min(parallel) if key is None else key] = info

    def nodeInfo(self, name: str) -> Options:
        return self.g.node[name]

    def setNodeInfo(self, name: str, info: Options) -> None:
        self.g.node[name] = info

    def convertTo(self, cls: Any, data: bool = True, keys: bool = True) -> Any:
        return self.g.convertTo(cls, data, keys)

    @staticmethod
    def sorted(items: Iterable[Any]) -> list[Any]:
        return sorted(items, key=natural)


class SingleSwitchTopo(Topo):
    def build(self, k: int = 2, **opts: Any) -> None:
        self.k = k
        self.addSwitch("s1")
        for number in irange(1, k):
            self.addLink(self.addHost(f"h{number}"), "s1")


class SingleSwitchReversedTopo(Topo):
    """The first host is at the last port."""

    def build(self, k: int = 2) -> None:
        self.k = k
        self.addSwitch("s1")
        for number in irange(1, k):
            self.addLink(self.addHost(f"h{number}"), "s1", port2=k + 1 - number)


class MinimalTopo(SingleSwitchTopo):
    pass


class LinearTopo(Topo):
    """A chain of `k` switches, each with `n` hosts."""

    def build(self, k: int = 2, n: int = 1, **opts: Any) -> None:
        self.k, self.n = k, n
        for position in irange(1, k):
            switch = self.addSwitch(f"s{position}")
            for number in irange(1, n):
                name = f"h{position}" if n == 1 else f"h{number}{switch}"
                self.addLink(self.addHost(name), switch)
            if position > 1:
                self.addLink(switch, f"s{position - 1}")
