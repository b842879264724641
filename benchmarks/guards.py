"""`python -m benchmarks.guards`: the proxy's CPU for a streamed reply under guards, against the same reply without."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from secrets import token_hex
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks.proxy_process import accepted, serving
from proxy.simulator import gemini, replies
from proxy.simulator.caches import Tokens
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

_PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}
_RULE = '[[defaults.rules]]\nname = "r{}"\non = "{}"\n'
_ON_ARGUMENTS = _RULE.format(0, "pay") + 'require = "args.amount < `100`"'
_LIMIT = 'enforce = ["limits"]\ntools.pay = { limit = 1, per = "id" }'
_TARGETS = ("Bash(git push{0} *)", "Bash(tool{0} * --force*)", "Edit(secret{0}/**)", "Read(**/key{0}.pem)", "pay{0}")
_FIFTY = "".join(_RULE.format(n, _TARGETS[n % 5].format(n)) for n in range(50))
_PAYMENTS = [ToolUse("pay", {"id": f"A{n}", "amount": 5}, f"c{n}") for n in range(500)]
_LONG = [ToolUse("pay", {"id": "A", "amount": 5, "note": "if (a) { return {id: a} }\n" * 3850}, "c")]
_COMMAND = [ToolUse("Bash", {"command": "cd app && git status --short | head -20 && pytest -q tests/test_a.py"}, "c")]


class Case(NamedTuple):
    name: str
    config: str
    say: Say
    requests: int = 7
    has_id: bool = False


CASES = [
    Case("500 calls, a rule", _ON_ARGUMENTS, Say(calls=_PAYMENTS)),
    Case("500 calls, a limit", _LIMIT, Say(calls=_PAYMENTS)),
    Case("500 calls, a limit that replicas share", _LIMIT, Say(calls=_PAYMENTS), 3, has_id=True),
    Case("100 KB of arguments", _ON_ARGUMENTS, Say(calls=_LONG)),
    Case("a command, 50 rules", _FIFTY, Say("I will run the tests now. " * 8, _COMMAND), 200, has_id=True),
]


class _Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    events: tuple[bytes, ...] = ()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        for event in (*self.events, b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            time.sleep(0.00005)  # A model writes more slowly than we read, so events come one by one.


def _request(dialect: str) -> Json:
    words, names = f"Do task {token_hex(8)}.", ("pay", "Bash", *(f"pay{n}" for n in range(4, 50, 5)))
    if dialect == "gemini":
        tools = [{"functionDeclarations": [{"name": name} for name in names]}]
        return {"contents": [{"role": "user", "parts": [{"text": words}]}], "tools": tools}
    history = {"input" if dialect == "responses" else "messages": [{"role": "user", "content": words}]}
    return history | {"model": "m", "stream": True, "tools": [{"type": "function", "name": name} for name in names]}


def _events(dialect: str, say: Say) -> list[bytes]:
    if dialect == "gemini":
        return gemini.stream(gemini.whole(say, Tokens(10, 0, 0)), as_events=True)
    return replies.stream(dialect, replies.whole(dialect, say, Tokens(10, 0, 0)), with_usage=True)


@contextmanager
def _proxy(upstream: str, config: str) -> Iterator[tuple[httpx.Client, int]]:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "agentbar.toml")).write_text(f"[defaults]\n{config}")
        with (
            serving(upstream=upstream, config=str(file), store=f"sqlite:///{folder}/db", admin_token=token_hex()) as it,
            httpx.Client(base_url=it[0], timeout=120, trust_env=False) as client,
        ):
            yield client, it[1]


def _milliseconds(client: httpx.Client, pid: int, dialect: str, case: Case) -> float:
    clock = ~pid << 3 | 2  # The process's own CPU clock.
    before, headers = time.clock_gettime(clock), {"x-conversation-id": token_hex(8)} if case.has_id else {}
    reply = accepted(client.post(_PATHS[dialect], json=_request(dialect), headers=headers))
    if reply.content.count(json.dumps(case.say.calls[0].name).encode()) < len(case.say.calls):
        raise SystemExit(f"{case.name}: a call was refused")
    return (time.clock_gettime(clock) - before) * 1000


def main(cases: list[Case]) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{server.server_port}"
    print("| Reply | API | Unguarded, ms | Guarded, ms | Ratio |\n|---|---|---|---|---|")
    for case in cases:
        with ExitStack() as stack:
            proxies = [stack.enter_context(_proxy(upstream, config)) for config in ("", case.config)]
            for dialect in _PATHS:
                _Upstream.events = tuple(_events(dialect, case.say))
                pairs = [[_milliseconds(*each, dialect, case) for each in proxies] for _ in range(case.requests)]
                plain, guarded = map(median, zip(*pairs, strict=True))
                print(f"| {case.name} | {dialect} | {plain:.1f} | {guarded:.1f} | {guarded / plain:.2f} |", flush=True)


if __name__ == "__main__":
    main(CASES)
