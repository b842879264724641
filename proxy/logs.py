"""Logs are JSON, one object a line, and hold no content and no key."""

import json
import logging
import os
import select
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
_BATCH_SECONDS = 0.1
_LINES_AT_ONCE = 8
_ATOMIC_BYTES = getattr(select, "PIPE_BUF", 512)  # Workers share the pipe, and longer writes can interleave.
_LAST_LINES_SECONDS = 1
_second = lru_cache(maxsize=1)(iso_time)
_requests = logging.getLogger("agentbar.requests")
# uvicorn's complaints about what we do on purpose: leave a cut stream cut, and answer a WebSocket with 426.
_INTENDED = ("ASGI callable returned without completing", "Unsupported upgrade", "No supported WebSocket")


def log_request(fields: dict[str, Any]) -> None:
    if not _requests.isEnabledFor(logging.INFO):
        return
    if _handler:  # The way through `logging` costs more than all the rest of a line.
        _handler.add("info", "request", fields)
    else:
        _requests.info("request", extra={"fields": fields})


def log_fault(logger: logging.Logger, what: str, error: BaseException) -> None:
    """With the class and the stack, and without the message, which can quote a conversation."""
    stack = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-6:]]
    logger.error(what, extra={"fields": {"error": type(error).__name__, "stack": stack}})


@lru_cache(maxsize=1024)
def warn_once(advice: str, **fields: str) -> None:
    logging.getLogger("agentbar").warning(advice, extra={"fields": fields})


class _BackgroundHandler(logging.Handler):
    """Writes from a thread, so that a reader who has stalled costs us lines, and never requests."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[bytes] = deque()
        self._dropped = 0
        self._has_lines = threading.Event()
        threading.Thread(target=self._write_forever, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if not str(record.msg).startswith(_INTENDED):
            error = {"error": record.exc_info[0].__name__} if record.exc_info and record.exc_info[0] else {}
            self.add(record.levelname.lower(), record.getMessage().strip(), error | getattr(record, "fields", {}))

    def add(self, level: str, message: str, fields: dict[str, Any]) -> None:
        if len(self._lines) >= _MAX_WAITING_LINES:
            self._dropped += 1
            return
        line = {"time": _second(int(time.time())), "level": level, "message": message, **fields}
        if self._dropped:
            line["lines_dropped"], self._dropped = self._dropped, 0
        text = msgspec.json.encode(line).decode()
        if not text.isprintable():  # JSON escapes only ASCII's control codes, and a terminal obeys more.
            text = json.dumps(json.loads(text), separators=(",", ":"))
        self._lines.append(f"{text}\n".encode())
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
                batch = [self._lines[number] for number in range(min(len(self._lines), _LINES_AT_ONCE))]
                batch = batch if sum(map(len, batch)) <= _ATOMIC_BYTES else batch[:1]
                with suppress(OSError):
                    os.write(_STDERR, b"".join(batch))
                for _ in batch:
                    self._lines.popleft()


_handler: _BackgroundHandler | None = None


def configure() -> None:
    """For our own processes. A program that mounts the app keeps its own logging."""
    global _handler
    _handler = _handler or _BackgroundHandler()
    logging.basicConfig(handlers=[_handler], level=logging.WARNING, force=True)
    logging.getLogger("agentbar").setLevel(logging.INFO)
