"""Starts `agentbar serve` for a benchmark, on a free port and a store of its own."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

# A model on one CPU thread can take minutes over a long prompt.
TIMEOUT_SECONDS = 600


@contextmanager
def running_proxy(upstream: str, config: str = "") -> Iterator[httpx.Client]:
    """A client of the proxy. It adds the admin token to requests under /admin, and to no others."""
    token = secrets.token_hex()

    def authorise(request: httpx.Request) -> httpx.Request:
        if request.url.path.startswith("/admin/"):
            request.headers["authorization"] = f"Bearer {token}"
        return request

    # The user's own AGENTBAR_* settings would change what is measured.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AGENTBAR_")}
    with tempfile.TemporaryDirectory(prefix="agentbar-benchmark-") as folder:
        (file := Path(folder, "agentbar.toml")).write_text(config)
        log = Path(folder, "log")
        command = [sys.executable, "-m", "proxy.cli", "serve", "--upstream", upstream, "--port", "0"]
        command += ["--config", str(file), "--store", f"sqlite:///{folder}/state.db"]
        environment["AGENTBAR_ADMIN_TOKEN"] = token
        with (
            log.open("w") as errors,
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
        ):
            try:
                address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline() if process.stdout else "")
                if not address:
                    raise SystemExit(f"agentbar did not start:\n{log.read_text()}")
                with httpx.Client(
                    base_url=address[0], auth=authorise, timeout=TIMEOUT_SECONDS, trust_env=False
                ) as client:
                    client.get("/healthz").raise_for_status()
                    yield client
            finally:
                process.terminate()


def accepted(response: httpx.Response) -> httpx.Response:
    """Ends the run on an error, which must not be counted as an answer."""
    if not response.is_success:
        raise SystemExit(f"{response.request.url.path} answered {response.status_code}: {response.text[:500]}")
    return response
