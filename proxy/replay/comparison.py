"""Sums up the figures of recordings, in each of the ways that `replay` compares."""

from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from proxy.dialects.usage import Usage
from proxy.replay.findings import OUTCOMES, Findings, refusals
from proxy.replay.steps import Recording, Step
from proxy.replay.terms import Prices, Terms, model_of
from proxy.replay.ways import SAVING, Player
from proxy.replay.worker import Worker
from proxy.wire.slices import Json

_WORKERS_WAYS = ("saving", "append")


@dataclass(slots=True)
class Bill:
    requests: int = 0
    input: int = 0
    read: int = 0
    blocks: int = 0
    findings: list[Findings] = field(default_factory=list)
    charged: float = 0
    """The bill at each request's own prices, in tokens of plain input."""
    usd: float = 0
    unpriced: int = 0

    def charge(self, *rounds: tuple[Usage, Prices]) -> None:
        for usage, prices in rounds:
            self.requests += 1
            self.input += usage.input or 0
            self.read += usage.read or 0
            self.charged += (bill := prices.bill(usage))
            self.usd += bill * (prices.usd or 0)
            self.unpriced += prices.usd is None


class Comparison:
    """The figures of every recording that it has run."""

    def __init__(self, terms: Terms, ways: Sequence[str], *, compares_alerts: bool) -> None:
        """Without `compares_alerts`, only the `default` way's state is read after each request."""
        self.ways = ways
        self.tallies: dict[str, dict[str, Bill]] = {}
        """By file and way."""
        self.recorded = Bill()
        """What the logs themselves say of their requests."""
        self.models: dict[str, Json] = {}
        """By model, its number of requests, and the cache and the prices of its first."""
        self._terms, self._player = terms, Player(terms, ways if compares_alerts else ("default",))
        self.worker = Worker(self._player)

    async def run(self, file: str, recording: Recording) -> AsyncGenerator[None, None]:
        """Yields after each step, when every way has had the same requests."""
        bills = self.tallies.setdefault(file, {way: Bill() for way in self.ways})
        found = {way: Findings(file, recording.name, recording.outcome, recording.holds_requests) for way in self.ways}
        for way, bill in bills.items():
            bill.findings.append(found["replace" if way == "system_prompt" else way])
        shares = self.worker.give(recording, theirs := [way for way in self.ways if way in _WORKERS_WAYS])
        ours = [way for way in self.ways if not (shares and way in theirs)]
        async with aclosing(self._player.play(recording, ours)) as steps:
            for step in recording.steps:
                played = await anext(steps) | (self.worker.take() if shares else {})
                for way, each in played.items():
                    bills[way].blocks += bool(each.block) and step.say.status == 200
                    bills[way].charge(*each.rounds)
                    if each.head:
                        found[way].see(step, each.head, each.report, each.block)
                self._note(step, recording, played["direct"].now)
                yield

    def _note(self, step: Step, recording: Recording, now: float) -> None:
        if (model := model_of(step)) not in self.models:
            prices, cache = self._terms.prices(model, 1, now), self._terms.cache_for(step, recording.shows_markers).kind
            self.models[model] = {"requests": 0, "cache": cache, "read_price": prices.read, "write_price": prices.write}
            self.models[model]["usd_per_million"] = prices.usd and round(prices.usd * 1e6, 6)
        self.models[model]["requests"] += 1
        if step.usage and step.usage.input:
            self.recorded.charge((step.usage, self._terms.prices(model, step.usage.input, now)))


def figures_of(comparison: Comparison) -> Json:
    """As `replay --json` prints them."""
    files = comparison.tallies
    found = [each for ways in files.values() for each in ways["default"].findings]
    commonest = max(comparison.models.values(), key=lambda model: model["requests"])
    outcomes: Counter[str] = Counter()
    for each in found:
        outcomes[each.outcome] += each.count
    return {
        "simulated": True,
        **{key: commonest[key] for key in ("cache", "read_price", "write_price")},
        "conversations": outcomes.total(),
        "ways": _ways(list(files.values())),
        "files": {name: _ways([ways]) for name, ways in files.items()},
        "models": comparison.models,
        "recorded": _totals([comparison.recorded]) if comparison.recorded.requests else None,
        "saving_settings": SAVING,
        "alerts": [alert for each in found for alert in each.alerts.values()],
        "red_checks": [check for each in found for check in each.red_checks.values()],
        "block": max(found, key=lambda each: each.weight).example,
        "outcomes": {name: outcomes[name] for name in OUTCOMES},
        "violations": refusals(found),
    }


def _ways(files: list[dict[str, Bill]]) -> dict[str, Json]:
    totals = {way: _totals([ways[way] for ways in files]) for way in files[0]}
    direct = totals["direct"]
    # Dollars weigh a dear model against a cheap one, as tokens cannot.
    measure = "cost_usd" if direct["cost_usd"] and not direct["requests_without_price"] else "bill"
    for way, figures in totals.items():
        found = [each for ways in files for each in ways[way].findings]
        alerts = Counter(kind for each in found for _, kind in {key[:2] for key in each.alerts})
        figures["blocks"] = sum(ways[way].blocks for ways in files)
        figures["relative_bill"] = (figures[measure] or 0) / direct[measure] if direct[measure] else None
        figures["saved_usd"] = None if direct["cost_usd"] is None else direct["cost_usd"] - (figures["cost_usd"] or 0)
        figures["alerts"] = dict(sorted(alerts.items()))
        figures["reasons"] = dict(sum((each.reasons for each in found), Counter[str]()))
    return totals


def _totals(tallies: list[Bill]) -> Json:
    requests, sent = sum(each.requests for each in tallies), sum(each.input for each in tallies)
    unpriced = sum(each.unpriced for each in tallies)
    return {
        "requests": requests,
        "input_tokens": sent,
        "hit_rate": sum(each.read for each in tallies) / sent if sent else None,
        "bill": sum(each.charged for each in tallies),
        "cost_usd": sum(each.usd for each in tallies) if unpriced < requests else None,
        "requests_without_price": unpriced,
    }
