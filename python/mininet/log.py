"""Messages. They go to the standard error, and no line end is added."""

from __future__ import annotations

import logging
from typing import Any

OUTPUT = 25
LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "output": OUTPUT,
    "warning": logging.WARNING,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
}
LOGLEVELDEFAULT = OUTPUT


class StreamHandlerNoNewline(logging.StreamHandler):  # type: ignore[type-arg]
    terminator = ""


class MininetLogger(logging.Logger):
    def __init__(self, name: str = "mininet") -> None:
        super().__init__(name, LOGLEVELDEFAULT)
        self.addHandler(StreamHandlerNoNewline())

    def setLogLevel(self, levelname: str | None = None) -> None:
        if levelname is not None and levelname not in LEVELS:
            raise ValueError(f"unknown log level {levelname}; choose one of {', '.join(LEVELS)}")
        self.level = LEVELS[levelname or "output"]

    def isEnabledFor(self, level: int) -> bool:
        return level >= self.level

    def output(self, msg: object, *args: Any, **kwargs: Any) -> None:
        self.log(OUTPUT, msg, *args, **kwargs)


lg = MininetLogger()
setLogLevel = lg.setLogLevel


def _write(level: int, parts: tuple[object, ...]) -> None:
    if lg.isEnabledFor(level):
        lg.log(level, " ".join(map(str, parts)))


def debug(*parts: object) -> None:
    _write(logging.DEBUG, parts)


def info(*parts: object) -> None:
    _write(logging.INFO, parts)


def output(*parts: object) -> None:
    _write(OUTPUT, parts)


def warn(*parts: object) -> None:
    _write(logging.WARNING, parts)


def error(*parts: object) -> None:
    _write(logging.ERROR, parts)


warning = warn
