"""Each group of benchmarks yields rows of (what, measured, target)."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

import emulated_time
import experiments
import failures
import flows
import frameworks
import growth
import interfaces
import ordering
from conformance import conformance
from lab import FLOWS, GOODPUT, Rows, Testbed, chain_pairs, chains, iperf3, output_of, settle

ROUTINGS = ["default", "ecmp", "predictive"]
SHAPED = ["--set", "defaults.link.rate=100Mbit"]
FIG2_NETWORK = ["fig2", "--set", "hosts.h1..h14.disk=", "--set", "workload="]
FAT_TREE_8 = ["fattree,8", *SHAPED]
PEERS = {"bridge": "against bridges", "ovs": "against Open vSwitch"}
PRIVATE = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def mininet(testbed: Testbed, lab: list[str], *arguments: str) -> Any:
    command = [*PRIVATE, sys.executable, "-B", str(Path(__file__).with_name("peer.py"))]
    resolved = json.dumps(testbed.ask("check", *lab)["resolved"])
    done = subprocess.run([*command, *arguments], input=resolved, text=True, capture_output=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def against(ours: float, theirs: float) -> str:
    return f"{ours:.2f} s; Mininet {theirs:.1f} s; {theirs / ours:.0f}×"


def start_up(testbed: Testbed) -> Rows:
    ours = []
    theirs: dict[str, list[Any]] = {peer: [] for peer in PEERS}
    for _ in range(3):
        ours.append((testbed.timed("up", *FIG2_NETWORK), testbed.timed("down")))
        for peer, runs in theirs.items():
            settle()
            runs.append(mininet(testbed, FIG2_NETWORK, peer))
        settle()
    for index, step in enumerate(["up", "down"]):
        own = median(run[index] for run in ours)
        for peer, runs in theirs.items():
            measured = against(own, median(run[step] for run in runs))
            yield f"fig2's network {step} (median of 3), {PEERS[peer]}", measured, "10×"

    for what, lab in [("12 flows' lab", [testbed.write(chains(100))]), ("k=8", FAT_TREE_8)]:
        up = testbed.timed("up", *lab)
        testbed.ask("down")
        for peer in PEERS:
            settle()
            measured = against(up, mininet(testbed, lab, peer)["up"])
            yield f"{what} up, {PEERS[peer]}", measured, "20×"
        settle()
    testbed.ask("up", *FAT_TREE_8)
    yield "its first `pingall`, 16,256 pings", f"{testbed.timed('pingall'):.1f} s", "15 s"
    testbed.ask("down")
    settle()
    up = testbed.timed("up", "fattree,16", *SHAPED)
    each = testbed.memory() / 1024
    yield "k=16 fat-tree up", f"{up:.1f} s, {each:.2f} MB a host", "3 s, 1.5 MB"
    testbed.ask("down")
    time.sleep(20)


def scripts(testbed: Testbed) -> Rows:
    script = str(Path(__file__).with_name("tree_script.py").resolve())
    os.environ["TESTBED_PYTHON"] = sys.executable
    ours, theirs, whole_times = [], [], []
    for _ in range(3):
        start = time.monotonic()
        ours.append(json.loads(output_of(testbed.start("python", "-B", script))))
        whole_times.append(time.monotonic() - start)
        settle()
        command = [*PRIVATE, sys.executable, "-B", script, "mininet"]
        theirs.append(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
        settle()
    losses = [max(run["loss"] for run in runs) for runs in (ours, theirs)]
    seconds, commands = (
        [median(run[key] for run in runs) for runs in (ours, theirs)] for key in ("seconds", "cmd")
    )
    yield "build, start, `pingAll` and stop of 64 hosts (median of 3)", against(*seconds), "10×"
    yield "the whole of `testbed python`, with 2,000 `cmd`s", f"{median(whole_times):.2f} s", ""
    yield "pings lost", f"{losses[0]}%; Mininet {losses[1]}%", "0"
    yield (
        "one `cmd`",
        f"{commands[0] * 1e6:.0f} µs; Mininet {commands[1] * 1e6:.0f} µs",
        "no slower",
    )


def flows_on_chains(
    testbed: Testbed, megabits: int, *flags: str, count: int = FLOWS
) -> tuple[list[float], float]:
    """Each flow's share of the ideal goodput, and the cores in use."""
    testbed.ask("up", testbed.write(chains(megabits, count)), *flags)
    rates, cores = iperf3(testbed.start_on, chain_pairs(count))
    testbed.ask("down")
    settle()
    return [rate / (megabits * 1e6 * GOODPUT) for rate in rates], cores


