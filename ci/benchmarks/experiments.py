"""Benchmarks of whole runs: the verdict, emulated time, the models and the routings."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from lab import GOODPUT, Rows, Testbed

SIZED = ["--set", "workload.sort.data=sized"]
NETWORK_ONLY = ["fig2", *SIZED, "--set", "hosts.h1..h14.disk="]
# No policy was tuned on these.
FRESH_SEEDS = ["--seed", "11", "--repeat", "10"]
MODELLED_ROUTINGS = ["default", "ecmp", "learning", "least-loaded", "hedera", "flowcomb"]
MODELLED_ROUTINGS += ["predictive", "predictive-no-agents", "coflow", "aalo", "aalo-fifo"]


def compare(testbed: Testbed, name: str, *words: str) -> Any:
    """The results and their report stay beside the binary, for a closer look."""
    out = testbed.results / name
    shutil.rmtree(out, ignore_errors=True)
    testbed.ask("compare", *words, "--out", str(out))
    return json.loads((out / "summary.json").read_text())


def is_trusted(run: Any) -> bool:
    return bool(run["fidelity"]["verdict"] == "trusted")


def trusted(summary: Any, routing: str) -> list[Any]:
    return [run for run in summary["runs"] if run["routing"] == routing and is_trusted(run)]


def change(cell: Any) -> str:
    if not cell["change"] or not cell["change"]["interval"]:
        return ""
    low, high = cell["change"]["interval"]
    return f"; {cell['change']['share']:+.1%} ({low:+.1%} to {high:+.1%})"


def times(summary: Any) -> Rows:
    for cell in summary["means"]:
        what = ", ".join([summary["lab"], *cell["values"].values(), cell["routing"]])
        seconds = f"{cell['job_seconds']['mean']:.2f} s" if cell["job_seconds"] else "no mean"
        yield what, f"{seconds}{change(cell)}; {cell['counted_runs']}/{cell['runs']} trusted", ""


def model_errors(summary: Any, what: str) -> Rows:
    predicted = {row["routing"]: row["job_seconds"] for row in summary["models"]["1"]["routings"]}
    for routing in predicted:
        measured = mean(run["job_seconds"] for run in trusted(summary, routing))
        yield f"flow model, {what}, {routing}", f"{predicted[routing] / measured - 1:+.1%}", "10%"


def model_ranking(summary: Any) -> Rows:
    predicted = {row["routing"]: row["job_seconds"] for row in summary["models"]["1"]["routings"]}
    measured = {cell["routing"]: cell["job_seconds"]["mean"] for cell in summary["means"]}
    orders = [" < ".join(sorted(it, key=it.__getitem__)) for it in (predicted, measured)]
    yield "the model's order of the routings", orders[0], orders[1]


def fidelity(testbed: Testbed) -> Rows:
    def run(hogs: int, *words: str) -> Any:
        spin = ["timeout", "120", "sh", "-c", "while :; do :; done"]
        others = [subprocess.Popen(spin) for _ in range(hogs)]
        try:
            return testbed.ask("run", "fig2", "--routing", "ecmp", "--set", "speed=0.75", *words)
        finally:
            for other in others:
                other.terminate()
                other.wait()

    quiet = [run(0) for _ in range(10)]
    seconds = [each["job_seconds"] for each in quiet]
    yield "quiet runs of one seed", f"{sum(map(is_trusted, quiet))}/10 trusted", "19 in 20"
    yield "their coefficient of variation", f"{stdev(seconds) / mean(seconds):.1%}", "2%"
    cost = mean(each["fidelity"]["cores_used_by_monitor"] for each in quiet)
    yield "the monitor", f"{cost:.1%} of a core", "3%"
    loads = [(hogs, 0.75) for hogs in (1, 2, 4, 8)] + [(hogs, 1.5) for hogs in (1, 2, 4, 8)]
    for hogs, speed in loads + [(0, speed) for speed in (1, 1.5, 2, 2.5, 3, 4, 8)]:
        result = run(hogs, "--speed", str(speed))
        off, verdict = result["job_seconds"] / mean(seconds) - 1, result["fidelity"]
        measured = f"{off:+.1%}; {verdict['doubtful_share']:.0%} in doubt; {verdict['verdict']}"
        yield f"speed {speed}, {hogs} busy loops", measured, "untrusted" if abs(off) > 0.1 else ""
    sized = mean(run(0, *SIZED)["job_seconds"] for _ in range(2))
    yield "sized data against real records", f"{sized / mean(seconds) - 1:+.1%}", "5%"


def speeds(testbed: Testbed) -> Rows:
    seconds = {}
    for speed in ["0.5", "1", "4"]:
        flags = ["--routing", "default", "--repeat", "2", "--speed", speed]
        runs = testbed.ask("compare", *NETWORK_ONLY, *flags)["runs"]
        seconds[speed] = mean(run["job_seconds"] for run in runs)
        measured = f"{seconds[speed]:.2f} s; {sum(map(is_trusted, runs))}/2 trusted"
        yield f"sort on fig2's network at speed {speed}", measured, ""
    spread = max(seconds.values()) / min(seconds.values()) - 1
    yield "slowest against quickest", f"{spread:.1%}", "5%"
    fabric = ["--set", "defaults.link.rate=10Gbit", "--set", "workload.traffic.for=50ms"]
    run = testbed.ask("run", "strides", *fabric, "--routing", "predictive", "--speed", "0.005")
    measured = f"{run['bits_per_second'] / 1e9:.0f} Gbit/s; {run['fidelity']['verdict']}"
    yield "a fat-tree of 10 Gbit/s at speed 0.005", measured, "trusted"


def fig2(testbed: Testbed) -> Rows:
    routings = "default,ecmp,predictive,predictive-no-agents"
    summary = compare(testbed, "fig2", "fig2", "--routing", routings, *FRESH_SEEDS)
    yield from times(summary)
    yield "its answer", summary["answer"], "-40% and -10%"
    runs, bound = trusted(summary, "predictive"), summary["models"]["1"]["shuffle_bound_seconds"]
    span = mean(run["shuffle_seconds"] for run in runs)
    yield "predictive's shuffle against the cut bound", f"{span / bound - 1:+.1%}", "10%"
    for key, target in [("share_placed_in_advance", "50%"), ("cores_used_by_agents", "5%")]:
        yield key.replace("_", " "), f"{mean(run['prediction'][key] for run in runs):.1%}", target
    yield from model_errors(summary, "fig2")
    yield from model_ranking(summary)
    plain = ["--routing", "predictive", "--set", "queues=false", *FRESH_SEEDS]
    for what, measured, _ in times(compare(testbed, "fig2-without-queues", "fig2", *plain)):
        yield f"{what} without queues", measured, ""


def routings(testbed: Testbed) -> Rows:
    for lab in ["fig2-replicas", "leafspine-replicas", "leafspine-jobs"]:
        summary = compare(testbed, lab, lab, *FRESH_SEEDS)
        yield from times(summary)
        ecmp, ours = (
            mean(run["job_seconds"] for run in trusted(summary, routing))
            for routing in ["ecmp", "predictive"]
        )
        bound = summary["models"]["1"]["bound_seconds"]
        yield "its answer", summary["answer"], ""
        way = f"{(ecmp - ours) / (ecmp - bound):.0%} of the way to {bound:.2f} s"
        yield "from ECMP to the bound", way, "75%" if lab.startswith("leafspine") else ""
    summary = compare(testbed, "strides", "strides", "--routing", "ecmp,predictive", *FRESH_SEEDS)
    for cell in summary["means"]:
        share = cell["bits_per_second"]["mean"] / (16 * 20e6 * GOODPUT)
        what = f"stride {cell['values']['workload.traffic.step']}, {cell['routing']}"
        measured = f"{share:.1%} of non-blocking; {cell['counted_runs']}/10 trusted"
        yield what, measured, "90%" if cell["routing"] == "predictive" else ""


def open_vswitch(testbed: Testbed) -> Rows:
    """The same sort on both kinds of switch: at a speed that Open vSwitch holds, and at one past it."""
    lab = [*NETWORK_ONLY, "--set", "workload.sort.size=112MB"]
    slowly = [*lab, "--speed", "0.025", "--set", "precision=packet"]
    ours, theirs = (
        compare(testbed, switch, *slowly, "--switch", switch) for switch in ["builtin", "ovs"]
    )
    for routing in ["default", "ecmp", "predictive"]:
        a, b = ([run["job_seconds"] for run in trusted(it, routing)] for it in [ours, theirs])
        measured = f"{len(a)} and {len(b)} runs trusted"
        if a and b:
            measured += f": {mean(a):.2f} s; {mean(b):.2f} s; {mean(b) / mean(a) - 1:+.1%}"
        yield f"{routing}: built-in; Open vSwitch", measured, "5%"
    run = testbed.ask("run", *lab, "--routing", "ecmp", "--switch", "ovs", "--speed", "1")
    measured = f"{run['job_seconds']:.2f} s; {run['fidelity']['verdict']}"
    yield "ECMP on Open vSwitch at speed 1", measured, "untrusted"


def arrays(testbed: Testbed) -> Rows:
    summary = compare(testbed, "raid-slots", "raid-slots")
    for run in summary["runs"]:
        stage, measured = summary["models"][str(run["point"])]["map_stage"], run["job_seconds"]
        errors = [stage[f"{w}_interference_seconds"] / measured - 1 for w in ["with", "without"]]
        slots, out_of_band = (
            run["values"][f"workload.engine.{key}"] for key in ["map_slots", "out_of_band"]
        )
        text = f"{measured:.0f} s; {errors[0]:+.0%}; {errors[1]:+.0%}; {run['fidelity']['verdict']}"
        yield f"{slots} slots, out of band {out_of_band}", text, "15%" if slots in "1248" else ""


def shared(testbed: Testbed) -> Rows:
    yield from times(compare(testbed, "shared-raid", "shared-raid"))


def fat_tree(k: int, rate: str, **sort: object) -> dict[str, Any]:
    network = {"topology": f"fattree,{k}", "defaults": {"link": {"rate": rate}}}
    return {**network, "workload": {"sort": {"data": "sized", **sort}}}


def model(testbed: Testbed) -> Rows:
    flags = ["--routing", ",".join(MODELLED_ROUTINGS), "--seed", "11", "--repeat", "3"]
    small = testbed.write(fat_tree(4, "100Mbit", size="512MB", block="8MB"))
    for what, name, lab in [("fig2", "fig2-model", "fig2"), ("k=4 fat-tree", "fat-tree", small)]:
        summary = compare(testbed, name, lab, *flags)
        yield from times(summary)
        yield from model_errors(summary, what)
    yield "`model fig2`", f"{testbed.timed('model', 'fig2'):.2f} s", "1 s"
    large = testbed.write(fat_tree(16, "1Gbit", size="65536MB", block="64MB"))
    yield "`model` of 1,024 hosts and maps", f"{testbed.timed('model', large):.0f} s", "30 s"


def decisions(testbed: Testbed) -> Rows:
    crowded = fat_tree(8, "2Mbit", size="512MB", block="4MB")
    crowded["workload"]["engine"] = {"parallel_copies": 8, "redial": "0"}
    # Decisions are timed by the wall clock, so the machine has to keep up.
    flags = ["--routing", "predictive", "--repeat", "1", "--set", "speed=0.1"]
    [run] = compare(testbed, "decisions", testbed.write(crowded), *flags)["runs"]
    found = run["prediction"]
    measured = (
        f"{found['p99_decision_seconds'] * 1e3:.2f} ms of {found['decisions']:,}; "
        f"{run['fidelity']['verdict']} at speed {run['speed']}"
    )
    yield "a decision, 99%, 128 hosts × 8 flows", measured, "1 ms"


def scale(testbed: Testbed) -> Rows:
    costs = []
    for maps in [300, 3000]:
        job = {"size": f"{maps * 10}kB", "block": "10kB", "data": "sized"}
        lab = testbed.write({"topology": "single,4", "workload": {"sort": job}})
        compare(testbed, "tasks", lab, "--routing", "default", "--repeat", "1")
        out = testbed.results / "tasks"
        costs.append((testbed.timed("report", str(out)), (out / "report.html").stat().st_size))
    measured = (
        f"{costs[1][0] / costs[0][0]:.1f}× the time, {costs[1][1] / costs[0][1]:.1f}× the size"
    )
    yield "a report of ten times the tasks", measured, "10×"


def available_memory() -> int:
    return int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024


def paper(testbed: Testbed) -> Rows:
    before = lowest = available_memory()
    quick = ["--speed", "8", "--routing", "ecmp"]
    process = testbed.start("run", "fig2-paper", *quick)
    while process.poll() is None:
        lowest = min(lowest, available_memory())
        time.sleep(0.2)
    yield "10 GB in 3 replicas, sized", f"{(before - lowest) / 1e9:.1f} GB of memory", "6 GB"
    for lab in ["fig2-paper", "link-rates"]:
        yield from times(compare(testbed, lab, lab))
