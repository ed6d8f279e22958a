"""Scores switches with os-ken's OpenFlow 1.3 test tool.

The switch under test is a lab's `s1`. The tool's own switch is Open vSwitch, inside the lab's one host,
which has three links to `s1`. Most cases spend their time waiting, so several labs run at once.
"""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import Rows, Testbed, output_of

LAB = {"hosts": ["tester"], "switches": ["s1"], "links": [["tester", "s1"]] * 3}
TESTER = """
export OVS_RUNDIR=$PWD/ovs OVS_DBDIR=$PWD/ovs OVS_LOGDIR=$PWD/ovs OVS_SYSCONFDIR=$PWD/ovs
export OVS_CTL_TIMEOUT=30
mkdir ovs && ovsdb-tool create
ovsdb-server --remote=punix:db.sock --detach -vconsole:off
ovs-vswitchd --detach --pidfile -vconsole:off
ovs-vsctl set Open_vSwitch . other_config:flow-limit=$0
ovs-vsctl add-br t -- set Bridge t datapath_type=netdev fail_mode=secure \
    other_config:datapath-id=0000000000000002
for n in 0 1 2; do
    ovs-vsctl add-port t tester-eth$n -- set Interface tester-eth$n ofport_request=$((n + 1))
done
python3 -c "$1" "$(cat ovs/ovs-vswitchd.pid)"
ln -s ../relay ovs/relay
ovs-vsctl set-controller t unix:$PWD/ovs/relay
"""
# The tester's packet sockets hold less than one of the tool's batches, and have no setting for that.
ENLARGE = """
import ctypes, os, socket, sys
PIDFD_GETFD, SO_RCVBUFFORCE = 438, 33
process, folder = os.pidfd_open(int(sys.argv[1])), f"/proc/{sys.argv[1]}/fd"
for number in os.listdir(folder):
    try:
        borrowed = socket.socket(fileno=ctypes.CDLL(None).syscall(PIDFD_GETFD, process, int(number), 0))
    except (OSError, ValueError):
        continue
    if borrowed.family == socket.AF_PACKET:
        borrowed.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
"""
# The others take 30 s a case.
QUICK = ["action", "match"]
# The tool itself needs a whole core to send the fast ones. Beside other labs it sends about 5% too
# little of any, which the remarked half of a stream shows twice over.
ALONE = re.compile("100M|10000|REMARK.*PKTPS")
# The tool takes SCTP's CRC of the Python text that prints a packet, so no right switch passes these.
WRONG = re.compile("set_field.*SCTP")


def suite() -> Path:
    return next(Path(os.environ["TESTBED_OS_KEN"]).glob("lib/*/site-packages/os_ken/tests/switch"))


def run_cases(binary: Path, switch: str, cases: Sequence[tuple[str, object]]) -> list[str]:
    """Returns a line for each case that failed."""
    with Testbed(binary) as testbed, socket.create_server(("127.0.0.1", 0)) as spare:
        port, folder = spare.getsockname()[1], testbed.folder
        spare.close()
        (folder / "cases").mkdir()
        for number, (title, case) in enumerate(cases):
            # Of files with one title, the tool keeps only the last.
            (folder / "cases" / f"{number}.json").write_text(
                json.dumps([f"{title} {number}", case])
            )
        tool = [f"{os.environ['TESTBED_OS_KEN']}/bin/osken-manager", str(suite() / "tester.py")]
        tool += ["--ofp-listen-host", "127.0.0.1", "--ofp-tcp-listen-port", str(port)]
        tool += ["--test-switch-dir", str(folder / "cases")]
        relay = ["socat", f"UNIX-LISTEN:{folder}/relay,fork", f"TCP:127.0.0.1:{port},nodelay"]
        # The tool sleeps 10 ms between batches. epoll rounds that up, and it then sends 7% too little.
        precise = {**os.environ, "EVENTLET_HUB": "selects"}
        with open(folder / "log", "w") as log:
            processes = [
                subprocess.Popen(each, stdout=log, stderr=log, env=precise)
                for each in [tool, relay]
            ]
        try:
            target = ["--switch", switch, "--controller", f"tcp:127.0.0.1:{port}"]
            wait_for_listener(port)
            testbed.ask("up", testbed.write(LAB), *target)
            # The tester's cache lags behind its rules, which would lose single packets.
            cached = "1000" if "duration_time" in json.dumps(cases) else "0"
            output_of(testbed.start_on("tester", ["sh", "-ec", TESTER, cached, ENLARGE]))
            processes[0].wait(60 + 45 * len(cases))
        finally:
            for process in processes:
                process.kill()
                process.wait()
        # The tool ends by SIGTERM whatever happened, so only its log tells.
        text = (folder / "log").read_text()
    failures = re.findall(r"^    (\S.*?) +ERROR\n +(.*)", text, re.MULTILINE)
    if f"OK({len(cases) - len(failures)}) / ERROR({len(failures)})" not in text:
        raise RuntimeError(f"the tool did not finish:\n{text[-2000:]}")
    return [f"{case}: {why}" for case, why in failures]


def wait_for_listener(port: int) -> None:
    subprocess.run(
        ["socat", "-u", "/dev/null", f"TCP:127.0.0.1:{port},retry=600,interval=0.1"], check=True
    )


def load(kinds: Sequence[str]) -> list[tuple[str, object]]:
    """Each case with its file's title."""
    files = [file for kind in kinds for file in sorted((suite() / "of13" / kind).rglob("*.json"))]
    contents = [json.loads(file.read_text()) for file in files]
    return [(title, case) for title, *cases in contents for case in cases]


def score(binary: Path, switch: str, cases: Sequence[tuple[str, object]], labs: int) -> list[str]:
    with ThreadPoolExecutor(labs) as pool:
        parts = [cases[first::labs] for first in range(min(labs, len(cases)))]
        return sum(pool.map(lambda part: run_cases(binary, switch, part), parts), [])


def conformance(testbed: Testbed) -> Rows:
    timed = load(["group", "meter"])
    alone = [case for case in timed if ALONE.search(case[0])]
    rounds = [(load(QUICK), 6), ([case for case in timed if case not in alone], 4), (alone, 1)]
    total = sum(len(cases) for cases, _ in rounds)
    for switch in ["builtin", "ovs"]:
        failures = [
            line for cases, labs in rounds for line in score(testbed.binary, switch, cases, labs)
        ]
        ours = switch == "builtin"
        yield (
            f"os-ken's cases, {switch}",
            f"{total - len(failures)} of {total}",
            "975" if ours else "",
        )
        yield from (("failed", line, "") for line in failures if ours)


if __name__ == "__main__":
    subset = [case for case in load(QUICK) if not WRONG.search(case[0])][:: int(sys.argv[2])]
    failed = score(Path(sys.argv[1]), "builtin", subset, 6)
    print(*failed, f"{len(subset) - len(failed)} of {len(subset)} cases passed", sep="\n")
    sys.exit(bool(failed))
