"""Small helpers for scripts: commands, addresses, listings and classes with defaults."""

from __future__ import annotations

import functools
import importlib
import os
import re
import select
import shutil
import subprocess
import sys
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mininet import _lab
from mininet.log import error, output

Python3 = True
BaseString = str


def __getattr__(name: str) -> Any:
    """`pexpect` is that package, with a `spawn` that gives text. Few scripts have it installed."""
    if name != "pexpect":
        raise AttributeError(f"module {__name__} has no attribute {name}")
    pexpect = importlib.import_module("pexpect")
    spawn = functools.partial(pexpect.spawn, encoding="utf-8")
    return types.SimpleNamespace(**(vars(pexpect) | {"spawn": spawn}))


# Commands beside the switches


def decode(buf: bytes) -> str:
    return buf.decode(errors="replace")


def encode(buf: str) -> bytes:
    return buf.encode()


def run(cmd: str) -> int:
    _lab.flush()
    return subprocess.call(cmd.split())


def checkRun(cmd: str) -> int:
    _lab.flush()
    return subprocess.check_call(cmd.split())


def errRun(
    *cmd: Any, stderr: int = subprocess.PIPE, shell: bool = False, echo: bool = False
) -> tuple[str, str, int]:
    """Returns the output, the errors and the exit code."""
    _lab.flush()
    words = cmd[0] if len(cmd) == 1 else cmd
    words = words.split(" ") if isinstance(words, str) else [str(word) for word in words]
    command = " ".join(words) if shell else [word for word in words if word]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=stderr, shell=shell, errors="replace"
    )
    if echo:
        output(done.stdout + (done.stderr or ""))
    return done.stdout, done.stderr or "", done.returncode


def errFail(*cmd: Any, **kwargs: Any) -> tuple[str, str, int]:
    printed, errors, code = errRun(*cmd, **kwargs)
    if code:
        raise RuntimeError(f"{cmd} ended with code {code}: {errors}")
    return printed, errors, code


def quietRun(cmd: Any, **kwargs: Any) -> str:
    return errRun(cmd, stderr=subprocess.STDOUT, **kwargs)[0]


def which(cmd: str) -> str | None:
    return shutil.which(cmd)


def retry(
    retries: int, delaySecs: float, fn: Callable[..., Any], *args: Any, **kwargs: Any
) -> None:
    for _ in range(retries + 1):
        if fn(*args, **kwargs):
            return
        time.sleep(delaySecs)
    error(f"{fn.__name__} has failed {retries + 1} times\n")
    sys.exit(1)


def pmonitor(
    popens: dict[Any, Any], timeoutms: float = 500, readline: bool = True, readmax: int = 1024
) -> Iterator[tuple[Any, str]]:
    """Yields each key with a line of its program, or (None, '') after a silence.

    A program is taken out of `popens` once its output has ended.
    """
    poller = select.poll()
    keys = {program.stdout.fileno(): key for key, program in popens.items()}
    unfinished = dict.fromkeys(keys, b"")
    for descriptor in keys:
        poller.register(descriptor, select.POLLIN)
    while popens:
        ready = poller.poll(timeoutms)
        if not ready:
            yield None, ""
        for descriptor, _ in ready:
            data = os.read(descriptor, readmax)
            text = unfinished[descriptor] + data
            pieces = text.splitlines(keepends=True) if readline else [text]
            is_cut = readline and data and not text.endswith(b"\n")
            unfinished[descriptor] = pieces.pop() if is_cut else b""
            for piece in filter(None, pieces):
                yield keys[descriptor], decode(piece)
            if not data:
                poller.unregister(descriptor)
                popens.pop(keys[descriptor], None)


def waitListening(
    client: Any = None, server: Any = "127.0.0.1", port: int = 80, timeout: float | None = None
) -> bool:
    """Connects until that works."""
    address = server if isinstance(server, str) else server.IP()
    # Scripts wait for the empty result that an iperf server then prints. Version 2.1 prints it only
    # if it has got the four bytes of its header.
    probe = f"head -c 4 /dev/zero >/dev/tcp/{address}/{port}"
    attempt = ["timeout", "3", "bash", "-c", probe]
    start = time.monotonic()
    while True:
        _, errors, code = client.pexec(attempt) if client else errRun(attempt)
        if code == 0:
            return True
        is_late = timeout is not None and time.monotonic() - start > timeout
        if is_late or "unreachable" in errors or "No route" in errors:
            error(f"cannot connect to {server} on port {port}\n")
            return False
        time.sleep(0.05)


