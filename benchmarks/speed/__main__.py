"""`python -m benchmarks.speed PEERS`, where `peers.sh` has installed the peers. Prints Markdown tables."""

import argparse
import asyncio
import resource
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

import uvloop

from benchmarks.speed import gateways
from benchmarks.speed.capacity import most_streams
from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import AGENT, FOLLOWED, HUGE, SMALL, STREAM
from benchmarks.speed.measures import Sample, around_step, per_request, slow_streams

_WORKS = (SMALL, AGENT, HUGE, STREAM)
_STARTS = 3
_ALL_ON = "agentbar, guards, repair and pruning"

Results = dict[str, dict[str, Sample]]


def _table(title: str, results: Results, names: list[str], cell: Callable[[Sample, Sample], str]) -> None:
    print(f"\n| {title} | " + " | ".join(results) + " |\n|---|" + "--:|" * len(results))
    for name in names:
        cells = (by_name[name].failure or cell(by_name[name], by_name["direct"]) for by_name in results.values())
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def _milliseconds(values: list[float]) -> str:
    return f"{median(values) * 1000:.3g}" if values else ""


def _added(sample: Sample, direct: Sample) -> str:
    ours, theirs = (quantiles(each.latencies, n=100, method="inclusive") for each in (sample, direct))
    return " / ".join(f"{(ours[at] - theirs[at]) * 1000:.1f}" for at in (49, 98))


def _target(what: str, measured: float, most: float, unit: str = "") -> None:
    print(
        f"| {what} | {measured:.3g}{unit} | {most:.3g}{unit} | {'met' if measured <= most else 'MISSED'} |", flush=True
    )


def _report(results: Results, running: list[Gateway]) -> None:
    names = [gateway.name for gateway in running]
    _table("CPU ms a request", results, names, lambda sample, _: _milliseconds(sample.cpu))
    long = {work.name: results[work.name] for work in (AGENT, HUGE)}
    _table("CPU ms at first sight", long, names, lambda sample, _: _milliseconds(sample.first_sight_cpu))
    _table("Added ms, p50 / p99", results, names, _added)
    _table("Bytes stored a step", results, ["agentbar"], lambda sample, _: f"{median(sample.stored):.0f}")
    print("\n| After the run | MB |\n|---|--:|")
    print("\n".join(f"| {gateway.name} | {gateway.megabytes():.0f} |" for gateway in running))


def _cpu_targets(results: Results) -> None:
    print("\n| Target | Measured | At most | |\n|---|--:|--:|---|")
    cpu = {(work, name): median(each.cpu) for work, by in results.items() for name, each in by.items() if each.cpu}
    for work in _WORKS:
        for peer, most in (("LiteLLM", 1 / 20 if work is HUGE else 1 / 10), ("Portkey", 1 / 3)):
            if (work.name, peer) in cpu and not (peer == "Portkey" and work.streams):
                _target(f"{work.name}: share of {peer}'s CPU", cpu[work.name, "agentbar"] / cpu[work.name, peer], most)
    for work in (AGENT, HUGE):
        ours, theirs = (median(results[work.name][name].first_sight_cpu) for name in ("agentbar", "LiteLLM"))
        _target(f"First sight of {work.name}: times LiteLLM's CPU", ours / theirs, 1)
    for work in _WORKS:
        ratio = cpu[work.name, _ALL_ON] / cpu[work.name, "agentbar"]
        _target(f"{work.name} with guards, repair and pruning: times the default", ratio, 1.3)


def _late_step(folder: Path, upstream: Gateway, rounds: int) -> None:
    appending = {"AGENTBAR_MODE": "append", "AGENTBAR_REFRESH": "always", "AGENTBAR_PLACEMENT": "inline"}
    with (
        gateways.agentbar("replace", folder, upstream, AGENTBAR_MODE="replace").running() as replacing,
        gateways.agentbar("append", folder, upstream, **appending).running() as keeping,
    ):
        replaced, kept = asyncio.run(around_step([replacing, keeping], FOLLOWED, 500, rounds))
    _target(f"Step 500: append's {kept * 1000:.3g} ms over replace's {replaced * 1000:.3g}", kept / replaced, 1.3)


def _capacity(ours: Gateway, litellm: Gateway, upstream: Gateway) -> None:
    our_streams, their_streams = (uvloop.run(most_streams(each, upstream)) for each in (ours, litellm))
    what = f"Streams of 50 chunks a second that are carried: LiteLLM's {their_streams} over our {our_streams}"
    _target(what, their_streams / our_streams, 1 / 8)


def _start_seconds(gateway: Gateway) -> float:
    starts = []
    for _ in range(_STARTS):
        with gateway.running():
            starts.append(gateway.start_seconds)
    return median(starts)


def _streams(folder: Path, upstream: Gateway) -> None:
    for work, streams, most in ((replace(SMALL, steps=2, streams=True), 1000, 150), (STREAM, 500, 200)):
        with gateways.agentbar("agentbar", folder, upstream).running() as gateway:
            at_once, finished = asyncio.run(slow_streams(gateway, upstream, work, streams))
            what = f"{streams} slow streams of {work.name.partition(',')[0]}: {at_once} at once, {finished} finished"
            _target(f"{what}; peak memory", gateway.peak_megabytes(), most if finished == streams else 0, " MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=lambda path: Path(path).absolute())
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--quick", action="store_true", help="leave out nginx, Redis, two workers and the start")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1], hard))
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        upstream = stack.enter_context(gateways.upstream(folder).running())
        ours, litellm = (
            gateways.agentbar("agentbar", folder, upstream),
            gateways.litellm(folder, upstream, options.peers),
        )
        all_on = gateways.agentbar(
            _ALL_ON, folder, upstream, "--config", str(Path(__file__).with_name("everything_on.toml"))
        )
        compared = [ours, all_on, litellm, gateways.portkey(folder, upstream, options.peers)]
        if not options.quick:
            starts = _start_seconds(ours), _start_seconds(litellm)
            redis = stack.enter_context(gateways.redis(folder).running())
            compared[1:1] = [
                gateways.agentbar(
                    "agentbar, append", folder, upstream, AGENTBAR_MODE="append", AGENTBAR_REFRESH="always"
                ),
                gateways.agentbar("agentbar, Redis", folder, upstream, "--store", f"redis://127.0.0.1:{redis.port}"),
                gateways.agentbar("agentbar, 2 workers", folder, upstream, "--workers", "2"),
            ]
            # The same process on a route that it does not track: what uvicorn and aiohttp cost by themselves.
            bare = gateways.agentbar("agentbar, untracked route", folder, upstream)
            compared.insert(5, replace(bare, path="/v1/untracked", adds_block=False))
            compared.append(gateways.nginx(folder, upstream))
        running = [stack.enter_context(gateway.running()) for gateway in compared]
        everyone = [upstream, *running]
        results = {work.name: asyncio.run(per_request(everyone, upstream, work, options.rounds)) for work in _WORKS}
        _report(results, running)
        _cpu_targets(results)
        _late_step(folder, upstream, options.rounds)
        _capacity(ours, litellm, upstream)
        if not options.quick:
            _target(f"Start to ready, {starts[0]:.2f} s against {starts[1]:.1f} s", starts[0] / starts[1], 1 / 8)
        _streams(folder, upstream)


if __name__ == "__main__":
    main()
