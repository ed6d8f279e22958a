"""Trees and tori."""

from __future__ import annotations

import itertools
from typing import Any

from mininet.net import Mininet
from mininet.topo import Topo
from mininet.util import irange


class TreeTopo(Topo):
    """`depth` levels of switches, with hosts as the leaves."""

    def build(self, depth: int = 1, fanout: int = 2) -> None:
        self.hostNum = 1
        self.switchNum = 1
        self.addTree(depth, fanout)

    def addTree(self, depth: int, fanout: int) -> str:
        """Returns the root of the new subtree."""
        if depth <= 0:
            self.hostNum += 1
            return self.addHost(f"h{self.hostNum - 1}")
        root = self.addSwitch(f"s{self.switchNum}")
        self.switchNum += 1
        for _ in range(fanout):
            self.addLink(root, self.addTree(depth - 1, fanout))
        return root


def TreeNet(depth: int = 1, fanout: int = 2, **kwargs: Any) -> Mininet:
    return Mininet(TreeTopo(depth, fanout), **kwargs)


class TorusTopo(Topo):
    """A grid of switches whose edges wrap around, each with `n` hosts."""

    def build(self, x: int, y: int, n: int = 1) -> None:
        if min(x, y) < 3:
            raise ValueError("a torus is at least 3 by 3")
        places = list(itertools.product(irange(1, x), irange(1, y)))
        for row, column in places:
            switch = self.addSwitch(f"s{row}x{column}", dpid=f"{row * 256 + column:x}")
            for number in irange(1, n):
                suffix = "" if n == 1 else f"x{number}"
                self.addLink(self.addHost(f"h{row}x{column}{suffix}"), switch)
        for row, column in places:
            self.addLink(f"s{row}x{column}", f"s{row}x{column % y + 1}")
            self.addLink(f"s{row}x{column}", f"s{row % x + 1}x{column}")
