"""Benchmarks of how times grow with the size of a lab, and with its delay and loss."""

import time
from pathlib import Path

from lab import Rows, Testbed, output_of, settle

HOSTS_PER_SWITCH = 40
SIZES = (80, 800)


def by_script(testbed: Testbed, hosts: int) -> float:
    script = Path(__file__).with_name("loop_script.py").resolve()
    start = time.monotonic()
    output_of(testbed.start("python", "-B", str(script), str(hosts)))
    return time.monotonic() - start


def by_commands(testbed: Testbed, hosts: int) -> float:
    start = time.monotonic()
    testbed.ask("up", "single,1")
    for number in range(1, hosts):
        switch = number // HOSTS_PER_SWITCH + 1
        if number % HOSTS_PER_SWITCH == 0:
            testbed.ask("add", "switch", f"s{switch}", "s1")
        testbed.ask("add", "host", f"h{number + 1}", f"s{switch}")
    seconds = time.monotonic() - start
    testbed.ask("down")
    return seconds


def growth(testbed: Testbed) -> Rows:
    for what, build in [("A script's loop", by_script), ("`add host`", by_commands)]:
        times = []
        for hosts in SIZES:
            times.append(build(testbed, hosts))
            settle()
        few, many = times
        measured = f"{few:.2f} s; {many:.2f} s: {many / few:.1f}×"
        yield f"{what}, {SIZES[0]}; {SIZES[1]} hosts", measured, "13×"


def pingall(testbed: Testbed) -> Rows:
    for what, settings, cut in [
        ("1 ms", ["defaults.link.delay=1ms"], False),
        ("25 ms", ["defaults.link.delay=25ms"], False),
        ("1 ms, loss of 1%", ["defaults.link.delay=1ms", "defaults.link.loss=1%"], False),
        ("1 ms, split", ["defaults.link.delay=1ms"], True),
    ]:
        testbed.ask("up", "tree,2,8", *(f"--set={setting}" for setting in settings))
        if cut:
            testbed.ask("switch", "s1", "stop")
        start = time.monotonic()
        # Lost pings make it end with 1.
        testbed.start("--json", "pingall").communicate()
        seconds = time.monotonic() - start
        yield f"`pingall` on 64 hosts, {what}", f"{seconds:.2f} s", "2 s more than the first"
        testbed.ask("down")
