"""Starts `agentbar serve` for a benchmark, on a free port."""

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
def serving(**settings: str) -> Iterator[tuple[str, int]]:
    """Gives its address and process id. `settings` become AGENTBAR_* variables."""
    # The user's own AGENTBAR_* settings would change what is measured.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AGENTBAR_")}
    environment |= {f"AGENTBAR_{name.upper()}": value for name, value in settings.items()}
    command = [sys.executable, "-m", "proxy.cli", "serve", "--port", "0"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline() if process.stdout else "")
            if not address:
                log.seek(0)
                raise SystemExit(f"agentbar did not start:\n{log.read()}")
            yield address[0], process.pid
        finally:
            process.terminate()


@contextmanager
def running_proxy(upstream: str, config: str = "") -> Iterator[httpx.Client]:
    """A client of a proxy with a store of its own. It adds the admin token to requests under /admin alone."""
    token = secrets.token_hex()

    def authorise(request: httpx.Request) -> httpx.Request:
        if request.url.path.startswith("/admin/"):
            request.headers["authorization"] = f"Bearer {token}"
        return request

    with tempfile.TemporaryDirectory(prefix="agentbar-benchmark-") as folder:
        (file := Path(folder, "agentbar.toml")).write_text(config)
        store = f"sqlite:///{folder}/state.db"
        with (
            serving(upstream=upstream, config=str(file), store=store, admin_token=token) as (address, _),
            httpx.Client(base_url=address, auth=authorise, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
        ):
            client.get("/healthz").raise_for_status()
            yield client


def accepted(response: httpx.Response) -> httpx.Response:
    """Ends the run on an error, which must not be counted as an answer."""
    if not response.is_success:
        raise SystemExit(f"{response.request.url.path} answered {response.status_code}: {response.text[:500]}")
    return response
