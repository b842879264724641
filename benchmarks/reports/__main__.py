"""How long filters and a month's report take over many conversations, and what they do to streams meanwhile.

    python -m benchmarks.reports [--conversations 100000] [--store redis://127.0.0.1:6379] [--untagged]

Fills the store, starts `agentbar serve` on it, and keeps ten streams going through that one worker while it asks.
Give it a Redis that holds nothing else.
"""

import argparse
import asyncio
import json
import secrets
import statistics
import tempfile
import time

import aiohttp
from starlette.types import Receive, Scope, Send

from benchmarks.proxy_process import serving
from benchmarks.reports.month import fill
from proxy.server.loopback import on_loopback

_STREAMS = 10
_CHUNKS = 50
_CHUNK_SECONDS = 0.02
_REPEATS = 3
_QUERIES = (
    "GET conversations",
    "GET conversations?since=7d",
    "GET conversations?q=abc",
    "GET conversations?label=user:u7",
    "GET conversations?label=app:support",
    "GET conversations?alert=open",
    "GET conversations?cause=first_request",
    "GET stats?since=30d&by=day",
    "GET stats?since=30d&by=label:user&format=csv",
    "DELETE conversations?label=user:u8",
)


async def upstream(scope: Scope, receive: Receive, send: Send) -> None:
    """Streams words at a steady pace. Each is the time at which it was sent."""
    if scope["type"] != "http":
        return
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    for _ in range(_CHUNKS):
        event = json.dumps({"choices": [{"index": 0, "delta": {"content": f"{time.monotonic()} "}}]})
        await send({"type": "http.response.body", "body": f"data: {event}\n\n".encode(), "more_body": True})
        await asyncio.sleep(_CHUNK_SECONDS)
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def stream_for_ever(session: aiohttp.ClientSession, delays: list[float]) -> None:
    tools = [{"type": "function", "function": {"name": "read"}}]
    while True:
        messages = [{"role": "user", "content": secrets.token_hex()}]
        body = {"model": "gpt-4o", "stream": True, "messages": messages, "tools": tools}
        async with session.post("/v1/chat/completions", json=body) as response:
            if (result := response.headers.get("x-agentbar-result")) != "injected":
                raise RuntimeError(f"a stream got {response.status}, {result}")
            async for line in response.content:
                if line.startswith(b"data: {"):
                    delays.append(time.monotonic() - float(json.loads(line[6:])["choices"][0]["delta"]["content"]))


async def ask(session: aiohttp.ClientSession, query: str, token: str) -> tuple[float, int]:
    """The seconds that it took, and how many conversations or groups it found."""
    (method, path), started = query.split(), time.monotonic()
    async with session.request(method, f"/admin/{path}", headers={"authorization": f"Bearer {token}"}) as response:
        response.raise_for_status()
        text, seconds = await response.text(), time.monotonic() - started
    if "csv" in path:
        return seconds, text.count("\n") - 1
    answer = json.loads(text)
    return seconds, len(answer["groups"]) if "groups" in answer else answer.get("total", answer.get("erased"))


def print_row(name: str, answers: list[tuple[float, int]], delays: list[float]) -> None:
    seconds = [each for each, _ in answers]
    timing = f"{answers[0][1]:,} | {seconds[0]:.2f} | {statistics.median(seconds):.2f}" if answers else " | | "
    late = sorted(delays) or [float("nan")]
    print(f"| {name} | {timing} | {late[len(late) * 99 // 100] * 1000:.0f} | {late[-1] * 1000:.0f} |", flush=True)
    delays.clear()


async def measure(store: str, conversations: int, *, is_tagged: bool) -> None:
    await fill(store, conversations, is_tagged=is_tagged)
    token, delays = secrets.token_hex(), list[float]()
    async with on_loopback(upstream) as address:
        with serving(upstream=address, store=store, admin_token=token) as (url, _):
            async with aiohttp.ClientSession(url) as session, asyncio.TaskGroup() as group:
                streams = [group.create_task(stream_for_ever(session, delays)) for _ in range(_STREAMS)]
                await asyncio.sleep(3)
                delays.clear()
                print("| Query | Found | First, s | Median, s | Chunks' delay, p99, ms | Worst, ms |")
                print("|---|--:|--:|--:|--:|--:|")
                await asyncio.sleep(3)
                print_row("None", [], delays)
                for query in _QUERIES if is_tagged else ["GET conversations?alert=open"]:
                    answers = [await ask(session, query, token) for _ in range(_REPEATS if "GET" in query else 1)]
                    await asyncio.sleep(2 * _CHUNK_SECONDS)  # For chunks that it has held up.
                    print_row(f"`{query}`", answers, delays)
                for stream in streams:
                    stream.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--store", help="by default a new SQLite file")
    parser.add_argument("--untagged", action="store_true", help="as a version without filters left the store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or f"sqlite:///{folder}/state.db"
        asyncio.run(measure(store, options.conversations, is_tagged=not options.untagged))


if __name__ == "__main__":
    main()
