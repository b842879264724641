"""Logs are JSON, one object a line, and hold no content and no key."""

import json
import logging
import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from injectors.text import iso_time

_STDERR = 2
_MAX_WAITING_LINES = 10_000
_BATCH_SECONDS = 0.05
_LAST_LINES_SECONDS = 1
_second = lru_cache(maxsize=1)(iso_time)
_requests = logging.getLogger("agentbar.requests")
# uvicorn's complaints about what we do on purpose: leave a cut stream cut, and answer a WebSocket with 426.
_INTENDED = ("ASGI callable returned without completing", "Unsupported upgrade", "No supported WebSocket")


def log_request(fields: dict[str, Any]) -> None:
    if _requests.isEnabledFor(logging.INFO):
        # Made by hand, since finding the caller costs more than all the rest of a line.
        record = logging.LogRecord(_requests.name, logging.INFO, "", 0, "request", None, None)
        record.fields = fields
        _requests.handle(record)


def log_fault(logger: logging.Logger, what: str, error: BaseException) -> None:
    """With the class and the stack, and without the message, which can quote a conversation."""
    stack = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-6:]]
    logger.error(what, extra={"fields": {"error": type(error).__name__, "stack": stack}})


@lru_cache(maxsize=1024)
def warn_once(advice: str, **fields: str) -> None:
    logging.getLogger("agentbar").warning(advice, extra={"fields": fields})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _second(int(record.created)),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        text = msgspec.json.encode(line | getattr(record, "fields", {})).decode()
        # JSON escapes only ASCII's control codes, and a terminal obeys more.
        return text if text.isprintable() else json.dumps(json.loads(text), separators=(",", ":"))


class _BackgroundHandler(logging.Handler):
    """Writes from a thread, so that a reader who has stalled costs us lines, and never requests."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._has_lines = threading.Event()
        threading.Thread(target=self._write_forever, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._lines) >= _MAX_WAITING_LINES:
            self._dropped += 1
            return
        if self._dropped:
            record.fields, self._dropped = getattr(record, "fields", {}) | {"lines_dropped": self._dropped}, 0
        self._lines.append(self.format(record).encode() + b"\n")
        if not self._has_lines.is_set():
            self._has_lines.set()

    def flush(self) -> None:
        deadline = time.monotonic() + _LAST_LINES_SECONDS
        while self._lines and time.monotonic() < deadline:
            time.sleep(_BATCH_SECONDS)

    def _write_forever(self) -> None:
        while self._has_lines.wait():
            time.sleep(_BATCH_SECONDS)
            self._has_lines.clear()
            while self._lines:
                with suppress(OSError):  # A line at a time, since workers share the pipe.
                    os.write(_STDERR, self._lines[0])
                self._lines.popleft()


def configure() -> None:
    """For our own processes. A program that mounts the app keeps its own logging."""
    handler = _BackgroundHandler()
    handler.setFormatter(_JsonFormatter())
    handler.addFilter(lambda record: not str(record.msg).startswith(_INTENDED))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("agentbar").setLevel(logging.INFO)
