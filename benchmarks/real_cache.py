"""Measures the proxy against the prefix cache of a real llama.cpp server. See docs/benchmarks.md."""

import argparse
import json
import random
import time
from collections.abc import Iterator
from typing import NamedTuple

import httpx

from benchmarks.histories import history, tool
from benchmarks.proxy_process import TIMEOUT_SECONDS, accepted, running_proxy
from benchmarks.repair import CARELESS, REPAIRED, WELL_MADE, careless
from proxy.wire.slices import Json

_TURNS = 12
_CHAT = "/v1/chat/completions"
_SYSTEM = "You are a coding agent. Read the code before you change it."
_REQUEST = "Find out why the date parser test fails."
_PATH: Json = {"type": "string"}
_TOOLS = [tool("read_file", "Read a file", path=_PATH), tool("run_tests", "Run a test file", path=_PATH)]
# The mode to ask for, and a model's name. llama.cpp ignores the name; the proxy takes the placement from it.
_WAYS = {"replace": ("replace", "local"), "append": ("append", "local"), "auto, as Qwen": ("auto", "qwen2.5")}
_IN_SYSTEM_PROMPT = "system prompt"
_REPAIRING = '[defaults]\nrepair = ["clock", "tool_order"]'
_MOST_WITH_REPAIR = 1.10  # Times what a well-made app recomputes, beside the blocks.


class Tokens(NamedTuple):
    prompt: int
    cached: int
    output: int

    @property
    def recomputed(self) -> int:
        return self.prompt - self.cached


class Turn(NamedTuple):
    tokens: Tokens
    block: str = ""
    """The fresh one, if any."""


def request_at(turn: int, model: str = "local", status: str = "") -> Json:
    steps = [
        ("read_file", {"path": f"src/part{n}.py"}, f"def parse{n}(text):\n    return text.split('-')[{n}].strip()")
        if n % 3
        else ("run_tests", {"path": f"tests/test_part{n}.py"}, f"collected {n + 4} items\n{n + 4} passed in 0.{n}2s")
        for n in range(turn)
    ]
    messages = history(f"{_SYSTEM}\n\n{status}".strip(), _REQUEST, steps)
    # Each way starts cold, whatever the one before left in the server.
    return {"model": model, "messages": messages, "tools": _TOOLS, "max_tokens": 1, "cache_prompt": turn > 0}


