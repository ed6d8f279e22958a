"""Runs Mininet's own tests, from the source of Debian's package, against our package.

Usage: mininet_tests.py TESTBED FOLDER [--quick]. The source is kept in FOLDER.
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

VERSION = "2.3.0"
QUICK_FILES = ["test_util", "test_switchdpidassignment", "test_ptyleak", "test_walkthrough"]
SLOW_FILES = ["test_nets", "test_hifi"]
LEFT_OUT = {
    "testRemoteController": "it downloads POX",
    "testWireshark": "it captures the default controller's TCP, and ours has none",
}
# The walkthrough's tests do this as they are loaded.
PING_OUTSIDE = re.compile(r"quietRun\( 'ping -c 1 github.com' \)")
# Runs the tests of a file, but for those that the further arguments name.
RUNNER = """
import runpy, sys, unittest
names = runpy.run_path(sys.argv[1])
suite = unittest.TestSuite()
for case in names.values():
    if isinstance(case, type) and issubclass(case, unittest.TestCase):
        for name in unittest.defaultTestLoader.getTestCaseNames(case):
            if name not in sys.argv[2:]:
                suite.addTest(case(name))
result = unittest.TextTestRunner(warnings="ignore").run(suite)
sys.exit(not result.wasSuccessful() or result.testsRun == len(result.skipped))
"""


def fetch_source(folder: Path) -> Path:
    source = folder / f"mininet-{VERSION}"
    if not source.exists():
        listing = ["apt-get", "download", "--print-uris", "mininet"]
        package = subprocess.check_output(listing, text=True).split("'")[1]
        address = f"{package.rpartition('/')[0]}/mininet_{VERSION}.orig.tar.gz"
        with urllib.request.urlopen(address) as file, tarfile.open(None, "r|gz", file) as archive:
            archive.extractall(folder)
    return source


def passes(testbed: str, file: Path) -> bool:
    file.write_text(PING_OUTSIDE.sub("''", file.read_text()))
    with tempfile.TemporaryDirectory() as folder:
        # The walkthrough starts `python`.
        Path(folder, "python").symlink_to(sys.executable)
        variables = {"PATH": f"{folder}:{os.environ['PATH']}", "TESTBED_PYTHON": sys.executable}
        command = [testbed, "python", "--name", file.stem, "-c", RUNNER, file, *LEFT_OUT]
        print(file.stem, flush=True)
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, timeout=600)
    return done.returncode == 0


def main(testbed: str, folder: str, *flags: str) -> int:
    tests = fetch_source(Path(folder).resolve()) / "mininet/test"
    names = QUICK_FILES if "--quick" in flags else QUICK_FILES + SLOW_FILES
    outcomes = [passes(os.path.abspath(testbed), tests / f"{name}.py") for name in names]
    for name, why in LEFT_OUT.items():
        print(f"SKIPPED: {name}, since {why}")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
