"""`agentbar replay`."""

import asyncio
import sys
import threading
from contextlib import aclosing
from pathlib import Path

from proxy.cli.progress import Meter, ctrl_c
from proxy.cli.replay_report import print_report
from proxy.cli.tables import print_json
from proxy.config.loading import ConfigError, load_settings
from proxy.failure import CommandError, explained
from proxy.replay.figures import figures_of
from proxy.replay.running import MAIN_WAYS, WAYS, Comparison
from proxy.replay.sources import Sources, size_of
from proxy.replay.steps import RecordingError
from proxy.replay.terms import Terms
from proxy.simulator.caches import KINDS
from proxy.terminal import printable

_MOST_TABLES = 10
_INTERRUPTED = 130


def replay(
    files: list[Path],
    cache: str | None,
    prices: tuple[float | None, float | None],
    config: Path | None,
    tenant: str | None,
    as_json: bool,
    newest: int | None = None,
    all_ways: bool | None = None,
) -> None:
    """Without `all_ways`, only the table of a coding agent's own logs is kept to the three main ways."""
    if cache is not None and cache not in KINDS:
        raise CommandError(f"--cache must be one of {', '.join(KINDS)}")
    with explained(ConfigError):
        settings = load_settings(config)
    if tenant and tenant not in settings.effective_tenants:
        raise CommandError(f"there is no tenant {tenant}; the config has {', '.join(settings.effective_tenants)}")
    terms = Terms(settings.effective_tenants[tenant] if tenant else settings.defaults, cache, *prices)
    if all_ways is None and as_json:
        all_ways = True
    with explained(RecordingError), Meter() as meter:
        sources = Sources(files, newest)
        with ctrl_c() as stop:
            comparison = asyncio.run(_compare(sources, terms, all_ways, meter, stop))
    for note in sources.notes:
        print(f"agentbar: {printable(note)}", file=sys.stderr)
    figures = figures_of(comparison) | {"notes": sources.notes, "complete": not stop.is_set()}
    if as_json:
        print_json(figures)
    else:
        print_report(
            figures, has_config=config is not None, by_file=len(comparison.tallies) <= len(files) <= _MOST_TABLES
        )
    if stop.is_set():
        raise CommandError("interrupted: these figures are of the requests replayed so far", _INTERRUPTED)


async def _compare(
    sources: Sources, terms: Terms, all_ways: bool | None, meter: Meter, stop: threading.Event
) -> Comparison:
    comparison = Comparison(terms, WAYS if all_ways else MAIN_WAYS)
    meter.total = sum(map(size_of, sources.expected))
    for file, recordings in sources:
        if all_ways is None and not comparison.tallies and not recordings[0].client:
            comparison.ways = WAYS
        share = size_of(file) / sum(len(recording.steps) for recording in recordings)
        for recording in recordings:
            async with aclosing(comparison.run(str(file), recording)) as steps:
                async for _ in steps:
                    meter.advance(share)
                    if stop.is_set():
                        return comparison
    return comparison
