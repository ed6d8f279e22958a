"""Times each feature through each interface that has it, on a small input and a large one."""

import contextlib
import json
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lab import Rows, Testbed, output_of, settle

# Trees of two levels, with 9 and 225 hosts.
FANOUTS = (3, 15)
STEPS = {
    "pingall": "pingall",
    "status": "status",
    "link": "link h1 s2 set --rate 10Mbit",
    "host": "host h2 down",
    "partition": "partition h1 h3,h4",
    "switch": "switch s3 stop",
    "add": "add host extra s2",
}
Seconds = dict[str, float]


def time_of(work: Callable[..., object], *arguments: Any) -> float:
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def by_command_line(testbed: Testbed, fanout: int) -> Seconds:
    seconds = {"up": testbed.timed("up", f"tree,2,{fanout}")}
    seconds["exec"] = time_of(lambda: output_of(testbed.start_on("h1", ["true"])))
    for name, command in STEPS.items():
        seconds[name] = testbed.timed(*command.split())
    return seconds | {"down": testbed.timed("down")}


def by_prompt(testbed: Testbed, fanout: int) -> Seconds:
    """Each figure includes opening the prompt."""
    testbed.ask("up", f"tree,2,{fanout}")
    seconds = {}
    for name, line in {"exec": "h1 true", **STEPS}.items():
        seconds[name] = time_of(testbed.type_at_prompt, line)
    testbed.ask("down")
    return seconds


def by_python(testbed: Testbed, fanout: int) -> Any:
    script = Path(__file__).with_name("steps_script.py").resolve()
    return json.loads(output_of(testbed.start("python", "-B", str(script), str(fanout))))


def by_rust(testbed: Testbed, fanout: int) -> Any:
    example = testbed.results.with_name("examples") / "timed_steps"
    steps = [f"{name}={command}" for name, command in STEPS.items()]
    process = testbed.start_other(example, str(testbed.binary), f"tree,2,{fanout}", *steps)
    return json.loads(output_of(process))


@contextlib.contextmanager
def watching(testbed: Testbed, *words: str) -> Iterator[Callable[..., Any]]:
    """Gives a function that asks the server what the page would."""
    process = testbed.start("watch", *words)
    assert process.stdout
    url = process.stdout.readline().split()[-1].decode()
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path: str, order: Any = None) -> Any:
        body = json.dumps(order).encode() if order else None
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}data/{path}", body, headers)
        return json.load(without_proxy.open(request))

    try:
        yield ask
    finally:
        process.kill()
        process.wait()


def by_page(testbed: Testbed, fanout: int) -> Seconds:
    testbed.ask("up", f"tree,2,{fanout}")
    start = time.monotonic()
    with watching(testbed) as ask:
        while not ask("news?lab=0&seen=0")["frames"]:
            time.sleep(0.01)
        seconds = {"status": time.monotonic() - start}
        seconds["link"] = time_of(ask, "links/0", {"rate": "10Mbit"})
    testbed.ask("down")
    return seconds


def interfaces(testbed: Testbed) -> Rows:
    ways = [by_command_line, by_prompt, by_python, by_rust, by_page]
    measured: dict[str, list[Seconds]] = {}
    for way in ways:
        for fanout in FANOUTS:
            measured.setdefault(way.__name__, []).append(way(testbed, fanout))
            settle()
    for step in ["up", "exec", *STEPS, "down"]:
        cells = []
        for way_name, (small, large) in measured.items():
            if step in small:
                cells.append(f"{way_name} {small[step] * 1e3:.0f}; {large[step] * 1e3:.0f}")
        yield f"{step} on 9; 225 hosts, in ms", ", ".join(cells), ""


def around_runs(testbed: Testbed) -> Rows:
    """What an experiment costs besides the time that its runs measure."""
    for count in (100, 10_000):
        flows = {"sizes": "web-search", "size_scale": "0.2%", "load": "10%", "count": count}
        lab = {"topology": "single,6", "defaults": {"link": {"rate": "100Mbit"}}}
        file = testbed.write({**lab, "workload": {"flows": flows}})
        out = str(testbed.folder / f"flows-{count}")
        start = time.monotonic()
        run = testbed.ask("run", file, "--out", out)
        beyond = time.monotonic() - start - run["job_seconds"] / run["speed"]
        report = testbed.timed("report", out)
        start = time.monotonic()
        with watching(testbed, out) as ask:
            ask("runs/0")
        replay = time.monotonic() - start
        measured = f"{beyond:.2f} s; {report:.2f} s; {replay:.2f} s"
        yield f"{count} flows: `run` beyond the flows; `report`; loading the replay", measured, ""
    for lab_name in ("lab3-shuffle", "leafspine-jobs"):
        yield f"`model {lab_name}`", f"{testbed.timed('model', lab_name):.2f} s", ""
    for hosts in (4, 200):
        words = ["mn", "--topo", f"single,{hosts}", "--test", "pingpair", "-v", "warning"]
        seconds = time_of(output_of, testbed.start(*words))
        yield f"`mn --test pingpair` on {hosts} hosts", f"{seconds:.2f} s", ""
