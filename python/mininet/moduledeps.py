"""Checks for programs that a script needs."""

import sys

from mininet.log import error
from mininet.util import which


def pathCheck(*programs: str, moduleName: str = "the script") -> None:
    """Ends the script if one of the programs is not installed."""
    for program in programs:
        if not which(program):
            error(f"{moduleName} needs the program {program}, which is not on the PATH\n")
            sys.exit(1)
