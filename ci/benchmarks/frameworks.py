"""Benchmarks of real Spark and Hadoop: their agents, the routings, and the engine's likeness."""

import json
import os
import re
import time
from pathlib import Path
from statistics import mean
from typing import Any

from experiments import compare, is_trusted, times
from lab import Rows, Testbed
from ordering import ratio

HOSTS = 4
# The last entry of `links` in the labs `spark` and `hadoop` has the uplinks.
UPLINK_RATE = "links.2.rate"
PAPERS_ROUTINGS = ["--routing", "default,ecmp,flowcomb,predictive"]
ONE_SEED = ["--repeat", "1"]


def lacks(variable: str) -> list[tuple[str, str, str]]:
    """The row to print in place of a group whose framework is missing."""
    if os.environ.get(variable):
        return []
    return [("a real framework", f"skipped: {variable} is not set; see ci/frameworks", "")]


def folder_of(testbed: Testbed, name: str, run: Any) -> Path:
    return testbed.results / name / "runs" / f"point1-{run['routing']}-seed{run['seed']}"


def own_count(folder: Path) -> int:
    """The remote shuffle bytes that the lab's check has had the framework count."""
    [count] = re.findall(r"remote shuffle bytes: (\d+)", (folder / "logs/h1.log").read_text())
    return int(count)


def agents(testbed: Testbed, name: str, summary: Any) -> Rows:
    for routing in ["flowcomb", "predictive"]:
        runs = [run for run in summary["runs"] if run["routing"] == routing]
        if not runs:
            continue
        what = f"{name}, {routing}"
        errors = [
            run["prediction"]["announced_bytes"] / own_count(folder_of(testbed, name, run)) - 1
            for run in runs
        ]
        yield f"{what}, announced against its own count", f"{max(errors, key=abs):+.2%}", "5%"
        for key, form, target in [
            ("share_announced_before_sent", "{:.1%}", ""),
            ("detected_before_start", "{:.0%}", ""),
            ("detected_before_end", "{:.0%}", ""),
            ("rerouted", "{:.0%}", ""),
            ("median_lead_seconds", "{:.2f} s", ""),
            ("cores_used_by_agents", "{:.2%}", "2%"),
        ]:
            value = mean(run["prediction"][key] for run in runs)
            yield f"{what}, {key.replace('_', ' ')}", form.format(value), target


def comparison(testbed: Testbed, name: str, target: str, *flags: str) -> Rows:
    start = time.monotonic()
    summary = compare(testbed, name, name, *flags)
    yield f"`compare {name}`", f"{time.monotonic() - start:.0f} s", target
    for run in summary["runs"]:
        doubt = run["fidelity"]["doubtful_share"]
        measured = f"{run['job_seconds']:.1f} s; {doubt:.0%} in doubt"
        yield f"{name}, {run['routing']}, seed {run['seed']}", measured, ""
    yield from times(summary)
    yield from agents(testbed, name, summary)


def imitation(lab: str, profile: str, folder: Path, run: Any) -> dict[str, Any]:
    """The same network with the built-in engine, whose costs are those of one real run.

    All before the first transfer counts as the job's start, and all after the last as reducing.
    """
    transfers = json.loads((folder / "transfers.json").read_text())
    before = min(transfer["start_seconds"] for transfer in transfers)
    after = run["job_seconds"] - max(transfer["end_seconds"] for transfer in transfers)
    share = own_count(folder) // (HOSTS - 1) // 100 * 100
    engine = {
        "job_start": f"{before:.3f}s",
        "task_start": 0,
        "heartbeat": 0,
        "input_copies": 1,
        "reduce_rate": f"{share / after:.0f}B/s",
        **{f"{phase}_rate": "none" for phase in ["map", "sort", "spill", "merge"]},
    }
    sort = {"size": f"{share * HOSTS}B", "block": f"{share}B", "data": "sized"}
    workload = {"command": None, "sort": sort, "profile": profile, "engine": engine}
    without_limits = {"host": {"disk": None, "cpu": None}}
    return {"extends": lab, "services": None, "defaults": without_limits, "workload": workload}


