"""Other wordings of the block, tried by a relay that stands between the proxy and the model."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any

import httpx

from benchmarks.proxy_process import TIMEOUT_SECONDS
from injectors.block import OPEN

HEADER = "x-wording"

Replacement = str | Callable[[re.Match[str]], str]

# By kind and name: a pattern in the block, and what takes its place.
ALTERNATIVES: dict[str, dict[str, tuple[str, Replacement]]] = {
    "count": {
        "calls:": (r"tools: ", "calls: "),
        "name=N": (r"\b(read|search|edit) (\d)", r"\1=\2"),
    },
    "limit": {
        "calls left": (r"(\d) of (\d) used", lambda used: f"{used[0]}, {int(used[2]) - int(used[1])} left"),
        "another tool": (r"do not call it again", "use another tool"),
        "stop": (r"alert: .*", "alert: STOP. The limit is reached. Your next call must use a different tool"),
    },
    "failing": {
        "different call": (r"do not repeat it unchanged", "make a different call now"),
        "another tool": (r"do not repeat it unchanged", "use another tool"),
        "no arguments": (r"(error: \w+) \{.*?\}", r"\1"),
        "no error line": (r"error: .*\n", ""),
    },
    "next_item": {
        "[next]": (r"(?s)\[pending\](.*)", r"[next]\1"),
        "next:": (r"(?s)  \d \[pending\] (.*)", r"next: \1"),
    },
}


def reworded(content: str, pattern: str, replacement: Replacement) -> str:
    before, tag, block = content.rpartition(OPEN)
    return before + tag + re.sub(pattern, replacement, block)


@contextmanager
def relay(upstream: str) -> Iterator[str]:
    """Gives the base URL for the proxy to use. Requests name their wording in `HEADER`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if kind_and_name := self.headers.get(HEADER):
                kind, name = kind_and_name.split("/")
                last = body["messages"][-1]
                last["content"] = reworded(last["content"], *ALTERNATIVES[kind][name])
            key = {"authorization": value} if (value := self.headers.get("authorization")) else {}
            response = client.post("chat/completions", json=body, headers=key)
            self.send_response(response.status_code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

        def log_message(self, *arguments: Any) -> None:
            pass

    with (
        httpx.Client(base_url=upstream, timeout=TIMEOUT_SECONDS) as client,
        HTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
