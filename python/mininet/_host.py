"""Hosts."""

from __future__ import annotations

import os
from typing import Any

from mininet import _lab
from mininet._node import Node
from mininet.util import numCores

USUAL_PERIOD_US = 100_000


class Host(Node):
    pass


class CPULimitedHost(Host):
    """A host with a share of the whole machine's CPU time, or with only some of its cores."""

    def __init__(self, name: str, sched: str = "cfs", **kwargs: Any) -> None:
        self.sched = sched
        self._cores: str | None = None
        # As a lab file gives it, where 100% is one core.
        self._cpu_limit: str | None = None
        if kwargs.pop("period_us", USUAL_PERIOD_US) != USUAL_PERIOD_US:
            _lab.say_once("period_us has no effect; the lab chooses the period of a CPU limit")
        super().__init__(name, **kwargs)

    def setCPUFrac(self, f: float, sched: str | None = None) -> None:
        """A share that is not above 0 lifts the limit."""
        if (sched or self.sched) == "rt":
            _lab.say_once("sched='rt' gets the same limit as 'cfs', without real-time priority")
        if f <= 0 and self._cpu_limit is None:
            return
        self._cpu_limit = f"{100 * numCores() * (f if f > 0 else 1):f}%"
        _lab.edit("SetCpu", {"host": self._lab_name, "share": self._cpu_limit})

    def setCPUs(self, cores: Any, mems: int = 0) -> None:
        """Holds for the shell, and for programs that are started from now on."""
        self._cores = ",".join(map(str, cores)) if isinstance(cores, (list, tuple)) else str(cores)
        if self._shell:
            self._check_call("sh", "-c", f"taskset -pc {self._cores} {self.pid} >{os.devnull}")

    def _way_in(self) -> list[str]:
        pinning = ["taskset", "-c", self._cores] if self._cores else []
        return super()._way_in() + pinning

    def config(  # type: ignore[override]
        self, cpu: float | None = -1, cores: Any = None, **params: Any
    ) -> dict[str, Any]:
        results = super().config(**params)
        self.setParam(results, "setCPUFrac", cpu=cpu)
        if cores is not None:
            self.setCPUs(cores)
        return results

    def cgroupSet(self, param: str, value: object, resource: str = "cpu") -> None:
        raise _lab.Unsupported("cgroupSet", "the lab owns its control groups; use setCPUFrac")

    def cgroupGet(self, param: str, resource: str = "cpu") -> None:
        raise _lab.Unsupported("cgroupGet", "the lab owns its control groups")
