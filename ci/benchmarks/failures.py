"""Benchmarks of crashes, stragglers and partitions."""

import json
import random
import subprocess
from statistics import mean
from typing import Any

from experiments import compare, is_trusted
from lab import Rows, Testbed

ROUTINGS = ["ecmp", "predictive", "coflow"]
CRASHES = 100
HOSTS = 8
LONGEST_RUN_SECONDS = 60
SEEDS = ["--seed", "11", "--repeat", "3"]


def run_within_limit(testbed: Testbed, *words: str) -> Any:
    """The result of a run, or `None` if that fails, hangs or is not sorted."""
    process = testbed.start("--json", "run", *words)
    try:
        output, _ = process.communicate(timeout=LONGEST_RUN_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return None
    result = json.loads(output)
    return result if result.get("sorted") else None


def crashes(testbed: Testbed) -> Rows:
    lab: dict[str, Any] = {
        "topology": "leafspine,4,2,2",
        "defaults": {"link": {"rate": "100Mbit"}},
        "workload": {
            "sort": {"size": "32MB", "block": "2MB", "reducers": HOSTS, "replication": 2},
            "engine": {"input_copies": 2},
        },
    }
    undisturbed = testbed.ask("run", testbed.write(lab), "--routing", "coflow")
    rng = random.Random(11)
    runs = []
    for number in range(CRASHES):
        moment = rng.uniform(0, undisturbed["job_seconds"])
        host = f"h{rng.randint(1, HOSTS)}"
        events = [{"at": f"{moment:.3f}s", "host": host, "state": "down"}]
        routing = ROUTINGS[number % len(ROUTINGS)]
        file = testbed.write({**lab, "events": events})
        runs.append(run_within_limit(testbed, file, "--routing", routing))
    right = [run for run in runs if run and run["checksum"] == undisturbed["checksum"]]
    times = [run["job_seconds"] for run in right]
    measured = (
        f"{len(right)} sorted with the undisturbed checksum, in {min(times):.1f} to "
        f"{max(times):.1f} s against {undisturbed['job_seconds']:.1f} s; "
        f"{sum(map(is_trusted, right))} trusted"
    )
    yield f"{CRASHES} runs with a crash at a seeded moment", measured, "all"


def straggler(testbed: Testbed) -> Rows:
    lab = {
        "topology": "leafspine,4,2,2",
        "defaults": {
            "link": {"rate": "100Mbit"},
            "host": {"disk": {"read": "100MB/s", "write": "100MB/s"}},
        },
        "hosts": {"h4": {"disk": {"read": "1MB/s", "write": "1MB/s"}}},
        "workload": {
            "sort": {"size": "32MB", "block": "2MB", "reducers": HOSTS, "replication": 2},
            "engine": {"input_copies": 2},
        },
        "sweep": {"workload.engine.speculation": [False, True]},
    }
    summary = compare(testbed, "straggler", testbed.write(lab), "--routing", "ecmp", *SEEDS)
    runs = [run for run in summary["runs"] if is_trusted(run)]
    plain, quick = (mean(it["job_seconds"] for it in runs if it["point"] == n) for n in (1, 2))
    measured = f"{plain:.1f} s; {quick:.1f} s: {quick / plain:.2f}; {len(runs)} trusted runs"
    yield "A disk 100 times slower: without speculation; with it", measured, "at most 0.5"


def etcd(testbed: Testbed) -> Rows:
    for cell in compare(testbed, "etcd", "etcd", *SEEDS)["means"]:
        figures = {name: metric["mean"] for name, metric in cell["metrics"].items()}
        measured = (
            f"longest gap {figures['longest_gap']:.2f} s; {figures['elections']:.1f} elections; "
            f"{figures['final_rate']:.0f} writes in the last second"
        )
        yield f"etcd, {cell['values']['scenario']}", measured, "a gap, and recovery"


def hadoop_crash(testbed: Testbed) -> Rows:
    """Both notice a lost host after 10 s. Hadoop's own default is ten minutes."""
    for scenario, change in (("with the crash", []), ("without it", ["--set", "events="])):
        chosen = [*change, "--routing", "ecmp"]
        real = testbed.ask("run", "hadoop-crash", *chosen)
        sort = {"size": "64MB", "block": "16MB", "reducers": 4, "replication": 2}
        engine = {"input_copies": 2, "map_slots": 1, "reduce_slots": 1}
        workload = {"command": None, "sort": sort, "profile": "hadoop3", "engine": engine}
        lab = {"extends": "hadoop-crash", "services": None, "agents": None, "workload": workload}
        own = testbed.ask("run", testbed.write(lab), *chosen, "--speed", "1")
        measured = "; ".join(
            f"{run['job_seconds']:.1f} s, {run['fidelity']['verdict']}, {run['fault'] or 'checked'}"
            for run in (real, own)
        )
        yield f"TeraSort, {scenario}: real Hadoop; the engine", measured, "the check passes"
