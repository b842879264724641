"""One serving process: uvicorn, the reloading of config, and a stop that lets streams finish."""

import asyncio
import logging
import math
import os
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from proxy import logs
from proxy.app import App
from proxy.config.loading import ConfigError
from proxy.config.reloading import Reloader
from proxy.runtime import Runtime
from proxy.server import tuning
from proxy.server.protocol import KEEP_ALIVE_SECONDS, Protocol

_log = logging.getLogger("agentbar")
_TICK_SECONDS = 0.45  # Just over the time between two looks at the config file.
_DRAINING_TICK_SECONDS = 0.1


def uvicorn_config(
    app: ASGIApp, idle_seconds: Callable[[], float] = lambda: math.inf, **options: Any
) -> uvicorn.Config:
    """uvicorn's settings. The upstream's Date and Server headers are relayed, so it must add none."""
    return uvicorn.Config(
        app,
        http=cast(type[Protocol], partial(Protocol, idle_seconds)),
        ws="none",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        backlog=4096,
        **options,
    )


class _Server(uvicorn.Server):
    def __init__(self, runtime: Runtime, reloader: Reloader, supervisor: int | None) -> None:
        super().__init__(uvicorn_config(App(runtime), lambda: runtime.settings.idle_timeout, lifespan="on"))
        self._runtime = runtime
        self._reloader = reloader
        self._supervisor = supervisor
        self._awaited: set[object] = set()
        self._deadline = 0.0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begins to drain. The port stays open for now, so that /readyz can say why."""
        if not self._runtime.draining:
            self._runtime.draining, self._awaited = True, set(self._runtime.under_way)
            self._deadline = time.monotonic() + self._runtime.settings.shutdown_timeout
        elif sig == signal.SIGINT:
            self._deadline = 0

    async def main_loop(self) -> None:
        """In place of uvicorn's, whose ten ticks a second cost a quiet worker more than its requests do."""
        while not self._runtime.draining:
            if self._supervisor and os.getppid() != self._supervisor:
                self.handle_exit(signal.SIGTERM, None)
            if self._runtime.turnstile.locked() or self._runtime.long_work.is_busy:
                tuning.give_back_memory()
            if self._reloader.is_due():
                self._reload()
            await asyncio.sleep(_TICK_SECONDS)
        while time.monotonic() < self._deadline and self._awaited & self._runtime.under_way:
            await asyncio.sleep(_DRAINING_TICK_SECONDS)
        self.config.timeout_graceful_shutdown = max(0, round(self._deadline - time.monotonic()))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await asyncio.sleep(0)  # Lets the requests that were cut write their last lines.

    def _reload(self) -> None:
        outcome = "refused"
        try:
            if waiting := self._reloader.reload():
                _log.warning("a change of %s takes a restart", ", ".join(waiting))
            self._runtime.configure(self._reloader.settings)
            outcome = "applied"
            _log.info("config reloaded")
        except ConfigError as error:
            _log.error("the old config stays in force: %s", error)
        except Exception as error:  # It would stop the server, and cut every stream.
            logs.log_fault(_log, "the old config stays in force, after a fault of ours", error)
        self._runtime.metrics.reloads.labels(outcome).inc()


def hold_hangups() -> None:
    """Holds SIGHUP back until `on_hangup`, in a child too. It would end a process that has no handler yet."""
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])


def on_hangup(action: Callable[[], None]) -> None:
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda number, frame: action())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])


def work(reloader: Reloader, listener: socket.socket, supervisor: int | None = None) -> None:
    logs.configure()
    tuning.allow_many_connections()
    on_hangup(reloader.request)
    server = _Server(Runtime(reloader.settings, sends_spans=True), reloader, supervisor)
    tuning.tune_memory()
    tuning.favour_the_loop()
    server.run([listener])
