"""Memory and store size over many conversations, and after they have expired.

    python -m benchmarks.conversations [--conversations 100000] [--retention 3m] [--store redis://127.0.0.1:6379]

Runs `agentbar serve` in append mode in front of the simulated provider. Each conversation has two requests, and a
system prompt, tool and request of its own, so that it adds to every table that the proxy keeps. Every other one has
an id. Give it a Redis that holds nothing else, since the whole server is measured.
"""

import argparse
import asyncio
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from redis import Redis

from benchmarks.proxy_process import serving
from proxy.config.values import seconds
from proxy.server.loopback import on_loopback
from proxy.simulator.caches import PrefixCache
from proxy.simulator.provider import Seen, SimulatedProvider
from proxy.simulator.replies import Call, Say
from state_store import sqlite_path

_SETTINGS = {"mode": "append", "refresh": "always", "store_timeout": "30s"}
_CLIENTS = 8
_SAMPLES = 10
_PER_MODEL = 50  # Conversations. That is still enough names to fill every table of them.
_SWEEP_SECONDS = 5
_MB = 1 << 20


def forgetful_provider() -> SimulatedProvider:
    def script(seen: Seen) -> Say:
        provider.seen.clear()
        provider.cache = PrefixCache()
        return Say(calls=[Call(seen.body["tools"][0]["function"]["name"], {"path": f"src/{len(seen.items)}.py"})])

    provider = SimulatedProvider(script)
    return provider


async def converse(session: aiohttp.ClientSession, url: str, number: int) -> None:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": f"You work on project {number}. " + "Be careful. " * 40},
        {"role": "user", "content": f"Fix test number {number}."},
    ]
    tools = [{"type": "function", "function": {"name": f"read_{number}", "parameters": {"type": "object"}}}]
    headers = {"x-conversation-id": f"c{number}"} if number % 2 else {}
    for _ in range(2):
        body = {"model": f"model-{number // _PER_MODEL}", "messages": messages, "tools": tools}
        async with session.post(f"{url}/v1/chat/completions", json=body, headers=headers) as response:
            if response.status != 200 or response.headers["x-agentbar-result"] != "injected":
                raise SystemExit(f"conversation {number}: {response.status} {response.headers['x-agentbar-result']}")
            reply = (await response.json())["choices"][0]["message"]
        messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": f"ok {number}"}]


def store_bytes(store: str) -> int:
    if file := sqlite_path(store):
        with suppress(FileNotFoundError):
            return file.stat().st_size + Path(f"{file}-wal").stat().st_size
        return file.stat().st_size
    with Redis.from_url(store) as server:
        memory: Any = server.info("memory")
        return int(memory["used_memory"])


async def measure(conversations: int, store: str, retention: str) -> None:
    settings = _SETTINGS | {"store": store, "retention": retention, "admin_token": secrets.token_hex()}
    async with on_loopback(forgetful_provider()) as upstream, aiohttp.ClientSession() as session:
        with serving(upstream=upstream, **settings) as (url, pid):
            process, started = psutil.Process(pid), time.monotonic()

            def sample(label: str) -> None:
                rss, stored, age = process.memory_info().rss / _MB, store_bytes(store) / _MB, time.monotonic() - started
                print(f"| {label} | {age:.0f} | {rss:.1f} | {stored:.1f} |", flush=True)

            async def client(numbers: Iterator[int]) -> None:
                for number in numbers:
                    await converse(session, url, number)

            print("| Conversations | Seconds | Proxy RSS, MB | Store, MB |\n|--:|--:|--:|--:|")
            for part in range(_SAMPLES):
                batch = range(conversations * part // _SAMPLES, conversations * (part + 1) // _SAMPLES)
                await asyncio.gather(*map(client, [iter(batch)] * _CLIENTS))
                sample(f"{batch.stop:,}")
            busy = sum(process.cpu_times()[:2])
            await asyncio.sleep(seconds(retention) * 1.1 + _SWEEP_SECONDS)  # Redis keeps its index a tenth longer.
            sample("all expired")
            print(f"\nProxy CPU, with its start: {busy / (2 * conversations) * 1000:.2f} ms a request")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--retention", default="3m")
    parser.add_argument("--store", help="by default a new SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options.conversations, options.store or f"sqlite:///{folder}/state.db", options.retention))


if __name__ == "__main__":
    main()
