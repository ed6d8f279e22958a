"""Benchmarks of flows that arrive at random, and of links that follow a trace."""

import csv
import os
import random
import time
from collections import Counter
from pathlib import Path
from statistics import mean, median
from typing import Any

from experiments import compare, is_trusted, trusted
from lab import Rows, Testbed
from ordering import ratio

TRACE_VARIABLE = "TESTBED_MAHIMAHI_TRACE"
SEEDS = ["--seed", "11", "--repeat", "3"]
ONE_SEED = ["--seed", "11", "--repeat", "1"]
SIZE_CLASSES = 5
TRACE_SECONDS = 60
MAHIMAHI_PACKET = 1500


def leaf_spine(load: int, count: int) -> dict[str, Any]:
    flows = {"sizes": "web-search", "size_scale": "10%", "load": f"{load}%", "count": count}
    return {
        "topology": "leafspine,4,4,4",
        "defaults": {"link": {"rate": "100Mbit"}},
        "workload": {"flows": flows},
    }


def counted_rows(testbed: Testbed, name: str, table: str) -> list[dict[str, str]]:
    with (testbed.results / name / "tables" / f"{table}.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["counted"] == "true"]


def by_size(rows: list[dict[str, str]]) -> list[list[float]]:
    """The slowdowns in each class, with the smallest flows first."""
    slowdowns = [float(row["slowdown"]) for row in sorted(rows, key=lambda row: int(row["bytes"]))]
    size = len(slowdowns) // SIZE_CLASSES
    return [slowdowns[number * size : (number + 1) * size] for number in range(SIZE_CLASSES)]


def figures(values: Any) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def light_load(testbed: Testbed) -> Rows:
    for precision in ("burst", "packet"):
        # A small flow takes about as long as the machine needs for any flow, unless time is slowed.
        lab = {**leaf_spine(3, 300), "precision": precision, "speed": 0.1}
        name = f"flows-light-{precision}"
        summary = compare(testbed, name, testbed.write(lab), "--routing", "ecmp", *ONE_SEED)
        what = f"Slowdown at 3% load in each fifth by size, {precision}"
        if rows := counted_rows(testbed, name, "flows"):
            classes = by_size(rows)
            measured = f"mean {figures(map(mean, classes))}; median {figures(map(median, classes))}"
            yield what, f"{measured}; speed {summary['runs'][0]['speed']}", "1.0 to 1.1"
        else:
            yield what, "untrusted", "1.0 to 1.1"


def one_bottleneck(testbed: Testbed) -> Rows:
    """Processor sharing makes every size take 1 / (1 - load) times as long as alone."""
    for load in (30, 50, 70):
        flows = {"sizes": "web-search", "size_scale": "10%", "load": f"{load}%", "to": "h1"}
        lab = {
            "topology": "single,9",
            "defaults": {"link": {"rate": "1Gbit"}},
            "links": [{"ends": ["h1", "s1"], "rate": "200Mbit", "queue": "100 packets"}],
            "workload": {"flows": {**flows, "count": 2000}},
        }
        name = f"flows-bottleneck-{load}"
        summary = compare(testbed, name, testbed.write(lab), "--routing", "default", *ONE_SEED)
        what = f"One bottleneck at {load}% load"
        if not (rows := counted_rows(testbed, name, "flows")):
            yield what, "untrusted", ""
            continue
        total = sum(float(row["seconds"]) for row in rows)
        stretch = total / sum(float(row["alone_seconds"]) for row in rows)
        yield (
            what,
            f"mean time ÷ time alone {stretch:.2f}; by size {figures(map(mean, by_size(rows)))}",
            f"processor sharing: {100 / (100 - load):.2f}",
        )
        carried = summary["runs"][0]["metrics"]["carried_load"]
        yield f"{what}, carried", f"{carried:.1%}", "within 5%"


def many_flows(testbed: Testbed) -> Rows:
    lab = testbed.write({**leaf_spine(60, 10_000), "speed": 0.15})
    for routing in ("ecmp", "predictive"):
        start = time.monotonic()
        summary = compare(testbed, f"flows-many-{routing}", lab, "--routing", routing, *ONE_SEED)
        run = summary["runs"][0]
        measured = (
            f"{time.monotonic() - start:.0f} s with its retries; speed {run['speed']}; "
            f"{'trusted' if is_trusted(run) else 'untrusted'}; "
            f"carried {run['metrics']['carried_load']:.1%}"
        )
        yield f"10,000 flows on 16 hosts at 60%, {routing}", measured, "under 300 s; within 5%"


def slow_uplink(testbed: Testbed) -> Rows:
    """At 30%, ECMP gives the slow link twice what it can carry. At 10% it gives it two thirds."""
    for load, speed in ((10, 1), (30, 0.3)):
        flags = ["--set", f"workload.flows.load={load}%", "--set", f"speed={speed}"]
        flags += ["--set", "expect=", *SEEDS]
        summary = compare(testbed, f"web-search-{load}", "web-search", *flags)
        for run in summary["runs"]:
            run.update(run["metrics"])
        count = len(trusted(summary, "ecmp") + trusted(summary, "predictive"))
        for metric, target in (("mean_flow_seconds", "0.5"), ("p99_small_flow_seconds", "1")):
            share = ratio(summary, metric, "predictive", "ecmp")
            measured = f"{share:.2f}; {count} trusted runs" if share else "no trusted pair"
            what = f"One slow uplink at {load}%: {metric}, predictive ÷ ecmp"
            yield what, measured, f"at most {target}"


def trace_times() -> list[int]:
    """The user's trace, or else one whose rate jumps at random."""
    if path := os.environ.get(TRACE_VARIABLE):
        return [int(word) for word in Path(path).read_text().split()]
    rng = random.Random(1)
    steps = [rng.sample(range(500), rng.randrange(20, 500)) for _ in range(2 * TRACE_SECONDS)]
    return [500 * number + 1 + at for number, step in enumerate(steps) for at in sorted(step)]


def traced_link(testbed: Testbed) -> Rows:
    times = trace_times()
    (testbed.folder / "trace").write_text("\n".join(map(str, times)))
    flow = {"from": "h1", "to": "h2", "for": f"{TRACE_SECONDS}s"}
    lab = {
        "topology": "single",
        "congestion": "cubic",
        "links": [{"ends": ["s1", "h2"], "rate": [{"trace": "trace"}, "5Mbit"], "queue": "1MB"}],
        "workload": {"traffic": {"flows": [flow]}},
    }
    compare(testbed, "flows-trace", testbed.write(lab), "--routing", "default", *ONE_SEED)
    rows = counted_rows(testbed, "flows-trace", "links")
    seconds: dict[int, list[dict[str, str]]] = {}
    for row in rows:
        if (row["from"], row["to"]) == ("s1", "h2"):
            seconds.setdefault(int(float(row["start_seconds"])), []).append(row)
    packets = Counter(times)
    errors = []
    for samples in list(seconds.values())[:TRACE_SECONDS]:
        first = round(float(samples[0]["start_seconds"]) * 1000)
        last = round(float(samples[-1]["end_seconds"]) * 1000)
        capacity = sum(packets[at] for at in range(first + 1, last + 1)) * MAHIMAHI_PACKET
        carried = sum(int(row["bytes"]) for row in samples)
        errors.append(abs(carried - capacity) / max(capacity, MAHIMAHI_PACKET))
    within = sum(error <= 0.05 for error in errors)
    measured = f"{within} of {len(errors)} seconds; worst {max(errors, default=0):.1%}"
    yield "A saturating flow on a trace, against its capacity", measured, "each within 5%"
