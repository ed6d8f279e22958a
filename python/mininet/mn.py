"""Mininet's `mn`: builds the network that its flags describe, and gives it a prompt or tests it."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import time
from typing import Any

from mininet import _lab, cli, link, node, nodelib, topo, topolib
from mininet.clean import cleanup
from mininet.log import LEVELS, error, info, setLogLevel
from mininet.net import VERSION, Mininet
from mininet.util import buildTopo, custom, customClass, splitArgs

# The flag for each of these is its name without the plural.
TOPOS = {
    "minimal": topo.MinimalTopo,
    "single": topo.SingleSwitchTopo,
    "reversed": topo.SingleSwitchReversedTopo,
    "linear": topo.LinearTopo,
    "tree": topolib.TreeTopo,
    "torus": topolib.TorusTopo,
}
SWITCHES = {
    "default": node.OVSSwitch,
    "ovs": node.OVSSwitch,
    "ovsk": node.OVSSwitch,
    "ovsbr": node.OVSBridge,
    "lxbr": nodelib.LinuxBridge,
    "user": node.UserSwitch,
    "ivs": node.IVSSwitch,
}
HOSTS = {
    "proc": node.Host,
    "cfs": node.CPULimitedHost,
    "rt": custom(node.CPULimitedHost, sched="rt"),
}
CONTROLLERS = {
    "default": node.DefaultController,
    "ref": node.Controller,
    "ovsc": node.OVSController,
    "remote": node.RemoteController,
    "ryu": node.Ryu,
    "nox": node.NOX,
    "none": node.NullController,
}
LINKS = {"default": link.Link, "tc": link.TCLink, "tcu": link.TCULink, "ovs": link.OVSLink}


def ping_and_iperf(net: Mininet) -> None:
    net.ping()
    net.iperf()


def iperf_udp(net: Mininet, rate: str = "10M") -> None:
    net.iperf(l4Type="UDP", udpBw=rate)


def no_test(net: Mininet) -> None:
    """The network is only started and stopped."""


TESTS: dict[str, Any] = {
    "pingall": Mininet.pingAll,
    "pingpair": Mininet.pingPair,
    "iperf": Mininet.iperf,
    "iperfudp": iperf_udp,
    "all": ping_and_iperf,
    "build": no_test,
    "none": no_test,
}
# A file of `--custom` adds to a table by defining a variable of its name.
TABLES: dict[str, dict[str, Any]] = {
    "topos": TOPOS,
    "switches": SWITCHES,
    "hosts": HOSTS,
    "controllers": CONTROLLERS,
    "links": LINKS,
    "tests": TESTS,
}


class Help(argparse.HelpFormatter):
    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: Any = None) -> None:
        super().add_usage(usage, actions, groups, "Usage: ")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("mn", "mn [options]", __doc__, formatter_class=Help)
    flag = parser.add_argument

    def choice(name: str, table: dict[str, Any], **settings: Any) -> None:
        flag(name, metavar="NAME[,KEY=VALUE...]", help=", ".join(table), **settings)

    choice("--topo", TOPOS, default="minimal")
    choice("--switch", SWITCHES, default="default")
    choice("--host", HOSTS, default="proc")
    choice("--link", LINKS, default="default")
    choice("--controller", CONTROLLERS, action="append")
    choice("--test", TESTS, action="append", default=[])
    flag("--custom", action="append", default=[], metavar="FILE", help="more names, from Python")
    flag("-i", "--ipbase", default="10.0.0.0/8", help="the hosts' subnet")
    flag("--mac", action="store_true", help="number the hosts' MAC addresses")
    flag("--arp", action="store_true", help="tell each host all MAC addresses")
    flag("--nat", nargs="?", const="", metavar="KEY=VALUE,...", help="add a gateway")
    flag("--pin", action="store_true", help="keep each host on one core; needs --host cfs")
    flag("-x", "--xterms", action="store_true", help="open a window on each node")
    flag("--innamespace", action="store_true", help="has no effect: switches share one")
    flag("--listenport", type=int, default=6654, help="where the first switch listens")
    flag("--nolistenport", dest="listenport", action="store_const", const=None, help="nowhere")
    flag("-w", "--wait", action="store_true", help="wait until the switches have a controller")
    flag("-t", "--twait", dest="wait", type=float, metavar="SECONDS", help="wait at most so long")
    flag("--pre", metavar="FILE", help="commands for the prompt, before the network starts")
    flag("--post", metavar="FILE", help="commands for the prompt, before it stops")
    flag("-v", "--verbosity", choices=list(LEVELS), default="info")
    flag("-c", "--clean", action="store_true", help="does nothing, since no lab leaves anything")
    flag("--version", action="version", version=VERSION)
    return parser.parse_args(arguments)


def read_custom_files(values: list[str]) -> dict[str, Any]:
    """Adds to the tables, and returns all that the files have defined."""
    defined: dict[str, Any] = {}
    for value in values:
        for path in [value] if os.path.isfile(value) else value.split(","):
            names = runpy.run_path(path)
            for name, table in TABLES.items():
                if isinstance(names.get(name), dict):
                    table.update(names[name])
            defined.update(names)
    return defined


def build(options: argparse.Namespace) -> Mininet:
    wait = options.wait
    if wait is False and options.test not in ([], ["none"]):
        wait = True
    net = Mininet(
        topo=buildTopo(TOPOS, options.topo),
        switch=customClass(SWITCHES, options.switch),
        host=customClass(HOSTS, options.host),
        controller=[customClass(CONTROLLERS, each) for each in options.controller or ["default"]],
        link=customClass(LINKS, options.link),
        ipBase=options.ipbase,
        inNamespace=options.innamespace,
        xterms=options.xterms,
        autoSetMacs=options.mac,
        autoStaticArp=options.arp,
        autoPinCpus=options.pin,
        listenPort=options.listenport,
        waitConnected=wait,
    )
    if options.nat is not None:
        _, arguments, settings = splitArgs(f"nat,{options.nat}".rstrip(","))
        net.addNAT(*arguments, **settings).configDefault()
    return net


def run_test(net: Mininet, text: str) -> None:
    """A test is one of the table's, or any method of the network."""
    name, arguments, settings = splitArgs(text)
    test = TESTS.get(name) or TESTS.get(name.lower()) or getattr(Mininet, name, None)
    if not callable(test):
        raise ValueError(f"unknown test {name}; choose one of {', '.join(TESTS)}")
    test(net, *arguments, **settings)


def run(options: argparse.Namespace) -> None:
    start = time.monotonic()
    defined = read_custom_files(options.custom)
    if "validate" in defined:
        defined["validate"](options)
    prompt = defined.get("CLI", cli.CLI)

    net = build(options)
    if options.pre:
        prompt(net, script=options.pre)
    net.start()
    for tests in options.test:
        for test in tests.split("+"):
            run_test(net, test)
    if not options.test:
        prompt(net)
    if options.post:
        prompt(net, script=options.post)
    net.stop()
    info(f"completed in {time.monotonic() - start:.3f} seconds\n")


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    setLogLevel(options.verbosity)
    if options.clean:
        cleanup()
        return
    try:
        run(options)
    except (_lab.LabError, _lab.Unsupported, OSError, ValueError, KeyboardInterrupt) as why:
        error(f"mn: {str(why) or 'interrupted'}\n")
        cleanup()
        sys.exit(1)


if __name__ == "__main__":
    main()
