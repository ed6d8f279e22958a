"""Benchmarks of emulated time: a result should not depend on the speed, or on a busy machine."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any

from frameworks import lacks
from lab import Rows, Testbed, output_of

WAITS = Path(__file__).with_name("waits").resolve()
WAITS_IN_C = WAITS.parents[2] / "orchestrator/tests/labs/waits/waits.c"
COMPUTE = f"{sys.executable} -c 'import time\nwhile time.process_time() < 2: pass'"
SPARK_JOB = """
from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.getOrCreate()
text = functions.repeat(functions.md5(functions.rand().cast("string")), 31)
spark.range(40_000).select(text).repartition(4).write.format("noop").mode("overwrite").save()
"""


def run_at(testbed: Testbed, lab: dict[str, Any], speed: float, *flags: str) -> Any:
    return testbed.ask("run", testbed.write(lab), "--speed", str(speed), *flags)


def verdicts(runs: list[Any]) -> str:
    return ", ".join(run["fidelity"]["verdict"] for run in runs)


def changes(figures: list[float]) -> str:
    return "; ".join(f"{figure / figures[0] - 1:+.1%}" for figure in figures[1:])


def command_lab(host_count: int, **command: Any) -> dict[str, Any]:
    return {"topology": f"single,{host_count}", "workload": {"command": command}}


def slow_programs(testbed: Testbed) -> Rows:
    speeds = [1, 0.5, 0.1]
    for language, tool, setup, line in [
        ("C", "cc", f"cc {WAITS_IN_C} -o waits -pthread -lrt", "./waits"),
        ("Python", sys.executable, "true", f"{sys.executable} -B {WAITS}/waits.py"),
        ("Java", "javac", f"javac -d . {WAITS}/Waits.java", "java -XX:-UsePerfData Waits"),
        ("Node", "node", "true", f"node {WAITS}/waits.js"),
        ("Rust", "rustc", f"rustc {WAITS}/waits.rs", "./waits"),
    ]:
        what = f"waits in {language}, at speeds 0.5; 0.1"
        if not shutil.which(tool):
            yield what, f"skipped: there is no {tool}", ""
            continue
        lab = command_lab(2, hosts="h1", setup=setup, run=line)
        runs = [run_at(testbed, lab, speed) for speed in speeds]
        times = [run["job_seconds"] for run in runs]
        yield what, f"{changes(times)} of {times[0]:.2f} s; {verdicts(runs)}", "5%"

    lab = command_lab(2, hosts="h1", run="iperf3 -J -t 3 -c h2 >report.json")
    lab["defaults"] = {"link": {"rate": "100Mbit"}}
    lab["services"] = {"server": {"hosts": "h2", "run": "iperf3 -s", "ready": {"port": 5201}}}
    rates = []
    for speed in speeds:
        run_at(testbed, lab, speed)
        report = json.loads((testbed.folder / "report.json").read_text())
        rates.append(report["end"]["sum_received"]["bits_per_second"])
    yield "iperf3's own report", f"{changes(rates)} of {rates[0] / 1e6:.1f} Mbit/s", "5%"

    for what, defaults in [("with", {"host": {"cpu": "100%"}}), ("without", {})]:
        run = run_at(testbed, {**command_lab(8, run=COMPUTE), "defaults": defaults}, 0.2)
        measured = f"{run['job_seconds']:.2f} s, {verdicts([run])}"
        yield f"eight hosts {what} `cpu` compute for 2 s, at speed 0.2", measured, "8%, trusted"

    start = time.monotonic()
    run_at(testbed, command_lab(1, setup=COMPUTE, run="true", check="sleep 2"), 0.1)
    yield "4 s of untimed steps at speed 0.1", f"{time.monotonic() - start:.1f} s", "under 40 s"


def slow_cubic(testbed: Testbed) -> Rows:
    lossy = {"ends": ["s1", "h2"], "rate": "50Mbit", "delay": "40ms", "loss": ["0.1%", "0%"]}
    lab = testbed.write(
        {
            "hosts": ["h1", "h2"],
            "switches": ["s1"],
            "links": [{"ends": ["h1", "s1"], "rate": "200Mbit"}, lossy],
            "workload": {"traffic": {"pattern": "incast", "to": "h2", "for": "15s"}},
        }
    )
    rates = []
    for speed in [1, 0.2, 3]:
        # These hardly need the CPU, so they all run at once.
        started = [
            testbed.start("--json", "run", lab, f"--speed={speed}", f"--seed={seed}")
            for seed in range(1, 17)
        ]
        rates.append(mean(json.loads(output_of(run))["bits_per_second"] for run in started))
    measured = f"{changes(rates)} of {rates[0] / 1e6:.1f} Mbit/s"
    yield "CUBIC with loss and delay, at speeds 0.2; 3 (16 seeds)", measured, "10%"


def busy_machine(testbed: Testbed) -> Rows:
    quiet = testbed.ask("compare", "fig2")
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3)]
    try:
        start = time.monotonic()
        busy = testbed.ask("compare", "fig2")
        seconds = time.monotonic() - start
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
    runs = busy["runs"]
    counted = sum(cell["counted_runs"] for cell in busy["means"])
    discarded = sum(len(run["discarded"]) for run in runs)
    slowest = min(run["speed"] for run in runs)
    measured = f"{counted} of {len(runs)}; {discarded} discarded; speed {slowest}; {seconds:.0f} s"
    yield "`compare fig2` beside three busy loops: runs counted", measured, "all"
    for before, after in zip(quiet["means"], busy["means"], strict=True):
        if before["job_seconds"] and after["job_seconds"]:
            times = [cell["job_seconds"]["mean"] for cell in (before, after)]
            yield (
                f"its time under {after['routing']}",
                f"{changes(times)} of {times[0]:.2f} s",
                "5%",
            )


def at_two_speeds(testbed: Testbed, name: str, workload: dict[str, Any]) -> Rows:
    """Each host has a core of its own, and all links have 100 Mbit/s.

    The speeds take turns, since a framework's runs vary by a tenth, and so does a shared machine.
    """
    lab = {"extends": name, **workload}
    fast_links = ["--set=links.2.rate=100Mbit"]
    two_hosts = ["--set=hosts=[h1, h2]", "--set=links=[[h1..h2, leaf1]]", "--set=switches=[leaf1]"]
    for what, flags, speeds, target in [
        ("four hosts", fast_links, [0.4, 0.2], "5%, trusted"),
        ("two hosts", two_hosts, [1, 0.5], "10%"),
    ]:
        runs = [run_at(testbed, lab, speed, *flags) for speed in speeds * 3]
        times = [mean(run["job_seconds"] for run in runs if run["speed"] == it) for it in speeds]
        measured = f"{times[0]:.1f} s; {times[1]:.1f} s; {changes(times)}; {verdicts(runs)}"
        yield f"{name} on {what}, at speeds {speeds[0]}; {speeds[1]}", measured, target


def slow_spark(testbed: Testbed) -> Rows:
    (testbed.folder / "job.py").write_text(SPARK_JOB)
    workload = {"workload": {"command": {"run": "spark-submit job.py"}}}
    yield from lacks("SPARK_HOME") or at_two_speeds(testbed, "spark", workload)


def slow_hadoop(testbed: Testbed) -> Rows:
    yield from lacks("HADOOP_HOME") or at_two_speeds(testbed, "hadoop", {})
