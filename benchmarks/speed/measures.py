"""The measurements themselves."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

import aiohttp

from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import Conversation, Work, post

_BACKGROUND_SECONDS = 0.6  # Work that a gateway puts off, such as writing stats, is the request's too.
_LOGGING_SECONDS = 0.1  # Some log a request after its reply.
_OPEN_SECONDS = 120


@dataclass
class Sample:
    cpu: list[float] = field(default_factory=list)
    """Seconds for a request, one figure for each round."""
    first_sight_cpu: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)
    failure: str = ""


async def _control(session: aiohttp.ClientSession, upstream: Gateway, path: str) -> dict[str, int]:
    async with session.get(upstream.url + path) as response:
        counts: dict[str, int] = await response.json(content_type=None) or {}
        return counts


async def _step(session: aiohttp.ClientSession, gateway: Gateway, conversation: Conversation) -> float:
    body, started = conversation.body(), time.perf_counter()
    async with post(session, gateway, conversation.work.shape, body) as response:
        reply = await response.read()
    seconds = time.perf_counter() - started
    conversation.take(reply)
    return seconds


async def _round(
    session: aiohttp.ClientSession, gateway: Gateway, upstream: Gateway, work: Work, into: Sample
) -> float:
    """Sends one round's requests. Gives the gateway's CPU seconds before them."""
    conversation, before = Conversation(work), gateway.cpu_seconds()
    if work.steps:
        await _step(session, gateway, conversation)
        await asyncio.sleep(_LOGGING_SECONDS)
        into.first_sight_cpu.append(gateway.cpu_seconds() - before)
    await _control(session, upstream, "/counts")
    before = gateway.cpu_seconds()
    for _ in range(work.requests):
        conversation = conversation if conversation.sent < work.steps_each else Conversation(work)
        into.latencies.append(await _step(session, gateway, conversation))
    counts = await _control(session, upstream, "/counts")
    if counts["requests"] != work.requests or counts.get("with_block", 0) != work.requests * gateway.adds_block:
        raise SystemExit(f"{gateway.name}: of {work.requests} requests, the upstream counted {counts}")
    return before


async def _note_cpu(gateway: Gateway, before: float, requests: int, into: Sample) -> None:
    await asyncio.sleep(_BACKGROUND_SECONDS)
    into.cpu.append((gateway.cpu_seconds() - before) / requests)


async def per_request(gateways: list[Gateway], upstream: Gateway, work: Work, rounds: int) -> dict[str, Sample]:
    """Rounds are interleaved, since this machine's speed drifts. The first warms up, and is thrown away."""
    samples: dict[str, Sample] = defaultdict(Sample)
    async with aiohttp.ClientSession() as session:
        for number in range(rounds + 1):
            noting = []
            for gateway in [each for each in gateways if not samples[each.name].failure]:
                sample = samples[gateway.name] if number else Sample()
                try:
                    before = await _round(session, gateway, upstream, work, sample)
                    noting.append(asyncio.create_task(_note_cpu(gateway, before, work.requests, sample)))
                except aiohttp.ClientResponseError as error:
                    samples[gateway.name].failure = f"answers {error.status}"
            await asyncio.gather(*noting)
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
        async with post(session, gateway, work.shape, body) as response:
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