def summary_of(shares: list[float], cores: float) -> str:
    return f"slowest {min(shares):.1%}, mean {mean(shares):.1%}, {cores:.2f} cores"


def forwarding(testbed: Testbed) -> Rows:
    for count, megabits, target in [
        (12, 100, "no more cores"),
        (12, 1000, "half the cores"),
        (36, 1000, "each at 97%"),
    ]:
        ours = summary_of(*flows_on_chains(testbed, megabits, count=count))
        peer = mininet(testbed, ["lab.yaml"], "bridge", "flows")
        settle()
        shares = [rate / (megabits * 1e6 * GOODPUT) for rate in peer["rates"]]
        measured = f"{ours}; Mininet on bridges: {summary_of(shares, peer['cores'])}"
        yield f"{count} flows × 3 hops at {megabits} Mbit/s", measured, target


def other_forwarding(testbed: Testbed) -> Rows:
    testbed.ask("up", *FIG2_NETWORK)
    [rate], _ = iperf3(testbed.start_on, [("h1", "h9", "h9")])
    yield "one flow across fig2", f"{rate / 1e6:.1f} Mbit/s", "95–100% of 95.6"
    testbed.ask("down")
    with_queues = flows_on_chains(testbed, 100, "--set", "queues=true")
    yield "12 flows at 100 Mbit/s with priority queues", summary_of(*with_queues), "97%"
    short_queue = flows_on_chains(testbed, 1000, "--set", "defaults.link.queue=100packets")
    yield "12 flows at 1 Gbit/s with queues of 100 packets", summary_of(*short_queue), ""
    peer = mininet(testbed, ["lab.yaml"], "ovs", "flows")
    shares = [rate / (1e9 * GOODPUT) for rate in peer["rates"]]
    yield "12 flows on Open vSwitch, unshaped, of 1 Gbit/s", summary_of(shares, peer["cores"]), ""


def rootless_forwarding(testbed: Testbed) -> Rows:
    with Testbed(testbed.binary, rootless=True) as ordinary:
        for megabits in (400, 600, 800, 1000):
            shares, cores = flows_on_chains(ordinary, megabits)
            yield f"12 flows at {megabits} Mbit/s without root", summary_of(shares, cores), "97%"
            if min(shares) < 0.97:
                return


SERVER = """
import socket
server = socket.create_server(("", 7000), backlog=4096)
server.settimeout(2)
try:
    while True:
        server.accept()[0].close()
except TimeoutError:
    pass
"""
CLIENT = """
import socket, time
count, end = 0, time.monotonic() + 5
while time.monotonic() < end:
    with socket.create_connection(("10.0.0.9", 7000), timeout=5) as connection:
        connection.recv(1)
    count += 1
print(count / 5)
"""


def connections(testbed: Testbed) -> Rows:
    def burst() -> tuple[float, int, float]:
        server = testbed.start_on("h9", [sys.executable, "-c", SERVER])
        time.sleep(0.5)
        rate = float(output_of(testbed.start_on("h1", [sys.executable, "-c", CLIENT])))
        output_of(server)
        time.sleep(3)
        tables = testbed.ask("status")["datapath"]
        return rate, tables["rules"] + tables["cached_flows"], testbed.memory()

    for routing in ROUTINGS:
        testbed.ask("up", *FIG2_NETWORK, "--routing", routing)
        entries, memory = testbed.ask("status")["datapath"]["rules"], testbed.memory()
        bursts = [burst() for _ in range(3)]
        trail = " → ".join(f"{megabytes:.0f}" for megabytes in [memory, *(b[2] for b in bursts)])
        measured = (
            f"{min(b[0] for b in bursts):,.0f}/s; entries {entries} → {bursts[-1][1]}; {trail} MB"
        )
        yield f"new connections, {routing} (3 bursts of 5 s)", measured, "3,000/s; no growth"
        testbed.ask("down")

    testbed.ask("up", "fig2", "--routing", "predictive")
    threads = list(Path(f"/proc/{testbed.ask('status')['pid']}/task").glob("*/schedstat"))

    def seconds_run() -> float:
        return sum(int(file.read_text().split()[0]) for file in threads if file.exists()) / 1e9

    time.sleep(1)
    before = seconds_run()
    time.sleep(10)
    yield "idle fig2", f"{(seconds_run() - before) / 10:.2%} of a core", "1%"
    testbed.ask("down")


