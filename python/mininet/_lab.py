"""The way to the lab's supervisor. The requests are those of `runtime/src/protocol/requests.rs`."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import os
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from mininet.log import debug, lg, warn


class LabError(Exception):
    """The lab has refused a request, or could not carry it out."""


class Unsupported(NotImplementedError):
    """Something that Mininet has, and testbed does not."""

    def __init__(self, what: str, why: str) -> None:
        super().__init__(f"testbed does not support {what}: {why}")


# What to add for an argument that only another class heeds.
NEEDED_CLASSES = {
    "cpu": "; it needs host=CPULimitedHost",
    **dict.fromkeys(["bw", "delay", "jitter", "loss", "max_queue_size"], "; it needs link=TCLink"),
}

# Python's audit events for starting a program or opening a socket, and for reading a file.
OUTWARD_EVENTS = {
    "subprocess.Popen",
    "socket.__new__",
    *(f"os.{name}" for name in ["system", "exec", "fork", "forkpty", "spawn", "posix_spawn"]),
}
FILE_EVENTS = {"open", "os.listdir", "os.scandir"}

# Scripts use nodes from several threads. Hold this from choosing a number until it is taken.
lock = threading.RLock()
_pending: list[dict[str, Any]] = []
_follow_ups: dict[Callable[[list[Any]], None], list[Any]] = {}
_open_batches = 0
_said: set[str] = set()


def require_lab() -> None:
    """Starts the script again under `testbed python`, if it was started without."""
    if "TESTBED_SOCKET" in os.environ:
        os.environ.setdefault("TESTBED_SCRIPT", str(os.getpid()))
        return
    program = shutil.which("testbed")
    script = sys.argv[0]
    if program is None or not os.path.isfile(script):
        raise ImportError("this mininet package needs a lab; run `testbed python SCRIPT`")
    os.environ["TESTBED_PYTHON"] = sys.executable
    sys.stdout.flush()
    os.execv(program, [program, "python", *sys.argv])


def has_real_ovs() -> bool:
    return "TESTBED_SWITCH" in os.environ


def say_once(text: str) -> None:
    """Tells the user of a difference from Mininet."""
    if text not in _said:
        _said.add(text)
        warn(f"testbed: {text}\n")
        tell_user(f"testbed: {text}")


def _exchange(kind: str, body: Any) -> Any:
    if lg.isEnabledFor(logging.DEBUG):
        debug(f"*** asking the lab: {kind} {json.dumps(body, indent=1)}\n")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["TESTBED_SOCKET"])
        connection.sendall(json.dumps({kind: body}).encode() + b"\n")
        with connection.makefile("rb") as answers:
            line = answers.readline()
    if not line:
        raise LabError("the lab has gone down")
    [(outcome, value)] = json.loads(line).items()
    if outcome != "Done":
        raise LabError(value)
    return value


def ask(kind: str, body: Any = None) -> Any:
    flush()
    return _exchange(kind, body)


def edit(kind: str, body: Any) -> None:
    """Makes one of the edits of `labfile/src/edit/request.rs`."""
    with lock:
        _pending.append({kind: body})
        if not _open_batches:
            flush()


def flush() -> None:
    """Makes the edits that a batch has held back. Whatever looks at the lab calls this first."""
    with lock:
        if _pending:
            edits = _pending.copy()
            _pending.clear()
            try:
                _exchange("Rewire", {"edits": edits})
            except LabError:
                _follow_ups.clear()
                raise
        batches = _follow_ups.copy()
        _follow_ups.clear()
        for action, items in batches.items():
            action(items)


def after_edits(action: Callable[[list[Any]], None], item: Any) -> None:
    """Calls `action` once with all its items, when the edits so far have been made."""
    with lock:
        _follow_ups.setdefault(action, []).append(item)
        if not _open_batches:
            flush()


def end_of(device: str) -> dict[str, Any]:
    """The end of a link that is this device of the caller's namespace, whatever its name now is."""
    indices = {name: index for index, name in socket.if_nameindex()}
    for end in ask("ListEnds"):
        if end["device"] == indices.get(device):
            return {"node": end["node"], "port": end["port"]}
    raise LabError(f"{device} is no link of the lab")


def tell_user(text: str) -> None:
    """Scripts seldom look at what a command has printed, so this goes to the script's own errors."""
    with contextlib.suppress(OSError, KeyError):
        script_errors = f"/proc/{os.environ['TESTBED_SCRIPT']}/fd/2"
        if not os.path.samestat(os.stat(script_errors), os.fstat(2)):
            with open(script_errors, "a") as errors:
                print(text, file=errors)


@contextlib.contextmanager
def batch(may_wait: bool = False) -> Iterator[None]:
    """Gathers edits, since a thousand at once take little longer than one.

    With `may_wait`, they are held back beyond the batch, until anything could notice.
    """
    global _open_batches
    with lock:
        _open_batches += 1
    try:
        yield
    finally:
        with lock:
            _open_batches -= 1
            if may_wait:
                _watch_for_looks()
            elif not _open_batches:
                flush()


@functools.cache
def _watch_for_looks() -> None:
    """Has the edits made before the script looks at the network behind this package's back."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if not _pending or _open_batches:
            return
        if event in OUTWARD_EVENTS or (
            event in FILE_EVENTS and str(arguments[0]).startswith(("/proc", "/sys"))
        ):
            flush()

    sys.addaudithook(on_event)


def testbed(command: str, *arguments: str) -> list[str]:
    """The words of a testbed command for this lab."""
    return [os.environ["TESTBED"], *command.split(), "--lab", os.environ["TESTBED_LAB"], *arguments]


def mention_unused(owner: object, names: set[str]) -> None:
    """Names the arguments that nothing has used. A script's own class may have a use for any."""
    kind = type(owner)
    if kind.__module__.startswith("mininet."):
        for name in sorted(names):
            advice = NEEDED_CLASSES.get(name, "")
            say_once(f"{kind.__name__} ignores the argument {name}, as in Mininet{advice}")
