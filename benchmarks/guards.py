"""`python -m benchmarks.guards`: the proxy's CPU for a reply under guards, against the same reply without."""

import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from secrets import token_hex
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks.proxy_process import accepted, serving
from benchmarks.speed.shapes import SHAPES
from proxy.simulator import gemini, replies
from proxy.simulator.caches import Tokens
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

_PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "messages": "/v1/messages",
    "gemini": "/v1beta/models/m:{}",
}
_RULE = '[[defaults.rules]]\nname = "r{}"\non = "{}"\n'
_ON_ARGUMENTS = _RULE.format(0, "pay") + 'require = "args.amount < `100`"'
_LIMIT = 'enforce = ["limits"]\ntools.pay = { limit = 1, per = "id" }'
_TARGETS = ("Bash(git push{0} *)", "Bash(tool{0} * --force*)", "Edit(secret{0}/**)", "Read(**/key{0}.pem)", "pay{0}")
_FIFTY = "".join(_RULE.format(n, _TARGETS[n % 5].format(n)) for n in range(50))
_PAYMENTS = [ToolUse("pay", {"id": f"A{n}", "amount": 5}, f"c{n}") for n in range(500)]
_LONG = [ToolUse("pay", {"id": "A", "amount": 5, "note": "if (a) { return {id: a} }\n" * 3850}, "c")]
_COMMAND = [ToolUse("Bash", {"command": "cd app && git status --short | head -20 && pytest -q tests/test_a.py"}, "c")]
_SCRIPT = [ToolUse("Bash", {"command": 'cd "$(git rev-parse --show-toplevel)" && pytest -q tests/test_*.py'}, "c")]


class Case(NamedTuple):
    name: str
    config: str
    say: Say
    requests: int = 7
    has_id: bool = False
    is_a_later_step: bool = False
    """The request brings the result of the command before, and no command is like another."""


CASES = [
    Case("500 calls, a rule", _ON_ARGUMENTS, Say(calls=_PAYMENTS)),
    Case("500 calls, a limit", _LIMIT, Say(calls=_PAYMENTS)),
    Case("500 calls, a limit that replicas share", _LIMIT, Say(calls=_PAYMENTS), has_id=True),
    Case("100 KB of arguments", _ON_ARGUMENTS, Say(calls=_LONG)),
    Case("a command, 50 rules", _FIFTY, Say("I will run the tests now. " * 8, _COMMAND), 200, has_id=True),
    Case("a command that expands, 50 rules", _FIFTY, Say("I will run the tests now. " * 8, _SCRIPT), 200, has_id=True),
    Case("the same in a later step", _FIFTY, Say("I will run the tests now. " * 8, _SCRIPT), 100, True, True),
]


class _Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    media_type, pieces = b"", [b""]

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ntransfer-encoding: chunked\r\n\r\n" % self.media_type)
        for piece in (*self.pieces, b""):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            time.sleep(0.00005)  # A model writes more slowly than we read, so events come one by one.


def _request(dialect: str, streams: bool, task: str, turns: list[Json]) -> Json:
    words, names = f"Do task {task}.", ("pay", "Bash", *(f"pay{n}" for n in range(4, 50, 5)))
    if dialect == "gemini":
        tools = [{"functionDeclarations": [{"name": name} for name in names]}]
        return {"contents": [{"role": "user", "parts": [{"text": words}]}, *turns], "tools": tools}
    history = {"input" if dialect == "responses" else "messages": [{"role": "user", "content": words}, *turns]}
    return history | {"model": "m", "stream": streams, "tools": [{"type": "function", "name": each} for each in names]}


def _whole(dialect: str, say: Say) -> Json:
    tokens = Tokens(10, 0, 0)
    return gemini.whole(say, tokens) if dialect == "gemini" else replies.whole(dialect, say, tokens)


def _answered(dialect: str, say: Say) -> list[Json]:
    """A reply and its command's result, as turns of a history."""
    shape = SHAPES[dialect]
    items = shape.dialect.reply_items(_whole(dialect, say))
    return [*items, shape.result(items[-1], "3 passed in 0.1s")]


def _unlike_any_other(say: Say) -> Say:
    """So that no cache has its command."""
    command = say.calls[0].arguments["command"].replace("test_", f"test_{token_hex(3)}")
    return Say(say.text, [ToolUse("Bash", {"command": command}, token_hex(8))])


def _reply(dialect: str, streams: bool, say: Say) -> tuple[bytes, list[bytes]]:
    whole = _whole(dialect, say)
    if not streams:
        return b"application/json", [json.dumps(whole).encode()]
    events = gemini.stream(whole, as_events=True) if dialect == "gemini" else replies.stream(dialect, whole, True)
    return b"text/event-stream", events


@contextmanager
def _proxy(upstream: str, config: str) -> Iterator[tuple[httpx.Client, int]]:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "agentbar.toml")).write_text(f"[defaults]\n{config}")
        with (
            serving(upstream=upstream, config=str(file), store=f"sqlite:///{folder}/db", admin_token=token_hex()) as it,
            httpx.Client(base_url=it[0], timeout=120, trust_env=False) as client,
        ):
            yield client, it[1]


def _milliseconds(client: httpx.Client, pid: int, dialect: str, streams: bool, case: Case) -> float:
    clock, task = ~pid << 3 | 2, token_hex(8)  # The process's own CPU clock.
    path = _PATHS[dialect].format("streamGenerateContent?alt=sse" if streams else "generateContent")

    def send(turns: list[Json]) -> float:
        before, headers = time.clock_gettime(clock), {"x-conversation-id": task} if case.has_id else {}
        reply = accepted(client.post(path, json=_request(dialect, streams, task, turns), headers=headers))
        if reply.content.count(json.dumps(case.say.calls[0].name).encode()) < len(case.say.calls):
            raise SystemExit(f"{case.name}: a call was refused")
        time.sleep(0.002)  # The clock of a process that is still running lacks all since it last woke.
        return (time.clock_gettime(clock) - before) * 1000

    if not case.is_a_later_step:
        return send([])
    _Upstream.media_type, _Upstream.pieces = _reply(dialect, streams, first := _unlike_any_other(case.say))
    send([])
    _Upstream.media_type, _Upstream.pieces = _reply(dialect, streams, _unlike_any_other(case.say))
    return send(_answered(dialect, first))


def main(cases: list[Case]) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{server.server_port}"
    print("| Reply | API | Streamed | Unguarded, ms | Guarded, ms | Ratio |\n|---|---|---|---|---|---|")
    for case in cases:
        with ExitStack() as stack:
            proxies = [stack.enter_context(_proxy(upstream, config)) for config in ("", case.config)]
            for streams, api in product((True, False), _PATHS):
                _Upstream.media_type, _Upstream.pieces = _reply(api, streams, case.say)
                pairs = [[_milliseconds(*each, api, streams, case) for each in proxies] for _ in range(case.requests)]
                plain, guarded = map(median, zip(*pairs, strict=True))
                print(f"| {case.name} | {api} | {streams} | {plain:.1f} | {guarded:.1f} | {guarded / plain:.2f} |")


if __name__ == "__main__":
    main(CASES)
