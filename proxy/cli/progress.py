"""The progress of a long replay, and its early end."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from proxy.terminal import counted

_QUIET_SECONDS = 10  # Between two lines of progress, where there is no terminal to draw a bar on.


@contextmanager
def ctrl_c() -> Iterator[threading.Event]:
    """The first lets the request under way finish, so that the work so far can be shown. A second ends the command."""

    def ask_to_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)

    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    usual = signal.signal(signal.SIGINT, ask_to_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, usual)


class Meter:
    """Progress by the files' bytes, since their requests are not known until each is read."""

    def __init__(self) -> None:
        self.total = 1
        self._done, self._requests, self._said_at = 0.0, 0, time.monotonic()
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("Reading", total=None)

    def __enter__(self) -> "Meter":
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def advance(self, size: float) -> None:
        self._done, self._requests = self._done + size, self._requests + 1
        share, words = min(0.99, self._done / self.total), f"Replayed {counted(self._requests, 'request')}"
        self._bar.update(self._task, description=words, completed=share, total=1)
        if self._bar.disable and time.monotonic() - self._said_at >= _QUIET_SECONDS:
            self._said_at = time.monotonic()
            print(f"{words}, about {share:.0%}", file=sys.stderr, flush=True)
