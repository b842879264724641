"""Runs recordings in each of the ways that `replay` compares, and sums up their figures."""

from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import is_
from typing import Any

from msgspec import Raw

from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage
from proxy.replay.findings import OUTCOMES, Findings, refusals
from proxy.replay.rig import Rig
from proxy.replay.steps import Recording, Step
from proxy.replay.terms import Prices, Terms, model_of
from proxy.wire.slices import Json, as_object, as_objects, raw, write

WAYS = ("direct", "system_prompt", "replace", "append", "default", "saving")
MAIN_WAYS = ("direct", "default", "saving")
_SAVING: dict[str, Any] = {"repair": ["clock", "tool_order"], "prune": "auto"}
"""What the `saving` way adds to the config."""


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

    def charge(self, usage: Usage, prices: Prices) -> None:
        self.requests += 1
        self.input += usage.input or 0
        self.read += usage.read or 0
        self.charged += (bill := prices.bill(usage))
        self.usd += bill * (prices.usd or 0)
        self.unpriced += prices.usd is None


class _BodyWriter:
    """Encodes a run of bodies. Each list begins with the very objects that the last one did, whose bytes are kept."""

    def __init__(self) -> None:
        self._lists: dict[str, tuple[list[Any], list[Raw]]] = {}

    def write(self, body: Json) -> bytes:
        return write({name: self._list(name, each) if isinstance(each, list) else each for name, each in body.items()})

    def _list(self, name: str, members: list[Any]) -> list[Raw]:
        before, encoded = self._lists.get(name, ([], []))
        known = sum(takewhile(bool, map(is_, members, before)))
        encoded[known:] = map(raw, members[known:])
        self._lists[name] = members, encoded
        return encoded


class Comparison:
    """The figures of every recording that it has run."""

    def __init__(self, terms: Terms, ways: Sequence[str], *, compares_alerts: bool) -> None:
        """Without `compares_alerts`, only the `default` way's state is read after each request."""
        self.ways = ways
        self._watched = ways if compares_alerts else ("default",)
        self.tallies: dict[str, dict[str, Bill]] = {}
        """By file and way."""
        self.recorded = Bill()
        """What the logs themselves say of their requests."""
        self.models: dict[str, Json] = {}
        """By model, its number of requests, and the cache and the prices of its first."""
        self._terms = terms

    async def run(self, file: str, recording: Recording) -> AsyncGenerator[None, None]:
        """Yields after each step, when every way has had the same requests."""
        bills = self.tallies.setdefault(file, {way: Bill() for way in self.ways})
        found = {way: Findings(file, recording.name, recording.outcome, recording.holds_requests) for way in self.ways}
        for way, bill in bills.items():
            bill.findings.append(found["replace" if way == "system_prompt" else way])
        rigs, writer, status = self._rigs(), _BodyWriter(), ""
        try:
            for step in recording.steps:
                cache, data = self._terms.cache_for(step, recording.shows_markers), writer.write(body := step.body)
                for way, rig in rigs.items():
                    rig.use_cache(cache)
                    if way in ("direct", "system_prompt"):
                        block = status if way == "system_prompt" else ""
                        rig.send_directly(step, _in_system_prompt(step, block) if block else body)
                    else:
                        head = await rig.send(step, data)
                        block = rig.block() if head.has_block else ""
                        found[way].see(step, head, await rig.report(head) if way in self._watched else {}, block)
                    status = block or status if way == "replace" else status
                    bills[way].blocks += bool(block) and step.say.status == 200
                    charge(step, rig, self._terms, bills[way])
                self._note(step, cache.kind, rigs["direct"].now)
                yield
        finally:
            for rig in rigs.values():
                await rig.close()

    def _rigs(self) -> dict[str, Rig]:
        """`system_prompt` goes last, since it shows the block of `replace`."""
        usual, given = self._terms.tenant, TenantSettings.model_validate(_SAVING)
        saving = usual.model_copy(update={name: getattr(given, name) for name in _SAVING})
        rigs: dict[str, Rig] = {}
        for way in sorted(self.ways, key=lambda way: way == "system_prompt"):
            mode = way if way in ("replace", "append") else "auto"
            rigs[way] = Rig(saving if way == "saving" else usual, mode, beside=rigs.get("direct"))
        return rigs

    def _note(self, step: Step, cache: str, now: float) -> None:
        if (model := model_of(step)) not in self.models:
            prices = self._terms.prices(model, 1, now)
            self.models[model] = {"requests": 0, "cache": cache, "read_price": prices.read, "write_price": prices.write}
            self.models[model]["usd_per_million"] = prices.usd and round(prices.usd * 1e6, 6)
        self.models[model]["requests"] += 1
        if step.usage and step.usage.input:
            self.recorded.charge(step.usage, self._terms.prices(model, step.usage.input, now))


def charge(step: Step, rig: Rig, terms: Terms, tally: Bill) -> None:
    """Adds every round of the step that the rig has just sent."""
    for seen in rig.provider.seen:
        if tokens := seen.tokens:
            is_long = tokens.written and any(each.marker.get("ttl") == "1h" for each in seen.blocks if each.marker)
            usage = Usage(*tokens, written_long=tokens.written if is_long else None)
            tally.charge(usage, terms.prices(model_of(step), tokens.input, rig.now))


def _in_system_prompt(step: Step, block: str) -> Json:
    """The request of an app without the proxy, which ends its system prompt with the status."""
    body, key = step.body, "instructions" if step.path.endswith("/responses") else "system"
    if "contents" in body:
        parts = as_objects(as_object(body.get("systemInstruction")).get("parts"))
        return body | {"systemInstruction": {"parts": [*parts, {"text": block}]}}
    if not step.path.endswith("/completions"):
        return body | {key: _extended(body.get(key), block)}
    messages = as_objects(body.get("messages"))
    if messages and messages[0].get("role") in ("system", "developer"):
        return body | {
            "messages": [messages[0] | {"content": _extended(messages[0].get("content"), block)}, *messages[1:]]
        }
    return body | {"messages": [{"role": "system", "content": block}, *messages]}


def _extended(content: Any, block: str) -> Any:
    return [*content, {"type": "text", "text": block}] if isinstance(content, list) else f"{content or ''}\n\n{block}"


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
        "saving_settings": _SAVING,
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
