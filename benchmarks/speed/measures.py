"""The measurements themselves."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from statistics import median

import aiohttp

from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import Conversation, Work, post

_BACKGROUND_SECONDS = 0.6  # Work that a gateway puts off, such as writing stats, is the request's too.
_OPEN_SECONDS = 120


@dataclass
class Sample:
    cpu: list[float] = field(default_factory=list)
    """Seconds for a request, one figure for each round."""
    first_sight_cpu: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    stored: list[float] = field(default_factory=list)
    failure: str = ""


async def _control(session: aiohttp.ClientSession, upstream: Gateway, path: str) -> dict[str, int]:
    async with session.get(upstream.url + path) as response:
        counts: dict[str, int] = await response.json(content_type=None) or {}
        return counts


async def _step(session: aiohttp.ClientSession, gateway: Gateway, conversation: Conversation) -> float:
    body, started = conversation.body(), time.perf_counter()
    async with post(session, gateway, body) as response:
        reply = await response.read()
    seconds = time.perf_counter() - started
    conversation.take(reply)
    return seconds


def _stored_bytes(gateway: Gateway) -> int:
    for file in gateway.folder.glob(".local/share/agentbar/state.db"):
        with closing(sqlite3.connect(file)) as db:
            sizes = (f"SELECT total(length(key) + length(value)) FROM {table}" for table in ("records", "pointers"))
            return sum(int(db.execute(sql).fetchone()[0]) for sql in sizes)
    return 0


async def _round(session: aiohttp.ClientSession, gateway: Gateway, upstream: Gateway, work: Work, into: Sample) -> None:
    conversation, before = Conversation(work), gateway.cpu_seconds()
    if work.steps:
        await _step(session, gateway, conversation)
        into.first_sight_cpu.append(gateway.cpu_seconds() - before)
    await asyncio.sleep(_BACKGROUND_SECONDS)
    await _control(session, upstream, "/counts")
    stored, before = _stored_bytes(gateway), gateway.cpu_seconds()
    for _ in range(work.requests):
        conversation = conversation if conversation.sent < work.steps_each else Conversation(work)
        into.latencies.append(await _step(session, gateway, conversation))
    await asyncio.sleep(_BACKGROUND_SECONDS)
    into.cpu.append((gateway.cpu_seconds() - before) / work.requests)
    into.stored.append((_stored_bytes(gateway) - stored) / work.requests)
    counts = await _control(session, upstream, "/counts")
    if counts["requests"] != work.requests or counts.get("with_block", 0) != work.requests * gateway.adds_block:
        raise SystemExit(f"{gateway.name}: of {work.requests} requests, the upstream counted {counts}")


async def per_request(gateways: list[Gateway], upstream: Gateway, work: Work, rounds: int) -> dict[str, Sample]:
    """Rounds are interleaved, since this machine's speed drifts. The first warms up, and is thrown away."""
    samples: dict[str, Sample] = defaultdict(Sample)
    async with aiohttp.ClientSession() as session:
        for number in range(rounds + 1):
            for gateway in [each for each in gateways if not samples[each.name].failure]:
                try:
                    await _round(session, gateway, upstream, work, samples[gateway.name] if number else Sample())
                except aiohttp.ClientResponseError as error:
                    samples[gateway.name].failure = f"answers {error.status}"
    return samples


async def around_step(gateways: list[Gateway], work: Work, step: int, rounds: int) -> list[float]:
    """Each gateway's CPU seconds for a request, near that step of a conversation that it has followed throughout."""
    conversations, samples = [Conversation(work) for _ in gateways], [list[float]() for _ in gateways]
    async with aiohttp.ClientSession() as session:
        for gateway, conversation in zip(gateways, conversations, strict=True):
            while conversation.sent < step - rounds * work.requests // 2:
                await _step(session, gateway, conversation)
        for _ in range(rounds):
            for gateway, conversation, sample in zip(gateways, conversations, samples, strict=True):
                await asyncio.sleep(_BACKGROUND_SECONDS)
                before = gateway.cpu_seconds()
                for _ in range(work.requests):
                    await _step(session, gateway, conversation)
                await asyncio.sleep(_BACKGROUND_SECONDS)
                sample.append((gateway.cpu_seconds() - before) / work.requests)
    return list(map(median, samples))


async def slow_streams(gateway: Gateway, upstream: Gateway, work: Work, streams: int) -> tuple[int, int]:
    """How many were open at once, and how many finished. Each is a conversation of its own."""
    bodies = [Conversation(work, "slow-stream").body() for _ in range(streams)]
    opened = asyncio.Queue[None]()

    async def stream(body: bytes) -> bool:
        async with post(session, gateway, body) as response:
            await response.content.readany()
            opened.put_nowait(None)
            return bool((await response.content.read()).endswith(b"[DONE]\n\n"))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await _control(session, upstream, "/gate/shut")
        await _control(session, upstream, "/counts")
        running = asyncio.gather(*map(stream, bodies), return_exceptions=True)
        deadline = time.monotonic() + _OPEN_SECONDS
        while opened.qsize() < streams and time.monotonic() < deadline and not running.done():
            await asyncio.sleep(0.1)
        at_once = opened.qsize()
        await _control(session, upstream, "/gate/open")
        finished = sum(result is True for result in await running)
        if (counts := await _control(session, upstream, "/counts")).get("with_block") != streams:
            raise SystemExit(f"of {streams} streams, the upstream counted {counts}")
        return at_once, finished
