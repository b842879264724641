"""`agentbar replay`."""

import asyncio
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from proxy.cli.failure import CommandError, explained
from proxy.cli.lines import count, percent
from proxy.cli.tables import print_json, print_table
from proxy.config.loading import ConfigError, load_settings
from proxy.config.tenant import TenantSettings
from proxy.replay.recordings import Recording, RecordingError, read_recordings
from proxy.replay.running import WAYS, Tally, run
from proxy.simulator.caches import KINDS
from proxy.wire.slices import Json

_LABELS = {"system_prompt": "status in the system prompt"}


def replay(
    files: list[Path], cache: str, prices: tuple[float, float], config: Path | None, tenant: str | None, as_json: bool
) -> None:
    if cache not in KINDS:
        raise CommandError(f"--cache must be one of {', '.join(KINDS)}")
    with explained(ConfigError, RecordingError):
        settings = load_settings(config)
        recordings = {str(file): read_recordings(file) for file in files}
    if tenant and tenant not in settings.effective_tenants:
        raise CommandError(f"there is no tenant {tenant}; the config has {', '.join(settings.effective_tenants)}")
    tallies = asyncio.run(
        _run_all(recordings, settings.effective_tenants[tenant] if tenant else settings.defaults, cache)
    )
    by_file = {name: _figures([ways], prices) for name, ways in tallies.items()}
    overall = _figures(list(tallies.values()), prices)
    conversations = sum(map(len, recordings.values()))
    if as_json:
        method = {"simulated": True, "cache": cache, "read_price": prices[0], "write_price": prices[1]}
        print_json(method | {"conversations": conversations, "ways": overall, "files": by_file})
        return
    print(f"Simulated: a {cache} cache, cold for each conversation, at four characters a token.")
    print(f"Input bill at {prices[0]} a read and {prices[1]} a write; conversations: {conversations}.")
    for name, ways in (by_file | {"all files": overall} if len(by_file) > 1 else by_file).items():
        headings = (Path(name).name, "requests", "input", "hit rate", "relative bill", "conversations alerted")
        print_table(headings, (_row(way, figures) for way, figures in ways.items()), words=(0, 5))


async def _run_all(
    files: dict[str, list[Recording]], tenant: TenantSettings, cache: str
) -> dict[str, dict[str, Tally]]:
    tallies = {name: {way: Tally() for way in WAYS} for name in files}
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=sum(len(each.steps) for file in files.values() for each in file))
        for name, recordings in files.items():
            for recording in recordings:
                async for _ in run(recording, tenant, cache, tallies[name]):
                    progress.advance(task)
    return tallies


def _figures(files: list[dict[str, Tally]], prices: tuple[float, float]) -> dict[str, Json]:
    direct, figures = sum(ways["direct"].bill(*prices) for ways in files), {}
    for way in WAYS:
        tallies = [ways[way] for ways in files]
        sent, bill = sum(each.input for each in tallies), sum(each.bill(*prices) for each in tallies)
        kinds = sorted({kind for each in tallies for kind in each.alerts})
        figures[way] = {
            "requests": sum(each.requests for each in tallies),
            "blocks": sum(each.blocks for each in tallies),
            "input_tokens": sent,
            "hit_rate": sum(each.read for each in tallies) / sent if sent else None,
            "bill": bill,
            "relative_bill": bill / direct if direct else None,
            "alerts": {kind: sum(each.alerts[kind] for each in tallies) for kind in kinds},
        }
    return figures


def _row(way: str, figures: Json) -> list[str]:
    alerts = ", ".join(f"{kind} {number}" for kind, number in figures["alerts"].items())
    bill = "unknown" if figures["relative_bill"] is None else f"{figures['relative_bill']:.3f}"
    tokens = count(figures["requests"]), count(figures["input_tokens"])
    return [_LABELS.get(way, way), *tokens, percent(figures["hit_rate"]), bill, alerts]
