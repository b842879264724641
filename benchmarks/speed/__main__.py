"""`python -m benchmarks.speed PEERS`, where `peers.sh` has installed the peers. Prints Markdown tables."""

import argparse
import asyncio
import resource
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median, quantiles

import uvloop

from benchmarks.speed import gateways
from benchmarks.speed.capacity import most_streams
from benchmarks.speed.gateways import Gateway
from benchmarks.speed.load import AGENT, FOLLOWED, HUGE, SMALL, STREAM, Work
from benchmarks.speed.measures import Sample, around_step, per_request, slow_streams
from benchmarks.speed.shapes import SHAPES

_WORKS = {"small": SMALL, "agent": AGENT, "huge": HUGE, "stream": STREAM}
_SHARES = {
    SMALL.name: {"LiteLLM": 1 / 8, "Portkey": 1 / 2},
    AGENT.name: {"LiteLLM": 1 / 8, "Portkey": 1 / 2},
    HUGE.name: {"LiteLLM": 1 / 16},
    STREAM.name: {"LiteLLM": 1 / 10},
}
"""The most of each peer's CPU that we aim to take."""
_STARTS = 5
_OURS = "agentbar"
_ALL_ON = "With guards, repair and pruning"

Results = dict[Work, dict[str, Sample]]


def _title(work: Work) -> str:
    return f"{work.name}, {work.shape.dialect.name}"


def _table(title: str, results: Results, cell: Callable[[Sample, Sample], str]) -> None:
    """A row for each work, and a column for each gateway."""
    names = [name for name in next(iter(results.values()), {}) if name != "direct"]
    print(f"\n| {title} | " + " | ".join(names) + " |\n|---|" + "--:|" * len(names))
    for work, by_name in results.items():
        cells = (by_name[name].failure or cell(by_name[name], by_name["direct"]) for name in names)
        print(f"| {_title(work)} | " + " | ".join(cells) + " |", flush=True)


def _milliseconds(values: list[float]) -> str:
    return f"{median(values) * 1000:.3g}"


def _added(sample: Sample, direct: Sample) -> str:
    ours, theirs = (quantiles(each.latencies, n=100, method="inclusive") for each in (sample, direct))
    return " / ".join(f"{(ours[at] - theirs[at]) * 1000:.1f}" for at in (49, 98))


def _ratio(ours: list[float], theirs: list[float]) -> float:
    """Round by round, since the machine's speed drifts between rounds."""
    return median(one / other for one, other in zip(ours, theirs, strict=True))


