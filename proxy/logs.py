"""Logs are JSON, one object a line, and hold no content and no key."""

import logging
import sys
import traceback
from functools import lru_cache
from typing import Any

import msgspec

from injectors.values import iso_time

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


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _second(int(record.created)),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        return msgspec.json.encode(line | getattr(record, "fields", {})).decode()


def configure() -> None:
    """For our own processes. A program that mounts the app keeps its own logging."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    handler.addFilter(lambda record: not str(record.msg).startswith(_INTENDED))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("agentbar").setLevel(logging.INFO)
