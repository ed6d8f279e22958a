"""The interface of a TCLink. It has Mininet's qdiscs and handles, which scripts read and change."""

from __future__ import annotations

from typing import Any

from mininet import _lab, _netem, _qdiscs
from mininet._interface import Intf
from mininet.log import error, info
from mininet.moduledeps import pathCheck

# Each command has a %s for the program, and one for the interface.
ADD_QDISC = "%s qdisc add dev %s"
ADD_CLASS = "%s class add dev %s parent 5:0 classid 5:1"
BUCKET_BYTES = 15000
# RED acts on every packet once the queue is this long.
RED_UPPER_BYTES = 35000
RED_SETTINGS = f"limit 1000000 min 30000 max {RED_UPPER_BYTES} avpkt 1500 burst 20 probability 1"


class TCIntf(Intf):
    """An interface that limits, delays or loses what it sends."""

    # In Mbit/s. Scripts raise this.
    bwParamMax = 1000

    def bwCmds(
        self,
        bw: float | None = None,
        speedup: float = 0,
        use_hfsc: bool = False,
        use_tbf: bool = False,
        latency_ms: float | None = None,
        enable_ecn: bool = False,
        enable_red: bool = False,
    ) -> tuple[list[str], str]:
        """The commands that set the rate, and the place for a qdisc below those."""
        if not bw:
            return [], " root "
        rate = f"{bw:f}Mbit"
        if use_hfsc:
            commands = [
                f"{ADD_QDISC} root handle 5:0 hfsc default 1",
                f"{ADD_CLASS} hfsc sc rate {rate} ul rate {rate}",
            ]
        elif use_tbf:
            latency = BUCKET_BYTES * 8 / 1000 / bw if latency_ms is None else latency_ms
            bucket = f"rate {rate} burst {BUCKET_BYTES} latency {latency:f}ms"
            commands = [f"{ADD_QDISC} root handle 5: tbf {bucket}"]
        else:
            commands = [
                f"{ADD_QDISC} root handle 5:0 htb default 1",
                f"{ADD_CLASS} htb rate {rate} burst 15k",
            ]
        if not (enable_ecn or enable_red):
            return commands, " parent 5:1 "
        if _qdiscs.kernel_lacks("red"):
            _lab.say_once("this kernel has no RED, so packets are dropped from a queue of 35 kB")
            bucket = f"rate 100gbit burst 10mb limit {RED_UPPER_BYTES}"
            commands.append(f"{ADD_QDISC} parent 5:1 handle 6: tbf {bucket}")
        else:
            red = f"{RED_SETTINGS} bandwidth {rate} {'ecn' if enable_ecn else ''}"
            commands.append(f"{ADD_QDISC} parent 5:1 handle 6: red {red}")
        return commands, " parent 6:1 "

    @staticmethod
    def delayCmds(
        parent: str,
        delay: object = None,
        jitter: object = None,
        loss: float | None = None,
        max_queue_size: int | None = None,
    ) -> tuple[list[str], str]:
        """The command for the netem at `parent`, if one is needed, and the place below that."""
        words = []
        if delay is not None:
            words += ["delay", str(delay), str(jitter or "")]
        if loss:
            words += ["loss", f"{loss:.5f}"]
        if max_queue_size is not None:
            words += ["limit", str(int(max_queue_size))]
        if not words:
            return [], parent
        return [f"{ADD_QDISC}{parent}handle 10: netem {' '.join(words)}"], " parent 10:1 "

    def config(  # type: ignore[override]
        self,
        bw: float | None = None,
        delay: object = None,
        jitter: object = None,
        loss: float | None = None,
        gro: bool = False,
        txo: bool = True,
        rxo: bool = True,
        speedup: float = 0,
        use_hfsc: bool = False,
        use_tbf: bool = False,
        latency_ms: float | None = None,
        enable_ecn: bool = False,
        enable_red: bool = False,
        max_queue_size: int | None = None,
        **params: Any,
    ) -> dict[str, Any]:
        """Replaces all earlier limits, unless it is given none."""
        for name in ("use_htb", "disable_gro"):
            params.pop(name, None)
        results = super().config(**params)
        if not txo:
            pathCheck("ethtool", moduleName="txo=False")
            self.cmd("ethtool -K", self.name, "tx off")
        if bw is None and max_queue_size is None and not delay and not loss:
            return results

        rate: dict[str, Any] = {
            "bw": self._allowed_rate(bw, speedup),
            "use_hfsc": use_hfsc and not _qdiscs.kernel_lacks("hfsc"),
            "use_tbf": use_tbf,
            "latency_ms": latency_ms,
            "enable_ecn": enable_ecn,
            "enable_red": enable_red,
        }
        rest: dict[str, Any] = {
            "delay": delay,
            "jitter": jitter,
            "loss": loss,
            "max_queue_size": max_queue_size,
        }
        for_rate, parent = self.bwCmds(**rate)
        for_rest, parent = self.delayCmds(parent=parent, **rest)
        info(_summary(bw, delay, jitter, loss, enable_ecn, enable_red))
        self._replace_qdiscs(for_rate + for_rest, rate | rest)
        return {**results, "parent": parent, "tcoutputs": []}

    def _allowed_rate(self, bw: float | None, speedup: float) -> float | None:
        if bw and not 0 < bw <= self.bwParamMax:
            error(f"bw={bw} is not from 0 to {self.bwParamMax}, and is ignored as in Mininet\n")
            return None
        return speedup if bw and speedup and self.node.name.startswith("s") else bw

    def _replace_qdiscs(self, commands: list[str], arguments: dict[str, Any]) -> None:
        has_netem = any(" netem " in command for command in commands)
        has_red = arguments["enable_ecn"] or arguments["enable_red"]
        lacking = {
            "netem": has_netem and _qdiscs.kernel_lacks("netem"),
            "red": bool(has_red) and _qdiscs.kernel_lacks("red"),
        }
        lines = [command % ("", self.name) for command in ["%s qdisc del dev %s root", *commands]]
        if lacking["netem"]:
            lines = [_netem.in_tc_link(line, is_short=lacking["red"]) for line in lines]
        texts = {name: str(value) for name, value in arguments.items() if value is not None}
        with _lab.batch():
            _lab.edit("NoteTcLink", [self._end(), texts, lacking])
            _qdiscs.run_later(self.node, [line.strip() for line in lines])

    def tc(self, cmd: str, tc: str = "tc") -> str:
        """`cmd` has a %s for the program, and one for the interface."""
        return self.cmd(cmd % (tc, self))


def _summary(bw: Any, delay: Any, jitter: Any, loss: Any, has_ecn: bool, has_red: bool) -> str:
    """As Mininet prints it while it adds links."""
    parts = []
    for value, pattern in [
        (bw, "{:.2f}Mbit"),
        (delay, "{} delay"),
        (jitter, "{} jitter"),
        (loss, "{:.5f}% loss"),
    ]:
        if value is not None:
            parts.append(pattern.format(value))
    if has_ecn or has_red:
        parts.append("ECN" if has_ecn else "RED")
    return f"({' '.join(parts)}) "
