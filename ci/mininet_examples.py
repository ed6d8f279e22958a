"""Runs the examples of Debian's mininet package, unchanged, and judges them by what they print.

Usage: mininet_examples.py TESTBED [--quick | NAME...]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

FOLDER = "/usr/share/doc/mininet/examples"
NO_LOSS = r"Results: 0% dropped"
# Some examples write to /tmp, or make a folder in /var.
PRIVATE = "mount -t tmpfs tmpfs /var && mount --bind . /tmp && exec /tmp/testbed python $0"
# An example that hangs fails, and the others still run.
TIMEOUT = ["timeout", "--signal=KILL", "180"]


@dataclass
class Example:
    # Each of these must match what it prints.
    patterns: list[str]
    # What is typed at its prompt.
    typed: str = ""
    is_quick: bool = True
    exit_code: int = 0


EXAMPLES = {
    "baresshd": Example(["You may now ssh into h1 at 10.0.0.1"]),
    "bind": Example(
        [r"h1\r\n.*No such file"],
        "h1 hostname > /var/mn/name\nh1 cat /var/mn/name\nh2 cat /var/mn/name\n",
    ),
    "controllers": Example([rf"{NO_LOSS} \(12/12"], "pingall\n"),
    "controllers2": Example([rf"{NO_LOSS} \(12/12"]),
    "cpu": Example([r"(cfs\t\d0%\t\d\.\d\de\+\d\d\n){5}"], is_quick=False),
    "emptynet": Example([NO_LOSS], "pingall\n"),
    "intfoptions": Example(
        [r"Results: \['9\.\d+ Mbits/sec'", r"\['10M', '[45]\.\d+ Mbits", r"mdev 1[5-9]\.\d+/"],
        is_quick=False,
    ),
    "limit": Example(
        [r"Results: \['9\.\d+ Mbits/sec'", r"Results: \[((9|10)\.\d+(, |\])){10}"], is_quick=False
    ),
    "linearbandwidth": Example([r"(\d \t\t\d+\.\d+ Mbits/sec \n){4}"], is_quick=False),
    "linuxrouter": Example([r"172\.16\.0\.0 .* r0-eth2", rf"{NO_LOSS} \(12/12"], "pingall\n"),
    "mobility": Example([rf"({NO_LOSS}.*){{4}}", r"h1-eth0 is now connected to s3-eth\d\d"]),
    "multilink": Example([r"h1 h1-eth0:s1-eth1 h1-eth1:s1-eth3", NO_LOSS], "net\npingall\n"),
    "multiping": Example(
        [r"10.0.0.1 -> 10.0.0.2 1 packets transmitted, 1 received", r"10.0.0.200 .* 0 received"],
        is_quick=False,
    ),
    "multipoll": Example([r"h3: 64 bytes from 10.0.0.1"], is_quick=False),
    "multitest": Example([rf"{NO_LOSS} \(12/12", r"h4-eth0: flags.*inet 10.0.0.4"]),
    "natnet": Example([" 1 received"], "h1 ping -c 1 h0\n"),
    "numberedports": Example([r"(Validated\..*){5}", r"s1-eth9 :  9", NO_LOSS]),
    "popen": Example([r"<h5>: 5 packets transmitted, 5 received"], is_quick=False),
    "popenpoll": Example([r"<h3>: \d+ packets transmitted, \d+ received, 0%"], is_quick=False),
    "simpleperf": Example(
        [r"h4 h4-eth0:s1-eth4", r"Results: \['10M', '[78]\.\d+ Mbits/sec'"], is_quick=False
    ),
    "sshd": Example([r"h4 10.0.0.4", "SSH-2.0"], "sh bash -c 'head -1 </dev/tcp/10.0.0.4/22'\n"),
    "tree1024": Example([" 1 received"], "h1 ping -c 1 h1024\n", is_quick=False),
    "treeping64": Example([r"reference user: 0% packet loss", r"kernel: 0% packet loss"]),
    # These would leave their lab, and must say so.
    "nat": Example(["private stand-in", NO_LOSS], "pingall\n"),
    "hwintf": Example(["eth1 does not exist"], exit_code=1),
    "controlnet": Example(["does not support inNamespace=True"], exit_code=1),
}
# These need an SSH server or iptables.
NEED_MORE_PACKAGES = {"baresshd", "natnet", "sshd"}


def run(testbed: str, name: str, example: Example) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cp", testbed, f"{folder}/testbed"], check=True)
        done = subprocess.run(
            [*TIMEOUT, "unshare", "--net", "--mount", "sh", "-c", PRIVATE, f"{FOLDER}/{name}.py"],
            input=example.typed.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env={**os.environ, "TESTBED_STATE": "/tmp/state", "TESTBED_PYTHON": sys.executable},
        )
    return done.returncode, done.stdout.decode(errors="replace")


def main(testbed: str, *names: str) -> int:
    if names == ("--quick",):
        quick = {name for name, example in EXAMPLES.items() if example.is_quick}
        names = tuple(sorted(quick - NEED_MORE_PACKAGES))
    failures = 0
    for name in names or EXAMPLES:
        example = EXAMPLES[name]
        start = time.monotonic()
        code, printed = run(testbed, name, example)
        missing = [each for each in example.patterns if not re.search(each, printed, re.DOTALL)]
        has_passed = code == example.exit_code and not missing
        outcome = "passed" if has_passed else f"FAILED with code {code}, lacking {missing}"
        print(f"{name}: {outcome} ({time.monotonic() - start:.1f} s)", flush=True)
        if not has_passed:
            failures += 1
            print(printed[-3000:])
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