@dataclass
class Run:
    folder: Path
    upstream: Gateway
    works: list[Work]
    rounds: int
    peers: Path | None
    release: str | None
    release_tree: str | None
    targets: list[str] = field(default_factory=list)

    def cpu(self) -> None:
        """Each API beside the peers and the release, at first sight too, and the memory after that."""
        compared = self._ours_and_release()
        if self.peers:
            compared += [peer(self.folder, self.upstream, self.peers) for peer in (gateways.litellm, gateways.portkey)]
        with self._measured(compared, self.works) as results:
            megabytes = {gateway.name: gateway.megabytes() for gateway in compared}
        _table("Added ms, p50 / p99", results, _added)
        self._compare("MB after the run", megabytes)
        for work, by_name in results.items():
            ours = by_name[_OURS]
            for name, most in (_SHARES[work.name] | {self.release: 1}).items():
                theirs, where = by_name.get(name or ""), ""
                if theirs and theirs.failure:
                    theirs = results.get(replace(work, shape=SHAPES["chat"]), {}).get(name or "")
                    where = " in chat, since it fails in this API"
                if theirs and theirs.cpu:
                    self._target(f"{_title(work)}: share of {name}'s CPU{where}", _ratio(ours.cpu, theirs.cpu), most)
            if (theirs := by_name.get("LiteLLM")) and theirs.first_sight_cpu and not work.streams:
                share = _ratio(ours.first_sight_cpu, theirs.first_sight_cpu)
                self._target(f"First sight of {_title(work)}: share of LiteLLM's CPU", share, 1)

    def settings(self) -> None:
        """What other settings cost in Chat Completions, and nginx as the floor."""
        everything = str(Path(__file__).with_name("everything_on.toml"))
        with gateways.redis(self.folder).running() as redis:
            compared = [
                self._agentbar(_OURS),
                self._agentbar("In append mode", AGENTBAR_MODE="append"),
                self._agentbar("On Redis", "--store", f"redis://127.0.0.1:{redis.port}"),
                self._agentbar(_ALL_ON, "--config", everything),
                replace(self._agentbar("Only relayed"), way_in=lambda shape: ("/v1/unread", {}), adds_block=False),
                gateways.nginx(self.folder, self.upstream),
            ]
            with self._measured(compared, [work for work in self.works if work.shape is SMALL.shape]) as results:
                for work, by_name in results.items():
                    ratio = _ratio(by_name[_ALL_ON].cpu, by_name[_OURS].cpu)
                    self._target(f"{_ALL_ON}, {work.name}: times the default", ratio, 1.3)
        with (
            self._agentbar("replace", AGENTBAR_MODE="replace").running() as replacing,
            self._agentbar("append", AGENTBAR_MODE="append", AGENTBAR_PLACEMENT="inline").running() as keeping,
        ):
            replaced, kept = asyncio.run(around_step([replacing, keeping], FOLLOWED, 500, self.rounds))
        self._target("Step 500 in append mode: times replace mode", kept / replaced, 1.3)

    def start(self) -> None:
        compared = self._ours_and_release()
        seconds: dict[str, list[float]] = {gateway.name: [] for gateway in compared}
        for gateway in compared * _STARTS:
            with gateway.running():
                seconds[gateway.name].append(gateway.start_seconds)
        self._compare("Seconds from start to ready", {name: median(each) for name, each in seconds.items()})

    def streams(self) -> None:
        """How many one worker carries, and what slow ones take of its memory."""
        carried = {}
        for gateway in self._ours_and_release():
            with gateway.running():
                carried[gateway.name] = float(uvloop.run(most_streams(gateway, self.upstream, 384)))
        self._compare("Streams of 50 chunks a second carried", carried, more_is_better=True)
        for work, streams in ((replace(SMALL, steps=2, streams=True), 1000), (STREAM, 500)):
            peaks = {}
            for gateway in self._ours_and_release():
                with gateway.running():
                    counts = asyncio.run(slow_streams(gateway, self.upstream, work, streams))
                    peaks[gateway.name] = gateway.peak_megabytes()
                if counts != (streams, streams):
                    raise SystemExit(f"{gateway.name}: of {streams} streams, {counts} were open at once and finished")
            self._compare(f"Peak MB with {streams} slow streams of {work.name.partition(',')[0]}", peaks)

    def _agentbar(self, name: str, *arguments: str, **variables: str) -> Gateway:
        return gateways.agentbar(name, self.folder, self.upstream, *arguments, **variables)

    def _ours_and_release(self) -> list[Gateway]:
        if not (self.release and self.release_tree):
            return [self._agentbar(_OURS)]
        return [self._agentbar(_OURS), self._agentbar(self.release, PYTHONPATH=self.release_tree)]

    @contextmanager
    def _measured(self, compared: list[Gateway], works: list[Work]) -> Iterator[Results]:
        """Prints their CPU times, and keeps them running meanwhile."""
        with ExitStack() as stack:
            everyone = [self.upstream, *(stack.enter_context(gateway.running()) for gateway in compared)]
            results = {work: asyncio.run(per_request(everyone, self.upstream, work, self.rounds)) for work in works}
            _table("CPU ms a request", results, lambda sample, _: _milliseconds(sample.cpu))
            if long := {work: by_name for work, by_name in results.items() if work.steps and not work.streams}:
                _table("CPU ms at first sight", long, lambda sample, _: _milliseconds(sample.first_sight_cpu))
            yield results

    def _compare(self, what: str, figures: dict[str, float], *, more_is_better: bool = False) -> None:
        print(f"\n{what}: " + ", ".join(f"{name} {figure:.4g}" for name, figure in figures.items()), flush=True)
        if self.release:
            ratio = figures[_OURS] / figures[self.release]
            self._target(f"{what}: how many times worse than {self.release}", 1 / ratio if more_is_better else ratio, 1)

    def _target(self, what: str, measured: float, most: float) -> None:
        self.targets.append(f"| {what} | {measured:.3g} | {most:.3g} | {'met' if measured <= most else 'MISSED'} |")


_PARTS = {part.__name__: part for part in (Run.cpu, Run.settings, Run.start, Run.streams)}


def _works(sizes: list[str], apis: list[str]) -> list[Work]:
    """The two smaller sizes in each API, and the others in Chat Completions alone."""
    works = (replace(_WORKS[size], shape=SHAPES[api]) for size in sizes for api in apis)
    return [work for work in works if work.shape is SMALL.shape or work.name in (SMALL.name, AGENT.name)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("peers", nargs="?", type=lambda path: Path(path).absolute())
    parser.add_argument("--against", metavar="COMMIT", help="an earlier version, which we must be no worse than")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=["cpu", "start", "streams"])
    for name, choices in (("sizes", _WORKS), ("apis", SHAPES)):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1], hard))
    with tempfile.TemporaryDirectory() as scratch, gateways.upstream(folder := Path(scratch)).running() as upstream:
        tree = gateways.tree_of(options.against, folder) if options.against else None
        works = _works(options.sizes, options.apis)
        run = Run(folder, upstream, works, options.rounds, options.peers, options.against, tree)
        for part in options.parts:
            _PARTS[part](run)
    print("\n| Target | Measured | At most | |\n|---|--:|--:|---|", *run.targets, sep="\n")


if __name__ == "__main__":
    main()