def links(testbed: Testbed) -> Rows:
    def dumbbell(**trunk: str) -> None:
        testbed.ask("down")
        lab = {"topology": "dumbbell", "links": [{"ends": ["s1", "s2"], **trunk}]}
        testbed.ask("up", testbed.write(lab), *SHAPED)

    dumbbell(rate="20Mbit", queue="400kB")
    pings = testbed.start_on("h2", ["sh", "-c", "sleep 3; ping -q -c 30 -i 0.2 h4"])
    iperf3(testbed.start_on, [("h1", "h3", "h3")])
    average = output_of(pings).decode().split("/")[-3]
    yield "round trip behind 20 Mbit/s and 400 kB", f"{float(average):.0f} ms", "over 80 ms"

    for one_way in [1, 10]:
        dumbbell(delay=f"{one_way}ms")
        measured = f"{median(testbed.ping('h1', 'h3', '-c 50 -i 0.05')):.2f} ms"
        yield f"round trip of {2 * one_way} ms (median)", measured, "within 5% or 0.5 ms"
    [rate], _ = iperf3(testbed.start_on, [("h1", "h3", "h3")])
    yield "TCP at 100 Mbit/s and 20 ms", f"{rate / 1e8 / GOODPUT:.1%} of ideal", "90%"

    for megabits, precision in [(0.5, "burst"), (10, "burst"), (100, "burst"), (100, "packet")]:
        testbed.ask("down")
        flags = [f"--set=defaults.link.rate={megabits}Mbit", f"--set=precision={precision}"]
        testbed.ask("up", "single,2", *flags)
        measured = f"{median(testbed.ping('h1', 'h2', '-c 20 -i 0.12 -s 1400')):.2f} ms"
        real = f"real links: {4 * 1442 * 8 / megabits / 1000:.2f} ms"
        yield f"ping of 1,400 B over two idle links, {megabits} Mbit/s, {precision}", measured, real
    for megabits in [10, 100]:
        dumbbell(rate=f"{megabits}Mbit", delay="300ms")
        [rate], _ = iperf3(testbed.start_on, [("h1", "h3", "h3")], "-O", "15")
        measured = f"{rate / 1e6 / megabits / GOODPUT:.1%} of ideal"
        yield f"TCP at {megabits} Mbit/s and 600 ms, after 15 s", measured, "90%"

    dumbbell(loss="1%")
    server = testbed.start_on("h3", ["iperf3", "-s", "-1"])
    time.sleep(1)
    client = testbed.start_on("h1", ["iperf3", "-J", "-u", "-b", "50M", "-w", "4M", "-c", "h3"])
    total = json.loads(output_of(client))["end"]["sum"]
    output_of(server)
    margin = 1.96 * math.sqrt(0.01 * 0.99 / total["packets"])
    measured = f"{total['lost_packets'] / total['packets']:.2%} of {total['packets']:,}"
    yield "loss of 1%", measured, f"1% ± {margin:.2%}"
    testbed.ask("down")

    for routing in ROUTINGS:
        testbed.ask("up", *FIG2_NETWORK, "--routing", routing)
        core = testbed.ask("trace", "h1", "h9")["hops"][1]["switch"]
        pings = testbed.start_on(
            "h1", ["ping", "-nD", "-c", "1000", "-i", "0.002", "-W", "1", "h9"]
        )
        time.sleep(0.3)
        testbed.ask("link", core, "ovs4", "down")
        lines = output_of(pings).decode().splitlines()
        stamps = [float(line[1:].split("]")[0]) for line in lines if "time=" in line]
        gap = max(later - earlier for earlier, later in zip(stamps, stamps[1:], strict=False))
        measured = f"{1000 - len(stamps)} of 1,000 pings lost; longest gap {gap * 1000:.0f} ms"
        yield f"a link fails, {routing}", measured, "100 ms"
        testbed.ask("down")


def link_table(_: Testbed) -> Rows:
    command = [os.environ["TESTBED_LAB_TESTS"], "link_table::"]
    environment = {**os.environ, "TESTBED_TEST_LINKS": "all"}
    report = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
    print(report, file=sys.stderr)
    [(passed, failed)] = re.findall(r"(\d+) passed; (\d+) failed", report)
    measured = f"{passed} of {int(passed) + int(failed)}"
    yield "generated links that match their formulas", measured, "all"


