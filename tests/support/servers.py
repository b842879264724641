"""Real servers on loopback: an ASGI app in a thread, `agentbar serve`, and Redis."""

import atexit
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import uvicorn

from proxy.server.worker import uvicorn_config
from tests.support.world import ADMIN, TOKEN

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "proxy.cli"]
_PATIENCE_SECONDS = 60  # Only so that a broken test ends; no test measures with it.


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@functools.cache
def _unlistening_socket():
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    atexit.register(held.close)
    return held


def dead_port():
    """A port that refuses connections. It stays bound, since a port that is only free may go to the next server."""
    return _unlistening_socket().getsockname()[1]


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def scratch_variables(folder, **more):
    home = {"HOME": str(folder / "home"), "XDG_DATA_HOME": str(folder / "home" / "data")}
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "AGENTBAR_ADMIN_TOKEN": TOKEN, **home, **more}
    return {name: value for name, value in variables.items() if value is not None}


def run_command(folder, *arguments, **variables):
    environment = scratch_variables(folder, **variables)
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=300)


@contextmanager
def served(app, lifespan="off", **options):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn_config(app, lifespan=lifespan, timeout_graceful_shutdown=1, **options))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_for(lambda: server.started, "the server to start")
    try:
        yield f"{'https' if 'ssl_certfile' in options else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join(_PATIENCE_SECONDS)


class ProxyProcess:
    """`agentbar serve`, on a port that stays the same across restarts."""

    def __init__(self, folder, *arguments, variables=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = folder / f"proxy-{self.port}.log"
        self._command = [*COMMAND, "serve", "--port", str(self.port), *map(str, arguments)]
        self._options = {"env": scratch_variables(folder, **(variables or {})), "cwd": folder}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, process_group=0, **self._options)
        wait_for(self._is_ready, "the proxy to start")

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, text):
        """Lines are written from a thread, a little after what they tell of."""
        wait_for(lambda: text in self.log, f"the log to say {text!r}")

    def get(self, path, **query):
        return httpx.get(f"{self.url}{path}", params=query, headers=ADMIN, timeout=_PATIENCE_SECONDS)

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        return accepts(self.port) and self.get("/readyz").status_code == 200


class RedisServer:
    def __init__(self, folder):
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self._program:
            pytest.skip("redis-server is not installed")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._folder = folder

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """With what it had written before, if it is a restart."""
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "yes"]
        self.process = subprocess.Popen([self._program, *options], cwd=self._folder, stdout=subprocess.DEVNULL)
        wait_for(self._answers, "Redis to start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        if not accepts(self.port):
            return False
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith(b"+PONG")
