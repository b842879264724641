"""The bursts of a run, and the faults that strike during them."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial

import aiohttp

from benchmarks.chaos.agent import Agent
from benchmarks.chaos.cast import cast
from benchmarks.chaos.cluster import REPLICAS, Cluster
from benchmarks.chaos.records import Record
from benchmarks.chaos.upstream import Upstream

Strike = Callable[[], Awaitable[None]]

_REQUEST_SECONDS = 120
_ADMIN_READERS = 8


async def run(seed: int, conversations: int, processes: ExitStack) -> Record:
    upstream, dice = Upstream(), random.Random(f"{seed} faults")
    # With no connection reused, a cut can only be the proxy's doing.
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http, upstream.listening() as address:
        cluster = Cluster(processes, address)
        agents = [Agent(seed, role, cluster, upstream, http) for role in cast(seed, conversations)]
        for strikes in _schedule(cluster, dice):
            dice.shuffle(order := list(agents))
            burst = asyncio.gather(*(agent.burst() for agent in order))
            # Faults are timed by progress, so that they land inside the burst on a machine of any speed.
            due = upstream.arrivals + dice.uniform(0.2, 0.8) * len(agents)
            while upstream.arrivals < due and not burst.done():
                await asyncio.sleep(0.002)
            await asyncio.gather(burst, *(strike() for strike in strikes))
        await asyncio.gather(*(agent.step() for agent in agents))
        for first in range(0, len(agents), _ADMIN_READERS):
            await asyncio.gather(*(agent.read_counts() for agent in agents[first : first + _ADMIN_READERS]))
    return Record([agent.thread for agent in agents], cluster.faults)


def _schedule(cluster: Cluster, dice: random.Random) -> list[list[Strike]]:
    """What strikes in each burst. The first pause is shorter than `store_timeout`, and the others are longer."""
    short, middling, long = (partial(cluster.pause_store, seconds) for seconds in (0.15, 0.6, 1.5))
    one, other = (partial(cluster.kill_and_restart, number) for number in dice.sample(range(REPLICAS), 2))
    bursts: list[list[Strike]] = [[one], [long], [cluster.reload], [other, middling], [short, cluster.reload], [long]]
    dice.shuffle(bursts)
    return [[], *bursts]