def reported(response: httpx.Response) -> Tokens:
    """Read here and not by the proxy's own code, which is what is being checked."""
    is_stream = "event-stream" in accepted(response).headers["content-type"]
    lines = response.text.splitlines()
    usage: Json = {}
    for body in (
        [json.loads(line[5:]) for line in lines if line.startswith("data: {")] if is_stream else [response.json()]
    ):
        usage |= (body.get("response") or body.get("message") or body).get("usage") or {}
    if "prompt_tokens" in usage:
        return Tokens(
            usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"], usage["completion_tokens"]
        )
    if (read := usage.get("cache_read_input_tokens")) is not None:
        return Tokens(usage["input_tokens"] + read, read, usage["output_tokens"])
    return Tokens(usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"])


def through(proxy: httpx.Client, mode: str, model: str) -> Iterator[Turn]:
    for turn in range(_TURNS):
        headers = {"x-conversation-id": mode, "x-agentbar-mode": mode}
        response = proxy.post(_CHAT, json=request_at(turn, model), headers=headers)
        tokens, is_fresh = reported(response), response.headers["x-agentbar-result"].startswith("injected")
        yield Turn(tokens, proxy.get(f"/admin/conversations/{mode}").json()["block"] if is_fresh else "")


def size_of(server: httpx.Client, block: str) -> int:
    """In the server's tokens, with the role markers that its template puts around a message."""

    def size(messages: list[Json]) -> int:
        prompt = accepted(server.post("/apply-template", json={"messages": messages})).json()["prompt"]
        return len(accepted(server.post("/tokenize", json={"content": prompt})).json()["tokens"])

    messages = request_at(1)["messages"]
    return size([*messages, {"role": "user", "content": block}]) - size(messages) if block else 0


def over_budget(server: httpx.Client, turns: list[Turn], direct: list[Turn], may_redo_step: bool) -> list[int]:
    """The requests, counted from 1, that recomputed more than direct did by more than they may."""
    sizes = [turn.tokens.prompt for turn in direct]
    steps = [size - before for before, size in zip([sizes[0], *sizes], sizes, strict=False)]
    return [
        number
        for number, (turn, plain, step) in enumerate(zip(turns, direct, steps, strict=True), 1)
        if turn.tokens.recomputed - plain.tokens.recomputed > size_of(server, turn.block) + step * may_redo_step
    ]


def compare(server: httpx.Client, proxy: httpx.Client, sent: list[Tokens]) -> Iterator[str]:
    """Prints the table, adds what went through the proxy to `sent`, and yields what is wrong."""
    direct = [Turn(reported(server.post(_CHAT, json=request_at(turn)))) for turn in range(_TURNS)]
    proxied = {name: list(through(proxy, *way)) for name, way in _WAYS.items()}
    sent += (turn.tokens for turns in proxied.values() for turn in turns)
    in_system = [
        Turn(reported(server.post(_CHAT, json=request_at(turn, status=block))), block)
        for turn, (_, block) in enumerate(proxied["replace"])
    ]
    print("| Status | Fresh blocks | Prompt tokens | Cached | Recomputed | Hit rate | Requests over budget |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, turns in {"direct": direct, _IN_SYSTEM_PROMPT: in_system, **proxied}.items():
        prompt, cached, _ = map(sum, zip(*(turn.tokens for turn in turns), strict=True))
        blocks = sum(bool(turn.block) for turn in turns)
        over = over_budget(server, turns, direct, may_redo_step=name in ("replace", _IN_SYSTEM_PROMPT))
        tokens = f"{prompt:,} | {cached:,} | {prompt - cached:,} | {cached / prompt:.0%}"
        print(f"| {name} | {blocks} | {tokens} | {len(over)} |")
        if name in proxied and (over or not blocks):
            yield f"{name}: requests {over} recomputed too much" if over else f"{name}: no request got a block"
        elif name == _IN_SYSTEM_PROMPT and not over:
            yield "a status in the system prompt kept to the budget, so the check shows nothing: is the cache on?"


def with_repair(server: httpx.Client, proxy: httpx.Client) -> Iterator[str]:
    """Prints the table for an app with a clock, shuffled tools and no id, and yields what is wrong."""
    chance, start = random.Random(0), time.time()
    bodies = [careless(request_at(turn), start + 4 * turn, chance) for turn in range(_TURNS)]
    ways = {
        WELL_MADE: [Turn(reported(server.post(_CHAT, json=request_at(turn)))) for turn in range(_TURNS)],
        CARELESS: [Turn(reported(server.post(_CHAT, json=body))) for body in bodies],
        REPAIRED: [_unnamed_turn(proxy, body) for body in bodies],
    }
    print("\n| App | Recomputed | Of that, blocks | The rest, relative |\n|---|--:|--:|--:|")
    for name, turns in ways.items():
        recomputed = sum(turn.tokens.recomputed for turn in turns)
        blocks = sum(size_of(server, turn.block) for turn in turns)
        relative = (recomputed - blocks) / sum(turn.tokens.recomputed for turn in ways[WELL_MADE])
        print(f"| {name} | {recomputed:,} | {blocks:,} | {relative:.2f} |")
        if name == REPAIRED and relative > _MOST_WITH_REPAIR:
            yield f"with repair, {relative:.2f} times as much was recomputed"
        elif name == CARELESS and relative <= _MOST_WITH_REPAIR:
            yield "the careless app lost nothing without repair, so the check shows nothing: is the cache on?"


def _unnamed_turn(proxy: httpx.Client, body: Json) -> Turn:
    tokens = reported(response := proxy.post(_CHAT, json=body))
    conversation, thread = (response.headers[f"x-agentbar-{name}"] for name in ("conversation", "thread"))
    state = proxy.get(f"/admin/conversations/{conversation}", params={"thread": thread}).json()
    return Turn(tokens, state["block"] if response.headers["x-agentbar-result"].startswith("injected") else "")


def in_each_dialect(proxy: httpx.Client, sent: list[Tokens]) -> Iterator[str]:
    function, messages = _TOOLS[0]["function"], [{"role": "user", "content": "Say hello."}]
    bodies: dict[str, Json] = {
        _CHAT: {"messages": messages, "tools": _TOOLS[:1], "max_tokens": 8, "stream_options": {"include_usage": True}},
        "/v1/responses": {"input": messages, "tools": [{"type": "function", **function}], "max_output_tokens": 8},
        "/v1/messages": {
            "messages": messages,
            "tools": [{"name": function["name"], "input_schema": function["parameters"]}],
            "max_tokens": 8,
        },
    }
    print("\n| Route | Streamed | Proxy | Prompt tokens | Cached | Output |\n|---|---|---|--:|--:|--:|")
    for path, body in bodies.items():
        for stream in (False, True):
            headers = {"x-conversation-id": f"dialect-{len(sent)}", "x-agentbar-facts": '{"goal": "Greet"}'}
            response = proxy.post(path, json=body | {"model": "local", "stream": stream}, headers=headers)
            sent.append(tokens := reported(response))
            result = response.headers["x-agentbar-result"]
            print(f"| {path} | {'yes' if stream else 'no'} | {result} | {' | '.join(map(str, tokens))} |")
            if not tokens.output or not result.startswith("injected"):
                yield f"{path}: {tokens.output} tokens came back, and the proxy said {result!r}"


def in_stats(proxy: httpx.Client, sent: list[Tokens]) -> Iterator[str]:
    stats = accepted(proxy.get("/admin/stats")).json()
    ours = (stats["requests"], stats["cache"]["input_tokens"], stats["cache"]["read_tokens"], stats["output_tokens"])
    theirs = (len(sent), *map(sum, zip(*sent, strict=True)))
    print(f"\nRequests, prompt, cached and output tokens\n  the server:   {theirs}\n  /admin/stats: {ours}")
    if ours != theirs:
        yield "/admin/stats differs from what the server reported"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real_cache", description=__doc__)
    parser.add_argument("--url", required=True, help="of llama-server, such as http://127.0.0.1:8089")
    url = parser.parse_args().url.rstrip("/").removesuffix("/v1")
    sent: list[Tokens] = []
    try:
        with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS) as server, running_proxy(url) as proxy:
            faults = [*compare(server, proxy, sent), *in_each_dialect(proxy, sent), *in_stats(proxy, sent)]
            with running_proxy(url, _REPAIRING) as repairing:
                faults += with_repair(server, repairing)
    except httpx.TransportError as error:
        raise SystemExit(f"no answer from {url}: {error}") from error
    if faults:
        raise SystemExit("\n".join(f"FAILED: {fault}" for fault in faults))


if __name__ == "__main__":
    main()
