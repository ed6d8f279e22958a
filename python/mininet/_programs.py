"""The machine's own programs, for which the lab has stand-ins on the PATH."""

from __future__ import annotations

import os
import shutil
import subprocess
from typing import NoReturn

from mininet import _lab


def find_real(name: str) -> str:
    stand_ins = os.path.join(os.environ["TESTBED_FILES"], "bin")
    folders = [folder for folder in os.get_exec_path() if folder != stand_ins]
    program = shutil.which(name, path=os.pathsep.join([*folders, "/usr/sbin", "/sbin"]))
    if not program:
        raise _lab.LabError(f"{name} is not installed")
    return program


def become_real(name: str, arguments: list[str]) -> NoReturn:
    program = find_real(name)
    os.execv(program, [program, *arguments])


def ask_real(name: str, *arguments: str) -> str:
    """What the program prints. If it fails, its complaint is raised."""
    done = subprocess.run([find_real(name), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise _lab.LabError(done.stderr.strip())
    return done.stdout
