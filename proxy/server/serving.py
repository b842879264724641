"""`agentbar serve`: checks what it can before it listens, then runs one worker or watches over several."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import FrameType
from typing import Any

from proxy import logs
from proxy.accounting.metrics import SHARED_FOLDER_VARIABLE
from proxy.admin.access import generated_token
from proxy.config.loading import ConfigError
from proxy.config.reloading import Reloader
from proxy.config.settings import Settings
from proxy.failure import explained
from proxy.server.addresses import address_of, listen
from proxy.server.expiry import erasure_warning, give_time_to_stop
from proxy.server.worker import hold_hangups, on_hangup, work
from proxy.terminal import WHEN_BLOCKS_COME
from state_store import StoreError, open_store

_log = logging.getLogger("agentbar")
_WATCH_SECONDS = 0.2


def serve(config: Path | None, flags: dict[str, Any]) -> None:
    logs.configure()
    hold_hangups()
    with explained(ConfigError, StoreError):
        reloader = Reloader(config, flags)
        settings = reloader.settings
        asyncio.run(open_store(settings.store, settings.retention).close())
    if warning := erasure_warning(settings):
        print(f"agentbar: {warning}", file=sys.stderr, flush=True)  # Not logged: the log is written a little later.
        give_time_to_stop()
    listener = listen(settings.host, settings.port)
    _greet(settings, listener)
    if settings.workers == 1:
        work(reloader, listener)
        return
    with tempfile.TemporaryDirectory(prefix="agentbar-metrics-") as folder:
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        _Supervisor(reloader, listener).run()


def _greet(settings: Settings, listener: socket.socket) -> None:
    address, token = address_of(listener), generated_token(settings)
    # Only a terminal gets the token. Anything else may be a log.
    access = "" if not token else f"#token={token}" if sys.stdout.isatty() else f" (token in {settings.token_file})"
    print(f"agentbar is listening. Base URL for your app: {address}/v1 (Anthropic clients: {address})")
    print(f"A first request seldom gets a block: {WHEN_BLOCKS_COME}. The reply's X-Agentbar-Result says which.")
    print(f"Dashboard: {address}/admin/{access}", flush=True)


class _Supervisor:
    """Keeps the workers running. uvicorn's own would answer SIGHUP by restarting them, and cut their streams."""

    def __init__(self, reloader: Reloader, listener: socket.socket) -> None:
        self._reloader = reloader
        self._listener = listener
        self._workers: list[BaseProcess] = []
        self._stopping = self._hung_up = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        while not self._stopping:
            self._keep_current()
            self._fill_up()
            time.sleep(_WATCH_SECONDS)
        self._listener.close()
        self._pass_on(signal.SIGTERM)
        for worker in self._workers:
            worker.join()

    def _keep_current(self) -> None:
        """Reloads the settings, so that a worker which replaces a dead one starts from those of the others."""
        hung_up, self._hung_up = self._hung_up, False
        if hung_up:
            self._reloader.request()
        with suppress(Exception):  # The workers say what is wrong.
            if self._reloader.is_due():
                self._reloader.reload()
        if hung_up:
            self._pass_on(signal.SIGHUP)

    def _fill_up(self) -> None:
        for worker in [each for each in self._workers if not each.is_alive()]:
            _log.error("worker %s ended with status %s, and is replaced", worker.pid, worker.exitcode)
            self._workers.remove(worker)
        while len(self._workers) < self._reloader.settings.workers:
            hold_hangups()
            arguments = (self._reloader, self._listener, os.getpid())
            (worker := multiprocessing.get_context("spawn").Process(target=work, args=arguments)).start()
            self._workers.append(worker)
            on_hangup(self._hang_up)

    def _hang_up(self) -> None:
        self._hung_up = True

    def _stop(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True
        self._pass_on(signal.SIGTERM)  # At once, for /readyz; and again later, for a worker that was just starting.

    def _pass_on(self, number: int) -> None:
        for worker in self._workers:
            with suppress(OSError):
                if worker.pid and worker.is_alive():
                    os.kill(worker.pid, number)
