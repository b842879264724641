"""Starts each gateway with an empty environment and a scratch home, and reads its CPU time and memory."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from benchmarks.speed.shapes import SHAPES, Shape

_ROOT = Path(__file__).parents[2]
_START_SECONDS = 180
_LITELLM_OFFLINE = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
_NGINX = """daemon off; worker_processes 1; pid {folder}/nginx.pid; error_log {folder}/nginx.log;
events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 4m;
  client_body_temp_path {folder}/a; proxy_temp_path {folder}/b; fastcgi_temp_path {folder}/c;
  uwsgi_temp_path {folder}/d; scgi_temp_path {folder}/e;
  upstream model {{ server 127.0.0.1:{upstream}; keepalive 64; }}
  server {{
    listen 127.0.0.1:{port};
    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    location / {{ proxy_pass http://model; }}
  }}
}}"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Gateway:
    name: str
    port: int
    command: list[str]
    folder: Path
    health: str = "/"
    variables: dict[str, str] = field(default_factory=dict)
    way_in: Callable[[Shape], tuple[str, dict[str, str]]] = lambda shape: (shape.path, {})
    """The path, and the headers of its own, at which it takes an API."""
    adds_block: bool = False
    pid: int = 0
    start_seconds: float = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @contextmanager
    def running(self) -> Iterator["Gateway"]:
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.variables}
        with (self.folder / f"{self.port}.log").open("ab") as log, httpx.Client(trust_env=False) as client:
            started = time.perf_counter()
            options = {"stdout": log, "stderr": log, "env": environment, "cwd": self.folder, "process_group": 0}
            process = subprocess.Popen(self.command, **options)  # type: ignore[call-overload]
            try:
                while not self._answers(client):
                    if process.poll() is not None or time.perf_counter() - started > _START_SECONDS:
                        raise SystemExit(f"{self.name} did not start:\n{Path(log.name).read_text()[-2000:]}")
                    time.sleep(0.01)
                self.pid, self.start_seconds = process.pid, time.perf_counter() - started
                yield self
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def cpu_seconds(self) -> float:
        # Each process's own CPU clock, since /proc counts in steps of 10 ms.
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in self._processes())

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def _answers(self, client: httpx.Client) -> bool:
        try:
            return not self.health or client.get(self.url + self.health).is_success
        except httpx.TransportError:
            return False


def upstream(folder: Path) -> Gateway:
    command = [sys.executable, "-m", "benchmarks.speed.upstream", str(port := free_port())]
    return Gateway("direct", port, command, folder, "/counts", {"PYTHONPATH": str(_ROOT)})


def agentbar(name: str, folder: Path, target: Gateway, *arguments: str, **variables: str) -> Gateway:
    port = free_port()
    (folder := folder / str(port)).mkdir()
    command = [sys.executable, "-m", "proxy.cli", "serve", "--upstream", target.url, "--port", str(port), *arguments]
    variables = {"PYTHONPATH": str(_ROOT), "AGENTBAR_REFRESH": "always", **variables}  # The most work for a request.
    return Gateway(name, port, command, folder, "/readyz", variables, adds_block=True)


def tree_of(commit: str, folder: Path) -> str:
    """The source at a commit, for `PYTHONPATH`."""
    (tree := folder / f"tree-{commit}").mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    return str(tree)


def redis(folder: Path) -> Gateway:
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port := free_port()), "--appendonly", "yes"]
    return Gateway("Redis", port, command, folder, "")


def nginx(folder: Path, target: Gateway) -> Gateway:
    file, port = folder / "nginx.conf", free_port()
    file.write_text(_NGINX.format(folder=folder, upstream=target.port, port=port))
    command = [shutil.which("nginx") or "/usr/sbin/nginx", "-e", "stderr", "-c", str(file)]
    return Gateway("nginx", port, command, folder, "/counts")


def litellm(folder: Path, target: Gateway, peers: Path) -> Gateway:
    def model(shape: Shape) -> dict[str, str]:
        base = target.url + {"openai": "/v1", "anthropic": "", "gemini": "/v1beta"}[shape.vendor]
        return {"model": f"{shape.vendor}/{shape.model}", "api_base": base, "api_key": "dummy"}

    models = {shape.model: model(shape) for shape in SHAPES.values()}
    config = {
        "model_list": [{"model_name": name, "litellm_params": each} for name, each in models.items()],
        "litellm_settings": {"num_retries": 0},
    }
    (file := folder / "litellm.yaml").write_text(json.dumps(config))
    command = [str(peers / "litellm/bin/litellm"), "--config", str(file), "--host", "127.0.0.1"]
    command += ["--port", str(port := free_port()), "--num_workers", "1", "--telemetry", "False"]
    variables = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_OFFLINE}
    variables |= {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    variables["LITELLM_MASTER_KEY"] = key = f"sk-{secrets.token_hex(32)}"  # It does not start without one.
    login = {"authorization": f"Bearer {key}"}
    return Gateway("LiteLLM", port, command, folder, "/health/liveliness", variables, lambda shape: (shape.path, login))


def portkey(folder: Path, target: Gateway, peers: Path) -> Gateway:
    def way_in(shape: Shape) -> tuple[str, dict[str, str]]:
        """It has no route for Gemini's own API, which so takes the one on which it passes any request through."""
        provider = "google" if shape.vendor == "gemini" else shape.vendor
        headers = {"x-portkey-provider": provider, "x-portkey-custom-host": f"{target.url}/v1"}
        return shape.path.replace("/v1beta/", "/v1/"), headers

    script = peers / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    command = ["node", str(script), f"--port={(port := free_port())}", "--headless"]
    return Gateway("Portkey", port, command, folder, "/", way_in=way_in)
