"""Stand-ins for the machine's commands, which come first on the PATH in a script's lab."""

from __future__ import annotations

import itertools
import os
import sys

from mininet import _lab, _netem, _programs, _tcp_settings, _vsctl


def mn(arguments: list[str]) -> None:
    """Its network is built in the script's own lab."""
    os.execv(sys.executable, [sys.executable, "-m", "mininet.mn", *arguments])


def sudo(arguments: list[str]) -> None:
    """A script is root in its lab already, and the real sudo would drop the lab's variables."""
    words = list(itertools.dropwhile(lambda word: word in ("-E", "-n", "-H", "--"), arguments))
    if not words or words[0].startswith("-"):
        _programs.become_real("sudo", arguments)
    os.execvp("env", ["env", *words])


STAND_INS = {
    "mn": mn,
    "ovs-vsctl": _vsctl.main,
    "sudo": sudo,
    "sysctl": _tcp_settings.sysctl,
    "tc": _netem.tc,
}


def main(name: str, arguments: list[str]) -> None:
    try:
        STAND_INS[name](arguments)
    except _lab.Unsupported as why:
        _lab.tell_user(f"{name}: {why}")
        sys.exit(f"{name}: {why}")
    except (_lab.LabError, OSError) as why:
        # The real command would have failed too, and scripts count on some such failures.
        sys.exit(f"{name}: {why}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
