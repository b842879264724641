"""How many streams at a model's pace one worker carries before it delays their chunks."""

import asyncio
import re
import time
from dataclasses import replace
from statistics import quantiles

import aiohttp

from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import SMALL, Conversation, post
from benchmarks.speed.upstream import PACED_SECONDS

MAX_DELAY_SECONDS = 0.05
_WORK = replace(SMALL, steps=2, streams=True)
_SENT_AT = re.compile(rb'"at (\d+\.\d{5}) ')
_OPENING_SECONDS = 1.5  # The streams begin spread over this time.
_CLOSE_ENOUGH = 1.15


async def most_streams(gateway: Gateway, upstream: Gateway, first_guess: int) -> int:
    """Doubles the number until the added delay is too long, and then narrows it down."""
    carried, too_many = 0, 0
    while not too_many or too_many > max(carried * _CLOSE_ENOUGH, carried + 1):
        streams = (carried + too_many) // 2 if too_many else carried * 2 or first_guess
        # Sent directly as well, unless the delay is short enough without taking that off.
        delay = await _p99_delay(gateway, streams)
        if delay < MAX_DELAY_SECONDS or delay - await _p99_delay(upstream, streams) < MAX_DELAY_SECONDS:
            carried = streams
        else:
            too_many = streams
    return carried


async def _p99_delay(gateway: Gateway, streams: int) -> float:
    """Of the chunks that were sent while all the streams were open."""
    delays: list[float] = []
    started = time.monotonic()

    async def read(number: int) -> None:
        await asyncio.sleep(number / streams * _OPENING_SECONDS)
        async with post(session, gateway, _WORK.shape, Conversation(_WORK, "paced-stream").body()) as response:
            async for chunk in response.content.iter_any():
                now, sent = time.monotonic(), map(float, _SENT_AT.findall(chunk))
                delays.extend(now - at for at in sent if _OPENING_SECONDS + 0.5 < at - started < PACED_SECONDS)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*map(read, range(streams)))
    return quantiles(delays, n=100)[98] if len(delays) > 1 else float("inf")
