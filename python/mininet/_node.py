"""What all nodes share: a shell, programs and interfaces."""

from __future__ import annotations

import atexit
import contextlib
import os
import shlex
import subprocess
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, ClassVar

from mininet import _lab, _tcp_settings
from mininet._interface import Intf, call_setter
from mininet._shell import EXIT_GRACE, Shell
from mininet.link import Link
from mininet.log import debug, info, warn

_lab.require_lab()

# Arguments that have done their work before a node is configured.
CONSTRUCTION_ARGUMENTS = {"cls", "isSwitch", "privateDirs"}

# What tc and ip say if the kernel lacks a module.
LACKS_OF_KERNEL = ("qdisc kind is unknown", "Unknown device type")


def words_of(arguments: tuple[Any, ...]) -> list[str]:
    """A command may be given as a list, or as separate arguments."""
    if len(arguments) == 1 and isinstance(arguments[0], (list, tuple)):
        arguments = tuple(arguments[0])
    return [str(word) for word in arguments]


class Node:
    """A network namespace with a shell. The shell starts when it is first needed."""

    portBase = 0
    inToNode: ClassVar[dict[int, Node]] = {}
    outToNode: ClassVar[dict[int, Node]] = {}
    # Each node that has been made and not terminated.
    _living: ClassVar[dict[Node, None]] = {}
    _hosts_named: ClassVar[Counter[str]] = Counter()

    def __init__(self, name: str, inNamespace: bool = True, **params: Any) -> None:
        self.name = str(name)
        self._lab_name = self.name
        self.inNamespace = inNamespace
        self.params = params
        self.privateDirs = params.get("privateDirs", [])
        self.intfs: dict[int, Intf] = {}
        self.ports: dict[Intf, int] = {}
        self.nameToIntf: dict[str, Intf] = {}
        self.lastCmd: str | None = None
        self._shell: Shell | None = None
        self._programs: weakref.WeakSet[subprocess.Popen[Any]] = weakref.WeakSet()
        self._join_lab()
        Node._living[self] = None
        self.mountPrivateDirs()

    def _join_lab(self) -> None:
        if not self.inNamespace:
            _lab.say_once(
                f"{self.name} has inNamespace=False; it is beside the switches, in the script's "
                "own namespace, and not in the machine's"
            )
        Node._hosts_named[self.name] += 1
        if (count := Node._hosts_named[self.name]) > 1 and self._has_namesake():
            _lab.say_once(f"several hosts are named {self.name}; that name finds only the last")
            self._lab_name = f"{self.name}.{count}"
        host = {
            "name": self._lab_name,
            "kind": "OfScript",
            "congestion": _tcp_settings.congestion(),
            # A host beside the switches has the script's own settings, which must stay.
            "sysctls": _tcp_settings.for_new_host() if self.inNamespace else [],
            "is_beside_switches": not self.inNamespace,
        }
        _lab.edit("AddHost", host)

    def _has_namesake(self) -> bool:
        return any(node.name == self.name for node in Node._living)

    def _leave_lab(self) -> None:
        _lab.edit("RemoveNode", self._lab_name)

    def _follow_controllers(self) -> None:
        """Is called on each node when a controller has started or stopped."""

    @property
    def _is_host(self) -> bool:
        """Whether the lab keeps the addresses of its interfaces."""
        return True

    @classmethod
    def setup(cls) -> None:
        """A lab needs no preparing."""

    checkSetup = setup

    def stop(self, deleteIntfs: bool = False) -> None:
        if deleteIntfs:
            self.deleteIntfs()
        self.terminate()

    def terminate(self) -> None:
        """Removes the node with its links, and ends its programs."""
        if self not in Node._living:
            return
        self._end_programs()
        for intf in self.intfList():
            if intf.link:
                intf.link._is_in_lab = False
        del Node._living[self]
        self._leave_lab()

    cleanup = terminate

    def _end_programs(self) -> None:
        for program in list(self._programs):
            program.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.wait(EXIT_GRACE)
        if self._shell:
            descriptor = self._shell.file.fileno()
            del Node.inToNode[descriptor], Node.outToNode[descriptor]
            self._shell.close()
            self._shell = None

    # The shell

    def _way_in(self) -> list[str]:
        """The words that turn a command into one on this node."""
        _lab.flush()
        if self not in Node._living:
            raise _lab.LabError(f"{self.name} has been stopped, and can run nothing")
        if not self._is_host:
            return []
        mounts = ["--mounts-of", str(self._shell.process.pid)] if self._shell else []
        return _lab.testbed("internal enter", *mounts, self._lab_name, "--")

    def _running_shell(self) -> Shell:
        if self._shell and self._shell.has_ended:
            raise _lab.LabError(f"the shell of {self.name} has ended")
        if not self._shell:
            self._shell = Shell(self.name, self._way_in())
            descriptor = self._shell.file.fileno()
            Node.inToNode[descriptor] = Node.outToNode[descriptor] = self
        return self._shell

    def startShell(self) -> None:
        self._running_shell()

    @classmethod
    def fdToNode(cls, fd: int) -> Node | None:
        return cls.outToNode.get(fd)

    @property
    def shell(self) -> subprocess.Popen[bytes] | None:
        return self._running_shell().process if self in Node._living else None

    @property
    def pid(self) -> int:
        return self._running_shell().process.pid

    @property
    def stdout(self) -> IO[str]:
        return self._running_shell().file

    stdin = stdout

    @property
    def master(self) -> int:
        """The descriptor of the shell's terminal. Only the shell keeps the other end open."""
        return self.stdout.fileno()

    slave = None

    @property
    def lastPid(self) -> int | None:
        return self._shell.last_pid if self._shell else None

    @property
    def waiting(self) -> bool:
        return bool(self._shell and self._shell.is_busy)

    @waiting.setter
    def waiting(self, is_waiting: bool) -> None:
        self._running_shell().is_busy = is_waiting

    def read(self, size: int = 1024) -> str:
        return self._running_shell().read(size)

    def readline(self) -> str | None:
        return self._running_shell().read_line()

    def write(self, data: str) -> None:
        self._running_shell().write(data)

    def waitReadable(self, timeoutms: float | None = None) -> bool:
        return self._running_shell().is_readable(timeoutms)

    def sendCmd(self, *args: Any, printPid: bool = False) -> None:
        """Starts a command, and returns at once."""
        _lab.flush()
        if self.waiting:
            raise AssertionError(f"{self.name} is still running {self.lastCmd!r}")
        self.lastCmd = " ".join(words_of(args))
        self._running_shell().send(self.lastCmd, printPid)

    def sendInt(self, intr: str = "\x03") -> None:
        self.write(intr)

    def monitor(self, timeoutms: float | None = None, findPid: bool = True) -> str:
        """The next piece of output, or nothing if none comes in time."""
        if not self.waitReadable(timeoutms):
            return ""
        return self._running_shell().next_output()

    def waitOutput(self, verbose: bool = False, findPid: bool = True) -> str:
        parts = []
        while self.waiting:
            parts.append(self._running_shell().next_output())
            (info if verbose else debug)(parts[-1])
        output = "".join(parts)
        # Few scripts look at what a command prints, and they would go on without the qdisc or device.
        if any(words in output for words in LACKS_OF_KERNEL):
            _lab.say_once(f"{self.name}: this kernel lacks a module for `{self.lastCmd}`")
        return output

    def cmd(self, *args: Any, verbose: bool = False, printPid: bool = False, **others: Any) -> str:
        """Runs a command in the node's shell, and returns what it printed."""
        for name in others:
            _lab.say_once(f"cmd has no argument {name}, and ignores it as Mininet does")
        if self not in Node._living:
            warn(f"testbed: {self.name} has been stopped, and ignores {args}\n")
            return ""
        (info if verbose else debug)(f"*** {self.name} : {args}\n")
        self.sendCmd(*args, printPid=printPid)
        return self.waitOutput(verbose)

    def cmdPrint(self, *args: Any) -> str:
        return self.cmd(*args, verbose=True)

    # Programs beside the shell

    def popen(self, *args: Any, **kwargs: Any) -> subprocess.Popen[Any]:
        """Like `subprocess.Popen`, on this node. Both outputs are pipes unless that is changed."""
        words = words_of(args)
        if kwargs.pop("shell", False):
            words = ["bash", "-c", " ".join(words)]
        elif len(args) == 1 and isinstance(args[0], str):
            words = args[0].split()
        if kwargs.get("env") is not None:
            kwargs["env"] = {**kwargs["env"], "TESTBED_STATE": os.environ["TESTBED_STATE"]}
        options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options["start_new_session"] = "preexec_fn" not in kwargs
        program = subprocess.Popen(self._way_in() + words, **{**options, **kwargs})
        self._programs.add(program)
        return program

    def pexec(self, *args: Any, **kwargs: Any) -> tuple[str, str, int]:
        """Runs a program to its end, and returns its output, its errors and its exit code."""
        program = self.popen(*args, **{"stdin": subprocess.PIPE, "errors": "replace", **kwargs})
        printed, errors = program.communicate()
        return printed, errors, program.returncode

    # Private folders

    def mountPrivateDirs(self) -> None:
        """Each is a path, which gets memory, or a pair of a path and the folder to show there."""
        if isinstance(self.privateDirs, str):
            raise TypeError("privateDirs is a list of folders")
        for entry in self.privateDirs:
            if isinstance(entry, str):
                folder, source = entry, ["-t", "tmpfs", "tmpfs"]
            else:
                folder, own = entry[0], entry[1] % vars(self)
                os.makedirs(own, exist_ok=True)
                source = ["--bind", own]
            if not os.path.isdir(folder):
                os.makedirs(folder)
                atexit.register(_remove_if_empty, folder)
            self._check_call("mount", "-n", *source, folder)

    def _check_call(self, *words: str) -> None:
        """Runs a command in the shell, and raises an error if it prints anything."""
        shell = self._running_shell()
        shell.send(shlex.join(words))
        if complaint := shell.finish().strip():
            raise _lab.LabError(f"{self.name}: {complaint}")

    # Interfaces

    def newPort(self) -> int:
        return max(self.ports.values(), default=self.portBase - 1) + 1

    def addIntf(self, intf: Intf, port: int | None = None, moveIntfFn: Any = None) -> None:
        port = self.newPort() if port is None else port
        self.intfs[port] = intf
        self.ports[intf] = port
        self.nameToIntf[intf.name] = intf

    def delIntf(self, intf: Intf) -> None:
        if intf in self.ports:
            del self.intfs[self.ports.pop(intf)]
            self.nameToIntf.pop(intf.name, None)

    def deleteIntfs(self, checkName: bool = True) -> None:
        with _lab.batch():
            for intf in self.intfList():
                if intf.link:
                    intf.link.delete()

    def defaultIntf(self) -> Intf | None:
        return self.intfs[min(self.intfs)] if self.intfs else None

    def intf(self, intf: Intf | str | None = None) -> Any:
        """The interface itself, that of this name, or else the first."""
        if isinstance(intf, str) and intf:
            return self.nameToIntf[intf]
        return intf or self.defaultIntf()

    def _existing_intf(self, intf: Intf | str | None) -> Intf:
        found: Intf | None = self.intf(intf)
        if found is None:
            raise _lab.LabError(f"{self.name} has no interface yet; add a link to it first")
        return found

    def intfList(self) -> list[Intf]:
        return [self.intfs[port] for port in sorted(self.intfs)]

    def intfNames(self) -> list[str]:
        return [intf.name for intf in self.intfList()]

    def _connections(self) -> Iterator[tuple[Intf, Intf]]:
        for intf in self.intfList():
            if link := intf.link:
                yield intf, link.intf2 if link.intf1 is intf else link.intf1

    def connectionsTo(self, node: Node) -> list[tuple[Intf, Intf]]:
        """Both interfaces of each link to `node`, this node's first."""
        return [(near, far) for near, far in self._connections() if far.node is node]

    def linkTo(self, node: Node, link: Any = Link) -> Any:
        return link(self, node)

    # Addresses and routes

    def IP(self, intf: Intf | str | None = None) -> str | None:
        return self._existing_intf(intf).IP()

    def MAC(self, intf: Intf | str | None = None) -> str | None:
        return self._existing_intf(intf).MAC()

    def intfIsUp(self, intf: Intf | str | None = None) -> bool:
        return self._existing_intf(intf).isUp()

    def setIP(self, ip: str, prefixLen: int = 8, intf: Intf | str | None = None) -> str:
        return self._existing_intf(intf).setIP(ip, prefixLen)

    def setMAC(self, mac: str, intf: Intf | str | None = None) -> str:
        return self._existing_intf(intf).setMAC(mac)

    def setARP(self, ip: str, mac: str) -> str:
        device = f"$(ip -o route get {ip} | sed 's/.* dev //; s/ .*//')"
        return self.cmd(f"ip neighbour replace {ip} lladdr {mac} dev {device}")

    def setHostRoute(self, ip: str, intf: Intf | str) -> str:
        return self.cmd(f"ip route add {ip} dev {intf}")

    def setDefaultRoute(self, intf: Intf | str | None = None) -> str:
        """Takes an interface, or words such as `via 10.0.0.1`."""
        way = intf if isinstance(intf, str) and " " in intf else f"dev {self.intf(intf)}"
        complaint = self.cmd(f"ip route replace default {way}")
        if complaint:
            warn(f"testbed: {self.name} has no default route {way}: {complaint.strip()}\n")
        return complaint

    setParam = call_setter

    def config(
        self,
        mac: str | None = None,
        ip: str | None = None,
        defaultRoute: Any = None,
        lo: str = "up",
        **params: Any,
    ) -> dict[str, Any]:
        """Subclasses extend this. It is called with the node's arguments once it has its links."""
        results: dict[str, Any] = {}
        self.setParam(results, "setMAC", mac=mac)
        self.setParam(results, "setIP", ip=ip)
        self.setParam(results, "setDefaultRoute", defaultRoute=defaultRoute)
        if lo != "up":
            self.cmd("ifconfig lo", lo)
        _lab.mention_unused(self, set(params) - CONSTRUCTION_ARGUMENTS)
        return results

    def configDefault(self, **moreParams: Any) -> None:
        self.params.update(moreParams)
        self.config(**self.params)

    def _addresses_in_words(self) -> str:
        return ",".join(f"{intf.name}:{intf.IP()}" for intf in self.intfList())

    def __repr__(self) -> str:
        pid = self.pid if self in Node._living else None
        return f"<{type(self).__name__} {self.name}: {self._addresses_in_words()} pid={pid}> "

    def __str__(self) -> str:
        return self.name


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


@atexit.register
def _end_all_programs() -> None:
    """The lab ends with the script. Programs such as tcpdump first get to finish their files."""
    for node in list(Node._living):
        node._end_programs()
