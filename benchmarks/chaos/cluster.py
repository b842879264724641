"""Redis and two replicas, and the harm that can be done to them."""

import asyncio
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.chaos.cast import TENANTS
from benchmarks.chaos.records import Fault
from benchmarks.proxy_process import serving

REPLICAS = 2
_ZONES = ("UTC", "Asia/Tokyo", "America/Lima")
_START_SECONDS = 30


class _Replica(NamedTuple):
    address: str
    pid: int
    stack: ExitStack


class Cluster:
    def __init__(self, stack: ExitStack, upstream: str) -> None:
        """Everything that it starts ends with `stack`."""
        self.admin_token = secrets.token_hex()
        self.faults: list[Fault] = []
        self._stack, self._upstream = stack, upstream
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="agentbar-chaos-"))
        self._store, self._redis = stack.enter_context(running_redis(folder))
        self._config, self._revision = Path(folder, "agentbar.toml"), 0
        self._write_config()
        self._pool = {number: self._start() for number in range(REPLICAS)}

    def pick(self, dice: random.Random) -> tuple[int, str]:
        """The number and address of a replica that is up, as a load balancer would choose."""
        number = dice.choice(sorted(self._pool))
        return number, self._pool[number].address

    async def pause_store(self, seconds: float) -> None:
        start = time.monotonic()
        self._redis.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(seconds)
        finally:
            self._redis.send_signal(signal.SIGCONT)
        self.faults.append(Fault("pause", start, time.monotonic()))

    async def kill_and_restart(self, number: int) -> None:
        start, replica = time.monotonic(), self._pool.pop(number)
        os.kill(replica.pid, signal.SIGKILL)
        self.faults.append(Fault("kill", start, time.monotonic(), number))
        await asyncio.to_thread(replica.stack.close)
        self._pool[number] = await asyncio.to_thread(self._start)

    async def reload(self) -> None:
        start = time.monotonic()
        self._revision += 1
        self._write_config()
        for replica in self._pool.values():
            os.kill(replica.pid, signal.SIGHUP)
        self.faults.append(Fault("reload", start, time.monotonic()))

    def _write_config(self) -> None:
        """Each revision words the block differently, so one that was written anew would not match the one sent."""
        lines = ["[defaults]", 'refresh = "always"', f'timezone = "{_ZONES[self._revision % len(_ZONES)]}"']
        lines += [f'constraints = ["Follow revision {self._revision} of the style guide"]']
        lines += [f'[tenants.{name}]\nkeys = ["key-of-{name}"]' for name in TENANTS]
        (draft := self._config.with_suffix(".new")).write_text("\n".join(lines))
        draft.replace(self._config)

    def _start(self) -> _Replica:
        stack = self._stack.enter_context(ExitStack())
        address, pid = stack.enter_context(
            serving(upstream=self._upstream, config=str(self._config), store=self._store, admin_token=self.admin_token)
        )
        httpx.get(f"{address}/readyz", timeout=_START_SECONDS, trust_env=False).raise_for_status()
        return _Replica(address, pid, stack)


@contextmanager
def running_redis(folder: str) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    if not (program := shutil.which("redis-server")):
        raise SystemExit("redis-server is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, env={}, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("redis-server did not start")
                time.sleep(0.05)
            yield f"redis://127.0.0.1:{port}", process
        finally:
            process.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
