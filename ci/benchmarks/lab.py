"""Drives the testbed binary, and the outside tools that measure it."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

NOBODY = 65534
FLOWS = 12
GOODPUT = 1448 / 1514

# What was measured, the figure, and the target if there is one.
Rows = Iterator[tuple[str, str, str]]
# Starts a command on a host.
Starter = Callable[[str, Sequence[str]], "subprocess.Popen[bytes]"]


class Testbed:
    """A private registry of labs, emptied on leaving the `with` block."""

    def __init__(self, binary: Path, rootless: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.binary = Path(shutil.copy(binary, self.folder))
        self.results = binary.resolve().with_name("benchmarks")
        self.user = NOBODY if rootless else 0
        os.chown(self.folder, self.user, self.user)

    def __enter__(self) -> "Testbed":
        return self

    def __exit__(self, *_: object) -> None:
        self.ask("down", "--all")
        shutil.rmtree(self.folder)

    def start(self, *words: str) -> "subprocess.Popen[bytes]":
        return self.start_other(self.binary, *words)

    def start_other(
        self, program: Path, *words: str, stdin: int = subprocess.DEVNULL
    ) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [program, *words],
            cwd=self.folder,
            env={**os.environ, "TESTBED_STATE": str(self.folder / "state")},
            user=self.user,
            group=self.user,
            stdin=stdin,
            stdout=subprocess.PIPE,
        )

    def start_on(self, host: str, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        return self.start("exec", host, "--", *command)

    def ask(self, *words: str) -> Any:
        return json.loads(output_of(self.start("--json", *words)))

    def type_at_prompt(self, line: str) -> None:
        prompt = self.start_other(self.binary, "shell", stdin=subprocess.PIPE)
        prompt.communicate(f"{line}\n".encode())
        if prompt.returncode != 0:
            raise RuntimeError(f"{line} failed at the prompt")

    def timed(self, *words: str) -> float:
        start = time.monotonic()
        self.ask(*words)
        return time.monotonic() - start

    def write(self, lab: dict[str, Any]) -> str:
        (self.folder / "lab.yaml").write_text(json.dumps(lab))
        return "lab.yaml"

    def ping(self, source: str, target: str, flags: str) -> list[float]:
        """Round trips in milliseconds."""
        text = self.start_on(source, ["ping", "-n", *flags.split(), target]).communicate()[0]
        return [float(part.split()[0]) for part in text.split(b"time=")[1:]]

    def memory(self) -> float:
        """The supervisor's resident megabytes. An idle lab has no other process."""
        status = Path(f"/proc/{self.ask('status')['pid']}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def output_of(process: "subprocess.Popen[bytes]") -> bytes:
    output = process.communicate()[0]
    # Code 3 is an untrusted run, which its result says too.
    if process.returncode not in (0, 3):
        raise RuntimeError(f"{process.args!r} failed: {output!r}")
    return output


def settle() -> None:
    """The kernel frees namespaces in the background, which would slow the next measurement."""
    time.sleep(3)


def cores_busy(seconds: float) -> float:
    """The whole machine's load over the next `seconds`."""

    def idle() -> float:
        ticks = Path("/proc/stat").read_text().split()[4:6]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    before = idle()
    time.sleep(seconds)
    return (os.cpu_count() or 1) - (idle() - before) / seconds


def iperf3(
    start_on: Starter, pairs: Sequence[tuple[str, str, str]], *more_flags: str
) -> tuple[list[float], float]:
    """Runs each (client, server, address) at once. Returns their bit/s, and the cores in use."""
    servers = [start_on(server, ["iperf3", "-s", "-1", "-J"]) for _, server, _ in pairs]
    time.sleep(1)
    flags = ["-J", "-t", "8", "-O", "2", *more_flags]
    clients = [start_on(client, ["iperf3", "-c", ip, *flags]) for client, _, ip in pairs]
    time.sleep(3)
    cores = cores_busy(6)
    reports = [json.loads(output_of(client)) for client in clients]
    for server in servers:
        output_of(server)
    return [report["end"]["sum_received"]["bits_per_second"] for report in reports], cores


def chains(megabits: int, flows: int = FLOWS) -> dict[str, Any]:
    """Pairs of hosts, each three switches apart, whose paths share no link."""
    links = [[f"s{3 * flow + 2}", f"s{3 * flow + 5}"] for flow in range(flows - 1)]
    for flow in range(flows):
        switches = [f"s{3 * flow + hop}" for hop in (1, 2, 3)]
        path = [f"h{flow + 1}", *switches, f"h{flow + flows + 1}"]
        links += [list(ends) for ends in zip(path, path[1:], strict=False)]
    return {
        "defaults": {"link": {"rate": f"{megabits}Mbit"}},
        "hosts": f"h1..h{2 * flows}",
        "switches": f"s1..s{3 * flows}",
        "links": links,
    }


def chain_pairs(flows: int = FLOWS) -> list[tuple[str, str, str]]:
    return [(f"h{n}", f"h{n + flows}", f"10.0.0.{n + flows}") for n in range(1, flows + 1)]
