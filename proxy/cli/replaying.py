"""`agentbar replay`, with its progress and its early end."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import aclosing, closing, contextmanager, nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from injectors.guards import Guards
from proxy.cli.replay_report import print_report, print_ways
from proxy.cli.tables import print_json
from proxy.config.loading import ConfigError, load_settings
from proxy.config.tenant import TenantSettings
from proxy.failure import CommandError, explained
from proxy.replay.comparison import Comparison, figures_of
from proxy.replay.sources import Sources, size_of
from proxy.replay.steps import RecordingError
from proxy.replay.terms import Terms
from proxy.replay.ways import MAIN_WAYS, WAYS
from proxy.simulator.caches import KINDS
from proxy.terminal import counted, printable
from proxy.wire.slices import Json

_QUIET_SECONDS = 10  # Between two lines of progress, where there is no terminal to draw a bar on.
_MOST_TABLES = 10
_INTERRUPTED = 130
_WOULD_REFUSE = 3


@contextmanager
def _ctrl_c() -> Iterator[threading.Event]:
    """The first lets the request under way finish, so that the work so far can be shown. A second ends the command."""

    def ask_to_stop(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, usual)

    stop = threading.Event()
    usual = signal.signal(signal.SIGINT, ask_to_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, usual)


class Meter:
    """Progress by the files' bytes, since their requests are not known until each is read."""

    def __init__(self) -> None:
        self.total = 1
        self._done, self._requests, self._said_at = 0.0, 0, time.monotonic()
        console = Console(stderr=True)
        self.bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        self._task = self.bar.add_task("Reading", total=None)

    def advance(self, size: float) -> None:
        self._done, self._requests = self._done + size, self._requests + 1
        share, words = min(0.99, self._done / self.total), f"Replayed {counted(self._requests, 'request')}"
        self.bar.update(self._task, description=words, completed=share, total=1)
        if self.bar.disable and time.monotonic() - self._said_at >= _QUIET_SECONDS:
            self._said_at = time.monotonic()
            print(f"{words}, about {share:.0%}", file=sys.stderr, flush=True)


def replay(
    files: list[Path],
    cache: str | None,
    prices: tuple[float | None, float | None],
    config: Path | None,
    tenant: str | None,
    as_json: bool,
    newest: int | None = None,
    all_ways: bool | None = None,
    strict: bool = False,
) -> None:
    """`all_ways` is None where the user has asked for no table of ways."""
    if cache is not None and cache not in KINDS:
        raise CommandError(f"--cache must be one of {', '.join(KINDS)}")
    with explained(ConfigError):
        settings = load_settings(config)
    if tenant and tenant not in settings.effective_tenants:
        raise CommandError(f"there is no tenant {tenant}; the config has {', '.join(settings.effective_tenants)}")
    terms = Terms(settings.effective_tenants[tenant] if tenant else settings.defaults, cache, *prices)
    rules = _rules_to_hold(terms.tenant) if strict else set()
    if all_ways is None and as_json:
        all_ways = True
    comparison = Comparison(terms, WAYS if all_ways else MAIN_WAYS, compares_alerts=all_ways is not None)
    meter = Meter()
    with closing(comparison.worker), explained(RecordingError), nullcontext() if meter.bar.disable else meter.bar:
        sources = Sources(files, newest)
        with _ctrl_c() as stop:
            asyncio.run(_compare(sources, comparison, meter, stop))
    for note in sources.notes:
        print(f"agentbar: {printable(note)}", file=sys.stderr)
    figures: Json = figures_of(comparison) | {"notes": sources.notes, "complete": not stop.is_set()}
    if as_json:
        print_json(figures)
    else:
        print_report(figures, has_config=config is not None)
        if all_ways is not None:
            print_ways(figures, by_file=len(comparison.tallies) <= len(files) <= _MOST_TABLES)
    if stop.is_set():
        raise CommandError("interrupted: these figures are of the requests replayed so far", _INTERRUPTED)
    if refused := sum(row["calls"] for row in figures["violations"] if row["rule"] in rules):
        raise CommandError(f"the rules would have refused {counted(refused, 'call')}", _WOULD_REFUSE)


def _rules_to_hold(tenant: TenantSettings) -> set[str]:
    """Those on trial too. Loops are looked for in any config, so they count only where they are enforced."""
    rules = {rule.name for rule in Guards(tenant).rules if rule.kind != "loops" or rule.kind in tenant.enforce}
    if not rules:
        raise CommandError("--strict needs a --config that has rules")
    return rules


async def _compare(sources: Sources, comparison: Comparison, meter: Meter, stop: threading.Event) -> None:
    meter.total = sum(map(size_of, sources.expected))
    for file, recordings in sources:
        share = size_of(file) / sum(len(recording.steps) for recording in recordings)
        for recording in recordings:
            async with aclosing(comparison.run(str(file), recording)) as steps:
                async for _ in steps:
                    meter.advance(share)
                    if stop.is_set():
                        return