def disks(testbed: Testbed) -> Rows:
    def fio(hosts: list[str], *modes: str) -> str:
        options = "--name=t --directory=$TESTBED_DISK --bs=1M --size=256M --output-format=json"
        for host in hosts:
            output_of(testbed.start_on(host, ["sh", "-c", f"fio {options} --create_only=1"]))
        command = f"fio {options} --time_based --ramp_time=1 --runtime=5"
        work = zip(hosts, modes * len(hosts), strict=False)
        runs = [testbed.start_on(host, ["sh", "-c", f"{command} {mode}"]) for host, mode in work]
        jobs = [json.loads(output_of(run))["jobs"][0] for run in runs]
        speeds = [(job["read"]["bw_bytes"] + job["write"]["bw_bytes"]) / 1e6 for job in jobs]
        return " + ".join(f"{speed:.0f}" for speed in speeds) + " MB/s"

    raid = {"raid": {"read": "370MB/s", "write": "150MB/s"}}
    lab = {"topology": "single", "disks": raid, "defaults": {"host": {"disk": "raid"}}}
    testbed.ask("up", testbed.write(lab))
    for what, mode, limit in [
        ("direct reads", "--rw=read --direct=1", 370),
        ("direct writes", "--rw=write --direct=1", 150),
        ("buffered writes", "--rw=write", 150),
    ]:
        measured = f"{fio(['h1'], mode)}; two hosts {fio(['h1', 'h2'], mode)}"
        yield f"fio, {what} of 1 MB", measured, f"{limit} ± 5%; half each"
    testbed.ask("down")
    testbed.ask("up", testbed.write(lab), "--set", "disks.raid.contended=true")
    mixed = fio(["h1", "h2"], "--rw=read --direct=1", "--rw=write --direct=1")
    yield "fio, reads + writes on a contended disk", mixed, "reads/370 + writes/150 ≤ 1"
    testbed.ask("down")


def demo(testbed: Testbed) -> Rows:
    start = time.monotonic()
    runs = experiments.compare(testbed, "demo", "fig2")["runs"]
    trusted = sum(map(experiments.is_trusted, runs))
    measured = f"{time.monotonic() - start:.0f} s; {trusted} of {len(runs)} trusted"
    yield "`compare fig2`", measured, "90 s, all trusted"


def main() -> None:
    everything: list[Callable[[Testbed], Rows]]
    everything = [start_up, scripts, forwarding, other_forwarding, rootless_forwarding]
    everything += [growth.growth, growth.pingall, interfaces.interfaces, interfaces.around_runs]
    everything += [connections, links, link_table]
    everything += [disks, demo, conformance]
    everything += [experiments.fidelity, experiments.speeds, experiments.fig2, experiments.routings]
    everything += [experiments.arrays, experiments.shared, experiments.scale, experiments.paper]
    everything += [experiments.decisions, experiments.model, experiments.open_vswitch]
    everything += [emulated_time.slow_programs, emulated_time.slow_cubic]
    everything += [emulated_time.busy_machine, emulated_time.slow_spark, emulated_time.slow_hadoop]
    everything += [ordering.public_trace, ordering.job_order, ordering.permutations]
    everything += [ordering.own_policies]
    everything += [flows.traced_link, flows.slow_uplink, flows.many_flows]
    everything += [flows.one_bottleneck, flows.light_load]
    everything += [failures.crashes, failures.straggler, failures.etcd, failures.hadoop_crash]
    everything += [frameworks.spark, frameworks.hadoop]
    everything += [frameworks.fig2_spark, frameworks.fig2_hadoop]
    everything += [frameworks.hadoop_jobs, frameworks.spark_jobs]
    groups = {group.__name__: group for group in everything}
    parser = argparse.ArgumentParser(prog="ci/bench")
    parser.add_argument("binary", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("group", nargs="*", help=f"any of {', '.join(groups)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.group) - set(groups):
        parser.error(f"unknown group {unknown.pop()}; choose from {', '.join(groups)}")
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores\n")
    print("| What | Measured | Target |\n|---|---|---|")
    for name in arguments.group or groups:
        with Testbed(arguments.binary) as testbed:
            for row in groups[name](testbed):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
