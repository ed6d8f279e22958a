"""The prompt of a script's network."""

from __future__ import annotations

import contextlib
import importlib
import os
import select
import subprocess
import sys
import termios
import time
import traceback
import tty
from cmd import Cmd
from collections.abc import Iterator
from typing import Any

from mininet import _lab
from mininet.log import error, info, output
from mininet.term import makeTerms, runX11
from mininet.util import dumpNodeConnections, dumpPorts

HINT = """
A line that starts with a node's name runs on that node, and further names in it stand for the
nodes' addresses: h1 ping -c 3 h2
"""


class CLI(Cmd):
    """Making one runs it. A subclass adds commands as methods named `do_...`."""

    prompt = "mininet> "

    def __init__(
        self, mininet: Any, stdin: Any = None, script: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(stdin=stdin or sys.stdin, **kwargs)
        self.mn = mininet
        self.locals: dict[str, Any] = {"net": mininet}
        self.use_rawinput = self.stdin is sys.stdin
        _lab.flush()
        info("*** Starting CLI:\n")
        if script:
            self.do_source(script)
        else:
            self.run()

    def run(self) -> None:
        if self.isatty():
            # Importing this gives the prompt its line editing.
            with contextlib.suppress(ImportError):
                importlib.import_module("readline")
        while True:
            try:
                self.cmdloop()
                return
            except KeyboardInterrupt:
                output("\nInterrupt\n")

    def isatty(self) -> bool:
        return bool(self.stdin.isatty())

    def getLocals(self) -> dict[str, Any]:
        self.locals.update(self.mn.items())
        return self.locals

    def precmd(self, line: str) -> str:
        return "" if line.lstrip().startswith("#") else line

    def emptyline(self) -> bool:
        return False

    def onecmd(self, line: str) -> bool:
        """A command that fails must not take the network along."""
        try:
            return super().onecmd(line)
        except (_lab.LabError, _lab.Unsupported, OSError, ValueError) as why:
            error(f"{why}\n")
            return False

    def _nodes(self, names: list[str]) -> list[Any]:
        for name in names:
            if name not in self.mn:
                raise ValueError(f"the network has no node {name}")
        return [self.mn[name] for name in names]

    # Commands on nodes

    def default(self, line: str) -> None:
        name, _, command = line.strip().partition(" ")
        if name not in self.mn:
            error(f"*** Unknown command: {line}\n")
        elif not command:
            error(f"say what {name} should run, as in `{name} ip address`\n")
        else:
            node = self.mn[name]
            node.sendCmd(" ".join(map(self._address_or_word, command.split(" "))))
            self.waitForNode(node)

    def _address_or_word(self, word: str) -> str:
        if word in self.mn and self.mn[word] in self.mn.hosts and self.mn[word].intfs:
            return self.mn[word].intf().updateIP() or word
        return word

    def waitForNode(self, node: Any) -> None:
        """Shows the command's output. At a terminal, the command gets the keys."""
        poller = select.poll()
        poller.register(node.stdout, select.POLLIN)
        if self.isatty():
            poller.register(self.stdin, select.POLLIN)
        with self._single_keys():
            while node.waiting:
                try:
                    for descriptor, _ in poller.poll():
                        if descriptor == node.stdout.fileno():
                            output(node.monitor())
                        else:
                            node.write(os.read(descriptor, 1024).decode(errors="replace"))
                except KeyboardInterrupt:
                    node.sendInt()

    @contextlib.contextmanager
    def _single_keys(self) -> Iterator[None]:
        if not self.isatty():
            yield
            return
        terminal = self.stdin.fileno()
        before = termios.tcgetattr(terminal)
        tty.setcbreak(terminal, termios.TCSANOW)
        # The node's own terminal shows nothing of what is typed.
        settings = termios.tcgetattr(terminal)
        settings[3] |= before[3] & termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, settings)
        try:
            yield
        finally:
            termios.tcsetattr(terminal, termios.TCSANOW, before)

    def do_noecho(self, line: str) -> None:
        """noecho NODE COMMAND: runs a command that takes over the screen."""
        name, _, command = line.partition(" ")
        [node] = self._nodes([name])
        streams = {"stdout": None, "stderr": None, "start_new_session": False}
        node.popen(command, shell=True, **streams).wait()

    def do_xterm(self, line: str, term: str = "xterm") -> None:
        """xterm NODE...: opens a window on each node."""
        self.mn.terms += makeTerms(self._nodes(line.split()), term=term)

    def do_x(self, line: str) -> None:
        """x NODE COMMAND: starts a program that has a window."""
        name, _, command = line.partition(" ")
        [node] = self._nodes([name])
        self.mn.terms += runX11(node, command or "xterm")

    # Listings

    def do_help(self, arg: str) -> None:
        """help [COMMAND]: lists the commands, or explains one."""
        super().do_help(arg)
        if not arg:
            output(HINT)

    def do_nodes(self, line: str) -> None:
        """Lists the nodes."""
        output(f"available nodes are: \n{' '.join(sorted(self.mn))}\n")

    def do_net(self, line: str) -> None:
        """Lists each node's interfaces, and where they lead."""
        dumpNodeConnections(self.mn.values())

    def do_ports(self, line: str) -> None:
        """Lists each switch's interfaces, and their port numbers."""
        dumpPorts(self.mn.switches)

    def do_intfs(self, line: str) -> None:
        """Lists each node's interfaces."""
        for node in self.mn.values():
            output(f"{node}: {','.join(node.intfNames())}\n")

    def do_dump(self, line: str) -> None:
        """Lists each node's class, addresses and process."""
        for node in self.mn.values():
            output(f"{node!r}\n")

    def do_links(self, line: str) -> None:
        """Lists the links."""
        for link in self.mn.links:
            output(f"{link} {link.status()} \n")

    # Tests

    def do_pingall(self, line: str) -> None:
        """pingall [SECONDS]: pings between all hosts."""
        self.mn.pingAll(line or None)

    def do_pingpair(self, line: str) -> None:
        """Pings between the first two hosts."""
        self.mn.pingPair()

    def do_pingallfull(self, line: str) -> None:
        """Like pingall, with the time of each ping."""
        self.mn.pingAllFull()

    def do_pingpairfull(self, line: str) -> None:
        """Like pingpair, with the time of each ping."""
        self.mn.pingPairFull()

    def do_iperf(self, line: str) -> None:
        """iperf [CLIENT SERVER]: measures TCP's throughput."""
        self.mn.iperf(self._pair(line.split()))

    def do_iperfudp(self, line: str) -> None:
        """iperfudp [RATE [CLIENT SERVER]]: sends UDP at a rate such as 10M."""
        rate, *names = line.split() or ["10M"]
        self.mn.iperf(self._pair(names), l4Type="UDP", udpBw=rate)

    def _pair(self, names: list[str]) -> list[Any]:
        if len(names) not in (0, 2):
            raise ValueError("name two hosts, or none")
        return self._nodes(names)

    # Changes

    def do_link(self, line: str) -> None:
        """link NODE NODE up|down: fails or repairs the links between two nodes."""
        if len(line.split()) != 3:
            raise ValueError("write link NODE NODE up|down")
        self.mn.configLinkStatus(*line.split())

    def do_switch(self, line: str) -> None:
        """switch SWITCH start|stop: stops a switch, or starts it again."""
        name, _, verb = line.partition(" ")
        [switch] = self._nodes([name])
        if switch not in self.mn.switches or verb not in ("start", "stop"):
            raise ValueError("write switch SWITCH start|stop")
        if verb == "start":
            switch.start(self.mn.controllers)
        else:
            switch.stop(deleteIntfs=False)

    def do_dpctl(self, line: str) -> None:
        """dpctl COMMAND: runs a command of ovs-ofctl on each switch."""
        for switch in self.mn.switches:
            output(f"*** {switch} {'-' * 72}\n{switch.dpctl(line or 'show')}")

    def do_wait(self, line: str) -> None:
        """Waits until all switches have reached their controllers."""
        self.mn.waitConnected()

    # Everything else

    def do_sh(self, line: str) -> None:
        """sh COMMAND: runs a shell command beside the switches."""
        subprocess.call(line, shell=True, stdin=None if self.isatty() else subprocess.DEVNULL)

    def do_py(self, line: str) -> None:
        """py EXPRESSION: prints its value. `net` and each node are variables."""
        value = self._run_python(eval, line)
        if value is not None:
            output(f"{value if isinstance(value, str) else repr(value)}\n")

    def do_px(self, line: str) -> None:
        """px STATEMENT: carries it out. `net` and each node are variables."""
        self._run_python(exec, line)

    def _run_python(self, evaluate: Any, code: str) -> Any:
        try:
            return evaluate(code, self.getLocals())
        except Exception as why:
            error("".join(traceback.format_exception_only(type(why), why)))
            return None

    def do_source(self, line: str) -> None:
        """source FILE: runs the commands in a file."""
        with open(line.strip(), encoding="utf-8-sig") as commands:
            for command in commands:
                if self.onecmd(self.precmd(command.strip())):
                    return

    def do_time(self, line: str) -> None:
        """time COMMAND: runs a command, and says how long it took."""
        start = time.monotonic()
        self.onecmd(line)
        output(f"*** Elapsed time: {time.monotonic() - start:.6f} secs\n")

    def do_exit(self, line: str) -> bool:
        """Leaves the prompt."""
        return True

    do_quit = do_exit

    def do_EOF(self, line: str) -> bool:
        """Leaves the prompt."""
        output("\n")
        return True
