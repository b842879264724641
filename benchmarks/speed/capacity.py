"""How many streams at a model's pace one worker carries before it delays their chunks."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import replace
from statistics import quantiles

import aiohttp

from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import SMALL, Conversation, post
from benchmarks.speed.upstream import PACED_CHUNKS_A_SECOND, PACED_SECONDS

MAX_DELAY_SECONDS = 0.05
_WORK = replace(SMALL, steps=2, streams=True)
_SENT_AT = re.compile(rb'"at (\d+\.\d{5}) ')
_OPENING_SECONDS = 1.5  # The streams begin spread over this time.
_ALL_OPEN_SECONDS = 2
_LEAST_PACE = 0.9
_CLOSE_ENOUGH = 1.15


async def most_streams(gateway: Gateway, upstream: Gateway, first_guess: int) -> int:
    """Doubles the number until the added delay is too long, and then narrows it down."""
    carried, too_many = 0, 0
    while not too_many or too_many > max(carried * _CLOSE_ENOUGH, carried + 1):
        streams = (carried + too_many) // 2 if too_many else carried * 2 or first_guess
        delay = await _p99_delay(gateway, streams)
        if MAX_DELAY_SECONDS <= delay < 2 * MAX_DELAY_SECONDS:  # Past that, the load itself would be all we measure.
            delay -= await _p99_delay(upstream, streams)
        if delay < MAX_DELAY_SECONDS:
            carried = streams
        else:
            too_many = streams
    return carried


async def _p99_delay(gateway: Gateway, streams: int) -> float:
    """Of the chunks that were sent while all the streams were open. Endless where those fell short of their pace."""
    delays: list[float] = []
    started = time.monotonic()

    async def read(number: int) -> None:
        await asyncio.sleep(number / streams * _OPENING_SECONDS)
        async with post(session, gateway, _WORK.shape, Conversation(_WORK, "paced-stream").body()) as response:
            async for chunk in response.content.iter_any():
                now, sent = time.monotonic(), map(float, _SENT_AT.findall(chunk))
                delays.extend(now - at for at in sent if _ALL_OPEN_SECONDS < at - started < PACED_SECONDS)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        with suppress(TimeoutError):
            async with asyncio.timeout(PACED_SECONDS + 0.5):
                await asyncio.gather(*map(read, range(streams)), return_exceptions=True)
    await asyncio.sleep(1)  # For the gateway to end the streams that were left.
    due = streams * PACED_CHUNKS_A_SECOND * (PACED_SECONDS - _ALL_OPEN_SECONDS)
    return quantiles(delays, n=100)[98] if len(delays) >= due * _LEAST_PACE else float("inf")
