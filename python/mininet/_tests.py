"""The tests that a network offers: pings, iperf and the check of CPU limits."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from typing import Any

from mininet import _lab
from mininet.log import error, output, warn
from mininet.moduledeps import pathCheck
from mininet.util import numCores, pmonitor

RATE = re.compile(r"[\d.]+ \w+/sec")
# How long iperf's server gets to listen, and to report once its client has ended, in seconds.
SERVER_TIMEOUT = 10
# Packets sent and received, and the least, mean, greatest and deviation of the milliseconds.
PingOutcome = tuple[int, int, float, float, float, float]
NO_ANSWER: PingOutcome = (1, 0, 0, 0, 0, 0)
PING_COUNTS = re.compile(r"(\d+) packets transmitted, (\d+) (?:packets )?received")
PING_TIMES = re.compile(r"min/avg/max/mdev = ([\d.]+)/([\d.]+)/([\d.]+)/([\d.]+) ms")


def ping_counts_in(printed: str) -> tuple[int, int]:
    """The packets that a run of `ping` has sent and received."""
    counts = PING_COUNTS.search(printed)
    if counts:
        return int(counts[1]), int(counts[2])
    if "unreachable" not in printed:
        error(f"ping has printed no result: {printed}\n")
    return NO_ANSWER[:2]


def ping_outcome_in(printed: str) -> PingOutcome:
    sent, received = ping_counts_in(printed)
    times = PING_TIMES.search(printed)
    if not times:
        return NO_ANSWER
    least, mean, greatest, deviation = map(float, times.groups())
    return sent, received, least, mean, greatest, deviation


def _send_pings(hosts: Sequence[Any], timeout: Any, is_timed: bool) -> Any:
    """The lab sends one echo for each pair. Prints a line for each sender."""
    targets = [[host._lab_name, (host.intfs and host.IP()) or "0.0.0.0"] for host in hosts]
    seconds = float(timeout) if timeout else None
    request = {"hosts": targets, "is_timed": is_timed, "timeout_seconds": seconds}
    pings = _lab.ask("Ping", {**request, "tells_progress": False})
    lost = set(map(tuple, pings["lost"]))
    for row, sender in enumerate(hosts):
        others = [(column, host) for column, host in enumerate(hosts) if column != row]
        marks = ["X " if (row, column) in lost else f"{host.name} " for column, host in others]
        output(f"{sender.name} -> {''.join(marks)}\n")
    return pings


def ping(hosts: Sequence[Any], timeout: Any) -> float:
    """Returns the percentage that was lost."""
    lost = len(_send_pings(hosts, timeout, is_timed=False)["lost"])
    sent = len(hosts) * (len(hosts) - 1)
    if not sent:
        output("*** Warning: No packets sent\n")
        return 0
    loss = 100 * lost / sent
    output(f"*** Results: {int(loss)}% dropped ({sent - lost}/{sent} received)\n")
    return loss


def timed_ping(hosts: Sequence[Any], timeout: Any) -> list[tuple[Any, Any, PingOutcome]]:
    pings = _send_pings(hosts, timeout, is_timed=True)
    outcomes: dict[tuple[int, int], PingOutcome] = {}
    for sender, receiver in pings["lost"]:
        outcomes[sender, receiver] = NO_ANSWER
    for sender, receiver, milliseconds in pings["round_trips"]:
        taken = round(milliseconds, 3)
        outcomes[sender, receiver] = (1, 1, taken, taken, taken, 0.0)

    output("*** Results: \n")
    results = []
    for (sender, receiver), outcome in sorted(outcomes.items()):
        sent, received, *times = outcome
        output(f" {hosts[sender]}->{hosts[receiver]}: {sent}/{received}, rtt min/avg/max/mdev ")
        output("/".join(f"{each:.3f}" for each in times) + " ms\n")
        results.append((hosts[sender], hosts[receiver], outcome))
    return results


def iperf(
    client: Any, server: Any, protocol: str, udp_rate: str, unit: Any, seconds: float, port: int
) -> list[str]:
    """Returns the rates as the server and the client have printed them."""
    if protocol not in ("TCP", "UDP"):
        raise ValueError(f"l4Type is TCP or UDP, not {protocol}")
    pathCheck("iperf", moduleName="net.iperf")
    output(f"*** Iperf: testing {protocol} bandwidth between {client} and {server} \n")
    common = ["iperf", "-p", str(port), *(["-f", unit] if unit else [])]
    sending = ["-t", str(seconds), "-c", server.IP()]
    if protocol == "UDP":
        common.append("-u")
        sending += ["-b", str(udp_rate)]

    listener = server.popen([*common, "-s"])
    try:
        lines = pmonitor({server: listener}, timeoutms=100)
        _await_line(lines, re.compile("listening"))
        printed, errors, _ = client.pexec(common + sending)
        client_rates = RATE.findall(printed)
        server_rate = _await_line(lines, RATE) if client_rates else ""
    finally:
        listener.kill()
        listener.communicate()
    if not client_rates:
        warn(f"iperf on {client} measured nothing: {errors or printed}\n")

    results = [server_rate, client_rates[-1] if client_rates else ""]
    if protocol == "UDP":
        results.insert(0, udp_rate)
    output(f"*** Results: {results}\n")
    return results


def _await_line(lines: Any, pattern: re.Pattern[str]) -> str:
    """What the pattern matches next, or nothing if that does not come in time."""
    deadline = time.monotonic() + SERVER_TIMEOUT
    for _, line in lines:
        if found := pattern.search(line):
            return found[0]
        if time.monotonic() > deadline:
            break
    return ""


def cpu_shares(hosts: Sequence[Any], cpu: float, duration: int) -> list[float]:
    """Keeps all cores busy from each host. Returns each host's percentage in each second."""
    output(f"*** Testing CPU {cpu * 100:.0f}% bandwidth limit\n")
    spin = ["sh", "-c", "while :; do :; done"]
    spinners = [[host.popen(spin) for _ in range(numCores())] for host in hosts]
    shares: list[list[float]] = [[] for _ in hosts]
    before = [_cpu_seconds(programs) for programs in spinners]
    for _ in range(duration):
        start = time.monotonic()
        time.sleep(1)
        now = [_cpu_seconds(programs) for programs in spinners]
        available = (time.monotonic() - start) * numCores()
        for of_host, earlier, later in zip(shares, before, now):
            of_host.append(100 * (later - earlier) / available)
        before = now
    for programs in spinners:
        for program in programs:
            program.kill()
            program.communicate()
    results = [share for of_host in shares for share in of_host]
    output(f"*** Results: {results}\n")
    return results


def _cpu_seconds(programs: list[Any]) -> float:
    ticks = 0
    for program in programs:
        with open(f"/proc/{program.pid}/stat") as stat:
            # These follow the program's name: see proc(5).
            user, system = stat.read().rpartition(")")[2].split()[11:13]
        ticks += int(user) + int(system)
    return ticks / os.sysconf("SC_CLK_TCK")
