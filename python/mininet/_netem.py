"""Stands in for netem on a kernel without it.

Another qdisc takes its place and its handle, and has its queue. The lab's delay line does the rest.
That line serves a whole device, so it cannot stand in for a netem that has only some of its packets.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mininet import _lab, _programs, _qdiscs

TC_LINK_HANDLE = "10:"
# For a netem that has been given no handle. The kernel's own choices start at 8001.
SPARE_HANDLE = "7fff:"
USUAL_LIMIT = 1000
FULL_PACKET_BYTES = 1514
# Mininet's RED lets no more packets of full size wait.
RED_PACKETS = 23
OPTIONS = "delay|latency|loss|drop|limit|rate|distribution|duplicate|corrupt|reorder|gap|ecn|slot"


@dataclass
class Netem:
    # As the arguments of a TCLink.
    impairment: dict[str, str] = field(default_factory=dict)
    limit: int = USUAL_LIMIT
    rate: str | None = None
    # The words that nothing stands in for.
    left_out: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str) -> Netem:
        netem = cls()
        for option in re.split(rf"\s+(?=(?:{OPTIONS})\b)", text.strip()):
            name, *values = option.replace("loss random", "loss").split() or ["limit", "1000"]
            if name in ("delay", "latency") and values:
                netem.impairment["delay"] = " ".join(values[:2])
                netem.left_out += [f"a correlation of {value}" for value in values[2:]]
            elif name in ("loss", "drop") and values and values[0][0] in ".0123456789":
                netem.impairment["loss"] = values[0]
                netem.left_out += [f"a correlation of {value}" for value in values[1:]]
            elif name == "limit" and len(values) == 1 and re.fullmatch(r"\d+\.?\d*", values[0]):
                netem.limit = int(float(values[0]))
            elif name == "rate" and len(values) == 1:
                netem.rate = values[0]
            else:
                netem.left_out.append(option)
        return netem

    def as_fifo(self) -> list[str]:
        return ["pfifo", "limit", str(self.limit)]

    def as_bucket(self) -> list[str]:
        """Unlike a FIFO, this can have a rate, and a qdisc below it."""
        rate, burst = (self.rate, "15k") if self.rate else ("100gbit", "10mb")
        return ["tbf", "rate", rate, "burst", burst, "limit", str(self.limit * FULL_PACKET_BYTES)]

    def mention_left_out(self) -> None:
        for words in self.left_out:
            _lab.say_once(f"this kernel has no netem, and the stand-in for it leaves out {words}")


def in_tc_link(command: str, is_short: bool) -> str:
    """A TCLink's command, with a stand-in for its netem. `is_short` has that stand in for RED too."""
    place, word, settings = command.partition(" netem ")
    if not word:
        return command
    netem = Netem.parse(settings)
    netem.mention_left_out()
    if is_short:
        netem.limit = min(netem.limit, RED_PACKETS)
    return " ".join([place, *(netem.as_bucket() if "root" in place.split() else netem.as_fifo())])


def tc(arguments: list[str]) -> None:
    """Runs `tc` with these arguments, in the calling process's namespace."""
    device = _word_after("dev", arguments)
    if not device or "qdisc" not in arguments or not _qdiscs.kernel_lacks("netem"):
        _programs.become_real("tc", arguments)
    change_qdiscs(device, arguments)


def change_qdiscs(device: str, arguments: list[str]) -> None:
    if "netem" in arguments and not {"del", "delete"} & set(arguments):
        _set_stand_in(device, arguments)
        return
    had_stand_in = _stand_in(device) is not None
    # The kernel removes a qdisc only if the kind that is named, if any, is the right one.
    _programs.ask_real("tc", *itertools.takewhile(lambda word: word != "netem", arguments))
    if had_stand_in and _stand_in(device) is None:
        _note(device).unlink(missing_ok=True)
        _lab.edit("ReplaceNetem", [_lab.end_of(device), {}])


def _word_after(keyword: str, words: list[str]) -> str | None:
    return words[words.index(keyword) + 1] if keyword in words[:-1] else None


def _note(device: str) -> Path:
    """The file that has the handle of the device's stand-in, unless that is a TCLink's."""
    return Path(os.environ["TESTBED_FILES"], f"netem-{socket.if_nametoindex(device)}")


def _qdiscs_of(device: str) -> list[dict[str, Any]]:
    return list(json.loads(_programs.ask_real("tc", "-json", "qdisc", "show", "dev", device)))


def _stand_in(device: str) -> dict[str, Any] | None:
    note = _note(device)
    handle = note.read_text() if note.exists() else TC_LINK_HANDLE
    for qdisc in _qdiscs_of(device):
        if qdisc["handle"] == handle and qdisc["kind"] in ("pfifo", "tbf"):
            return qdisc if _qdiscs.kernel_lacks("netem") else None
    return None


def _takes_all_packets(device: str, parent: str) -> bool:
    """Whether every packet of the device passes this class."""
    listing = _programs.ask_real("tc", "class", "show", "dev", device)
    classes = set(re.findall(r"^class htb (\S+)", listing, re.MULTILINE))
    leaves = classes - set(re.findall(r" parent (\S+)", listing))
    if not leaves:
        return True
    defaults = [
        f"{qdisc['handle']}{int(qdisc['options']['default'], 16):x}"
        for qdisc in _qdiscs_of(device)
        if qdisc["kind"] == "htb"
    ]
    return leaves == {parent} and parent in defaults


def _set_stand_in(device: str, arguments: list[str]) -> None:
    end = _lab.end_of(device)
    split = arguments.index("netem")
    words = arguments[:split]
    netem = Netem.parse(" ".join(arguments[split + 1 :]))
    parent = None if "root" in words else _word_after("parent", words)
    handle = _word_after("handle", words)
    handle = handle and handle.partition(":")[0] + ":"

    present = _stand_in(device)
    is_in_its_place = present and (present.get("parent") == parent or present["handle"] == handle)
    if parent and not is_in_its_place and not netem.impairment and not netem.rate:
        _programs.ask_real("tc", *words, *netem.as_fifo())
        netem.mention_left_out()
        return
    is_second = present and not is_in_its_place
    if parent and (is_second or not _takes_all_packets(device, parent)):
        raise _lab.Unsupported(
            f"a netem for only some packets of {device}, or a second one", "this kernel has none"
        )
    is_fifo = bool(parent) and not netem.rate
    if present and is_in_its_place:
        is_fifo = present["kind"] == "pfifo" and not netem.rate
        handle = handle or present["handle"]
    handle = handle or SPARE_HANDLE
    if "handle" not in words:
        words += ["handle", handle]

    _programs.ask_real("tc", *words, *(netem.as_fifo() if is_fifo else netem.as_bucket()))
    _note(device).write_text(handle)
    _lab.edit("ReplaceNetem", [end, netem.impairment])
    netem.mention_left_out()
