"""How much of the store a request takes, over coding runs of 500 steps.

Few real runs are that long, so each is made of several, one after another in one thread, as if compacted in between.
"""

import argparse
import asyncio
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import redis
from xxhash import xxh3_128_hexdigest

from benchmarks.chaos.cluster import running_redis
from benchmarks.real_runs import CLIENTS, read_runs, recorded_proxy, requests_of
from proxy.wire.slices import Json, decode_object, write

_START = 1_800_000_000
_SECONDS_BETWEEN_LOGS = 60


class Request(NamedTuple):
    dialect: str
    seconds: float
    """Since the request before."""
    body: bytes
    reply: bytes


def requests_in(log: Json) -> Iterator[Request]:
    before = None
    for _, times, body, reply in requests_of(log, CLIENTS[log["dialect"]][0]):
        tokens = times.get("usage") or {}
        usage = {"input_tokens": tokens.get("plain", 0), "output_tokens": len(reply) // 4}
        usage |= {"cache_read_input_tokens": tokens.get("read", 0), "cache_creation_input_tokens": tokens.get("write")}
        billed = decode_object(reply) | {"id": f"msg_{xxh3_128_hexdigest(body)}", "usage": usage}
        seconds = _SECONDS_BETWEEN_LOGS if before is None else max(0, times["t"] - before)
        yield Request(log["dialect"], seconds, body, write(billed))
        before = times["t"]


async def send(requests: Iterator[Request], steps: int, store: str, mode: str) -> int:
    """Gives how many were sent. Each `steps` of them are one conversation."""
    world: dict[str, Any] = {"now": _START}
    defaults, sent = {"mode": mode, "prices": {"*": {"input": 3, "output": 15}}}, 0
    async with recorded_proxy(world, defaults, store) as (http, runtime):
        for request in requests:
            dialect, agent, id_header = CLIENTS[request.dialect]
            world |= {"now": world["now"] + request.seconds, "reply": request.reply}
            session = f"{sent // steps:08}-0000-4000-8000-000000000000"
            headers = {"user-agent": agent, id_header: session, "x-agentbar-thread": "t000000"}
            (await http.post(next(iter(dialect.paths)), content=request.body, headers=headers)).raise_for_status()
            await runtime.stats.flush()
            sent += 1
    return sent


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.store_size", description=__doc__)
    parser.add_argument("runs", type=Path, help="a folder of logs, as `benchmarks.real_runs` reads them")
    parser.add_argument("--steps", type=int, default=500, help="of each conversation")
    parser.add_argument("--requests", type=int, default=2000, help="at most")
    arguments = parser.parse_args()
    if not (logs := list(chain(*read_runs(arguments.runs)))):
        parser.error(f"{arguments.runs} has no logs")

    def sent_to(store: str, mode: str) -> int:
        requests = islice(chain.from_iterable(map(requests_in, logs)), arguments.requests)
        return asyncio.run(send(requests, arguments.steps, store, mode))

    print("| Bytes a request | SQLite's file | Redis's memory |\n|---|--:|--:|")
    for mode in ("replace", "append"):
        with tempfile.TemporaryDirectory() as folder, running_redis(folder) as (url, _):
            sent = sent_to(f"sqlite:///{folder}/state.db", mode)
            with redis.Redis.from_url(url) as client:
                sent_to(url, mode)
                full = client.info("memory")["used_memory"]
                client.flushall()
                grown = full - client.info("memory")["used_memory"]
            print(f"| {mode} | {Path(folder, 'state.db').stat().st_size // sent:,} | {grown // sent:,} |")


if __name__ == "__main__":
    main()
