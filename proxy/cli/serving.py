"""`agentbar serve`: checks what it can before it listens, then runs one worker or watches over several."""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from proxy import logs
from proxy.accounting.metrics import SHARED_FOLDER_VARIABLE
from proxy.admin.access import generated_token
from proxy.cli.failure import CommandError, explained
from proxy.cli.worker import work
from proxy.config.loading import ConfigError, config_path, load_servable
from proxy.config.settings import Settings
from state_store import StoreError, open_store

_BACKLOG = 4096
_WATCH_SECONDS = 0.2


def serve(config: Path | None, flags: dict[str, Any]) -> None:
    logs.configure()
    with explained(ConfigError, StoreError):
        settings = load_servable(config, **flags)
        asyncio.run(open_store(settings.store, settings.retention).close())
    listener = listen(settings.host, settings.port)
    _greet(settings, listener)
    if settings.workers == 1:
        work(settings, config_path(config), flags, listener)
        return
    with tempfile.TemporaryDirectory(prefix="agentbar-metrics-") as folder:
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        _supervise(settings, config_path(config), flags, listener)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "no such address"
        raise CommandError(f"cannot listen on {host}:{port}: {cause}; choose another with --host or --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _greet(settings: Settings, listener: socket.socket) -> None:
    address, token = address_of(listener), generated_token(settings)
    # Only a terminal gets the token. Anything else may be a log.
    access = "" if not token else f"#token={token}" if sys.stdout.isatty() else f" (token in {settings.token_file})"
    print(f"agentbar is listening. Base URL for your app: {address}/v1 (Anthropic clients: {address})")
    print(f"Dashboard: {address}/admin/{access}", flush=True)


def _supervise(settings: Settings, config: Path | None, flags: dict[str, Any], listener: socket.socket) -> None:
    """uvicorn's own supervisor answers SIGHUP by restarting its workers, which would cut streams."""
    stopping = False

    def spawn() -> multiprocessing.process.BaseProcess:
        arguments = (settings, config, flags, listener, os.getpid())
        (worker := multiprocessing.get_context("spawn").Process(target=work, args=arguments)).start()
        return worker

    def pass_on(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        stopping = stopping or number in (signal.SIGTERM, signal.SIGINT)
        for worker in workers:
            with suppress(OSError):
                if worker.pid and worker.is_alive():
                    os.kill(worker.pid, signal.SIGTERM if stopping else number)

    workers = [spawn() for _ in range(settings.workers)]
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    while not stopping:
        workers[:] = [worker if worker.is_alive() or stopping else spawn() for worker in workers]
        time.sleep(_WATCH_SECONDS)
    listener.close()
    for worker in workers:
        worker.join()
