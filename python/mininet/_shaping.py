"""Turns the arguments of a TCLink into the settings of a lab's link."""

from __future__ import annotations

import re

from mininet import _lab

DEFAULT_QUEUE_PACKETS = 1000
# With enable_ecn, packets are marked above this length of queue.
MARKING_PACKETS = 20
# The units that tc takes, and ours for them. A bare number is in microseconds.
TIME_UNITS = {"": "us", "usec": "us", "usecs": "us", "msec": "ms", "msecs": "ms"}
TIME_UNITS |= {"sec": "s", "secs": "s"}
DELAY_AND_JITTER = re.compile(r"(\d\S*)\s+(\d\S*)")


def _decimal(number: float) -> str:
    """Without an exponent, and without zeros at its end."""
    return f"{float(number):.9f}".rstrip("0").rstrip(".")


def _time(value: object) -> str:
    number, unit = re.split(r"(?=[a-z]|$)", str(value).strip().lower(), maxsplit=1)
    return number.strip() + TIME_UNITS.get(unit, unit)


def impairment(delay: object, jitter: object, loss: float | None) -> dict[str, str]:
    """Mininet hands `delay` to tc as it is, so it may have the jitter as a second word."""
    settings = {}
    if isinstance(delay, str) and (both := DELAY_AND_JITTER.fullmatch(delay.strip())):
        delay, jitter = both.groups()
    if delay:
        settings["delay"] = _time(delay)
    if jitter:
        settings["jitter"] = _time(jitter)
    if loss:
        settings["loss"] = f"{_decimal(loss)}%"
    return settings


def rate_and_queue(
    bw: float | None,
    max_queue_size: int | None,
    latency_ms: float | None,
    enable_ecn: bool,
    enable_red: bool,
) -> dict[str, str]:
    if not bw:
        if max_queue_size or enable_ecn or enable_red:
            _lab.say_once("max_queue_size, enable_ecn and enable_red have no effect without bw")
        return {}
    packets = int(max_queue_size or DEFAULT_QUEUE_PACKETS)
    settings = {"rate": f"{_decimal(bw)}Mbit", "queue": f"{packets}packets"}
    if latency_ms and not max_queue_size:
        settings["queue"] = f"{round(float(bw) * 1e6 / 8 * latency_ms / 1000)}B"
    if enable_ecn:
        settings["ecn"] = f"{MARKING_PACKETS}packets" if packets > MARKING_PACKETS else "true"
    elif enable_red:
        settings["aqm"] = "red"
    return settings