def likeness(testbed: Testbed, lab: str, profile: str, other_rates: list[str]) -> Rows:
    """Takes the costs from the first predictive run of the lab's comparison, and predicts others."""
    summary = json.loads((testbed.results / lab / "summary.json").read_text())
    first = next(run for run in summary["runs"] if run["routing"] == "predictive")
    file = testbed.write(imitation(lab, profile, folder_of(testbed, lab, first), first))

    cases: list[tuple[str, list[str], list[Any]]] = []
    for cell in summary["means"]:
        routing = cell["routing"]
        real = [run for run in summary["runs"] if run["routing"] == routing]
        cases.append((f"{routing}, the lab's rate", ["--routing", routing], real))
    for case in other_rates:
        routing, rate = case.split(" at ")
        flags = ["--routing", routing, "--set", f"{UPLINK_RATE}={rate}"]
        cases.append((case, flags, [testbed.ask("run", lab, *flags)]))

    for case, flags, real in cases:
        quick = testbed.ask("compare", file, *flags, "--repeat", str(len(real)), "--speed", "2")
        predicted = mean(run["job_seconds"] for run in quick["runs"])
        measured = mean(run["job_seconds"] for run in real)
        result = f"{predicted:.1f} s for {measured:.1f} s: {predicted / measured - 1:+.1%}"
        if not all(map(is_trusted, real + quick["runs"])):
            result += "; untrusted"
        yield f"the profile {profile}, {case}", result, "15%"


def spark(testbed: Testbed) -> Rows:
    if skipped := lacks("SPARK_HOME"):
        yield from skipped
        return
    yield from comparison(testbed, "spark", "600 s")
    others = ["default at 10Mbit", "predictive at 10Mbit"]
    yield from likeness(testbed, "spark", "spark", others)


def hadoop(testbed: Testbed) -> Rows:
    yield from lacks("HADOOP_HOME") or comparison(testbed, "hadoop", "", *ONE_SEED)


def fig2_spark(testbed: Testbed) -> Rows:
    flags = [*PAPERS_ROUTINGS, *ONE_SEED]
    yield from lacks("SPARK_HOME") or comparison(testbed, "fig2-spark", "", *flags)


def fig2_hadoop(testbed: Testbed) -> Rows:
    """The paper's comparison, and then the same sort on the engine, with nothing fitted."""
    if skipped := lacks("HADOOP_HOME"):
        yield from skipped
        return
    yield from comparison(testbed, "fig2-hadoop", "12 × 900 s", *PAPERS_ROUTINGS)
    real = json.loads((testbed.results / "fig2-hadoop/summary.json").read_text())
    if share := ratio(real, "job_seconds", "predictive", "ecmp"):
        yield "fig2-hadoop, predictive against ecmp", f"{share - 1:+.1%}", "-5%"

    # TeraSort's input is a file of 72 MB on each host, which Hadoop does not split.
    size = ["--set=workload.sort.size=1008MB", "--set=workload.sort.block=72MB"]
    engine = compare(testbed, "fig2-engine", "fig2-paper", *size, *PAPERS_ROUTINGS, "--repeat=3")
    for of_engine, of_hadoop in zip(engine["means"], real["means"], strict=True):
        if of_engine["job_seconds"] and of_hadoop["job_seconds"]:
            predicted = of_engine["job_seconds"]["mean"]
            measured = of_hadoop["job_seconds"]["mean"]
            result = f"{predicted:.1f} s for {measured:.1f} s: {predicted / measured - 1:+.1%}"
            yield f"the profile hadoop3, {of_engine['routing']}", result, "15%"


def ordered_jobs(testbed: Testbed, name: str) -> Rows:
    start = time.monotonic()
    summary = compare(testbed, name, name, *ONE_SEED)
    each = (time.monotonic() - start) / len(summary["runs"])
    yield f"a run of {name}", f"{each:.0f} s", "900 s"
    for run in summary["runs"]:
        measured = f"mean {run['mean_job_seconds']:.1f} s; last end {run['job_seconds']:.1f} s"
        yield f"{name}, {run['routing']}", f"{measured}; {run['fidelity']['verdict']}", ""
    for routing, target in [("coflow", "1.5"), ("aalo", "")]:
        if gain := ratio(summary, "mean_job_seconds", "ecmp", routing):
            yield f"{name}, ecmp ÷ {routing}", f"{gain:.2f}", target
    if later := ratio(summary, "job_seconds", "coflow", "ecmp"):
        yield f"{name}, last end of coflow against ecmp", f"{later - 1:+.1%}", "+5%"


def hadoop_jobs(testbed: Testbed) -> Rows:
    yield from lacks("HADOOP_HOME") or ordered_jobs(testbed, "hadoop-jobs")


def spark_jobs(testbed: Testbed) -> Rows:
    yield from lacks("SPARK_HOME") or ordered_jobs(testbed, "spark-jobs")
