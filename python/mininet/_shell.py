"""The lasting shell of a node: a bash on a terminal of its own."""

from __future__ import annotations

import codecs
import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import termios
import time

# The shell prints this when a command has ended.
PROMPT = "\x7f"
PRINT_PID = r"printf '\001%d\n'"
PID_LINE = re.compile(r"\x01(\d+)\r\n")
# After one of these words, the shell may wait for more lines.
OPENING_WORDS = "if|for|while|until|case|select|function|coproc|time"
# Such a command leaves nothing open, so the shell need not parse it twice.
PLAIN_COMMAND = re.compile(rf"(?!({OPENING_WORDS})\b)\w[\w ./=:,-]*")
# Each job stays in the shell's process group, so one signal reaches all of them.
FIRST_LINE = "set +m +H; PS2=; unset HISTFILE PROMPT_COMMAND; export -n PS1"
# Under nohup, or in the background, a script ignores these signals. Its nodes' jobs must not.
HEED_SIGNALS = ["env", "--default-signal=HUP,INT"]
# A terminal cuts off lines of more bytes.
LONGEST_LINE = 4000
# How long programs get to save their output when their node goes, in seconds.
EXIT_GRACE = 0.5


def _line_for(command: str) -> str:
    """What to type into the shell so that it runs the command."""
    if PLAIN_COMMAND.fullmatch(command):
        line = command
    elif "&" in command:
        # In what it sources, the shell does not announce a new job with a line like `[1] 42`.
        line = "source /dev/fd/99 99<<<" + shlex.quote(f"exec 99<&-; {command}")
    else:
        line = f"eval {shlex.quote(command)}"
    if len(line.encode()) <= LONGEST_LINE:
        return line
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", delete=False) as script:
        script.write(f"rm {shlex.quote(script.name)}\n{command}\n")
    return f"source {shlex.quote(script.name)}"


class Shell:
    def __init__(self, name: str, prefix: list[str]) -> None:
        """`prefix` is the command that leads into the node."""
        terminal, far_end = os.openpty()
        settings = termios.tcgetattr(far_end)
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(far_end, termios.TCSANOW, settings)
        self.process = subprocess.Popen(
            [*prefix, *HEED_SIGNALS, "bash", "--norc", "--noediting", "-is", f"mininet:{name}"],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            env={**os.environ, "PS1": PROMPT, "PROMPT_COMMAND": ""},
            start_new_session=True,
        )
        os.close(far_end)
        self.file = os.fdopen(terminal, "r")
        self.is_busy = True
        self.has_ended = False
        self.last_pid: int | None = None
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unread = ""
        self._poller = select.poll()
        self._poller.register(terminal, select.POLLIN)

        greeting = self.finish()
        if self.has_ended:
            raise OSError(f"cannot start a shell on {name}: {greeting.strip()}")
        self.write(FIRST_LINE + "\n")
        self.is_busy = True
        self.finish()

    def send(self, command: str, print_pid: bool = False) -> None:
        """However many lines or open quotes the command has, just one prompt follows it."""
        line = _line_for(command)
        if command.rstrip().endswith("&"):
            line += f"; {PRINT_PID} $!"
        elif print_pid:
            line = f"({PRINT_PID} $BASHPID; {line})"
        self.last_pid = None
        self.is_busy = True
        self.write(line + "\n")

    def write(self, text: str) -> None:
        data = text.encode()
        while data:
            data = data[os.write(self._terminal, data) :]

    def is_readable(self, timeout_ms: float | None) -> bool:
        return bool(self._unread or self._poller.poll(timeout_ms))

    def read(self, size: int) -> str:
        """Waits until there is something to return."""
        if not self._unread:
            try:
                self._unread = self._decoder.decode(os.read(self._terminal, size))
            except OSError:
                self.has_ended = True
                self._unread = PROMPT
        text, self._unread = self._unread[:size], self._unread[size:]
        return text

    def read_line(self) -> str | None:
        """Returns None if the line is not whole yet."""
        if "\n" not in self._unread:
            start, self._unread = self._unread, ""
            self._unread = start + self.read(4096)
        if "\n" not in self._unread:
            return None
        line, self._unread = self._unread.split("\n", 1)
        return line

    def next_output(self) -> str:
        """Like `read`, without what the shell has printed for us."""
        text = self.read(65536)
        if "\x01" in text:
            text = self._without_pid(text)
        if PROMPT in text:
            self.is_busy = False
        return text.replace(PROMPT, "")

    def _without_pid(self, text: str) -> str:
        """Reads on if the text ends in the middle of the line with the process id."""
        while self.is_busy and PROMPT not in text and re.search(r"\x01\d*\r?\Z", text):
            text += self.read(65536)
        if found := PID_LINE.search(text):
            self.last_pid = int(found[1])
        return PID_LINE.sub("", text)

    def finish(self) -> str:
        """All further output of the current command."""
        parts = []
        while self.is_busy:
            parts.append(self.next_output())
        return "".join(parts)

    def close(self) -> None:
        """Hangs up on the shell and its jobs, and gives those a moment to end."""
        group = self.process.pid
        deadline = time.monotonic() + EXIT_GRACE
        try:
            # When the shell dies, the kernel hangs up on the group that has the terminal. A second
            # signal would hit the programs that a job starts in answer to the first.
            if os.tcgetpgrp(self._terminal) != group:
                os.killpg(group, signal.SIGHUP)
            self.process.kill()
            self.process.wait()
            while time.monotonic() < deadline:
                os.killpg(group, 0)
                time.sleep(0.002)
        except ProcessLookupError:
            pass
        self.file.close()