def ensureRoot() -> None:
    """Inside its lab, a script is root."""
    _lab.require_lab()


def fixLimits() -> None:
    """A lab needs no change to the machine's settings."""


def numCores() -> int:
    return os.cpu_count() or 1


# Listings


def dumpNodeConnections(nodes: Iterable[Any]) -> None:
    for node in nodes:
        far_ends = dict(node._connections())
        pairs = [f" {intf}:{far_ends.get(intf, ' ')}" for intf in node.intfList()]
        output(node.name + "".join(pairs) + "\n")


def dumpNetConnections(net: Any) -> None:
    dumpNodeConnections(net.controllers + net.switches + net.hosts)


def dumpPorts(switches: Iterable[Any]) -> None:
    for switch in switches:
        ports = "".join(f"{intf}:{switch.ports[intf]} " for intf in switch.intfList())
        output(f"{switch.name} {ports}\n")


# Addresses


def macColonHex(mac: int) -> str:
    return mac.to_bytes(6, "big").hex(":")


def ipStr(ip: int) -> str:
    return ".".join(map(str, ip.to_bytes(4, "big")))


def ipNum(w: int, x: int, y: int, z: int) -> int:
    return int.from_bytes(bytes([w, x, y, z]), "big")


def ipAdd(i: int, prefixLen: int = 8, ipBaseNum: int = 10 << 24) -> str:
    """The i-th address of a subnet."""
    size = 1 << (32 - prefixLen)
    if i >= size:
        raise ValueError(f"a /{prefixLen} has no address number {i}")
    return ipStr(ipBaseNum - ipBaseNum % size + i)


def ipParse(ip: str) -> int:
    """Zeros may be left out of the middle, as in 10.1."""
    *first, last = map(int, ip.split("."))
    octets = [*first, *[0] * (3 - len(first)), last]
    return ipNum(*octets)


def netParse(ipstr: str) -> tuple[int, int]:
    ip, _, length = ipstr.partition("/")
    return ipParse(ip), int(length or 24)


# Numbers and names


def checkInt(s: str) -> bool:
    return isinstance(makeNumeric(s), int)


def checkFloat(s: str) -> bool:
    return not isinstance(makeNumeric(s), str)


def makeNumeric(s: str) -> Any:
    for kind in (int, float):
        try:
            return kind(s)
        except ValueError:
            continue
    return s


def natural(text: object) -> list[Any]:
    """A key that sorts h2 before h10."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", str(text))]


def naturalSeq(t: Iterable[object]) -> list[Any]:
    return [natural(item) for item in t]


def irange(start: int, end: int) -> range:
    """Includes its end."""
    return range(start, end + 1)


# Classes with defaults


def custom(cls: Any, **params: Any) -> Any:
    """Like `cls`, but `params` override its arguments."""

    @functools.wraps(cls, updated=())
    def make(*args: Any, **kwargs: Any) -> Any:
        return cls(*args, **{**kwargs, **params})

    return make


def splitArgs(argstr: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Takes `tree,2,fanout=3` apart."""
    name, *parts = argstr.split(",")
    args = [makeNumeric(part) for part in parts if "=" not in part]
    pairs = [part.split("=", 1) for part in parts if "=" in part]
    return name, args, {key: makeNumeric(value) for key, value in pairs}


def _look_up(choices: dict[str, Any], name: str) -> Any:
    if name not in choices:
        raise ValueError(f"unknown name {name}; choose one of {', '.join(choices)}")
    return choices[name]


def customClass(classes: dict[str, Any], argStr: str) -> Any:
    name, args, kwargs = splitArgs(argStr)
    kind = _look_up(classes, name)
    return lambda *first, **more: kind(*first, *args, **{**kwargs, **more})


def buildTopo(topos: dict[str, Any], topoStr: str) -> Any:
    name, args, kwargs = splitArgs(topoStr)
    return _look_up(topos, name)(*args, **kwargs)
