"""Compares the conversations that get a block with those held out. The conversation is the unit, as it is drawn."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, variance
from typing import NotRequired, TypedDict

from proxy.accounting.counts import LOOPS, cache_figures, dollars, request_counts, total
from proxy.ledger.records import RequestStats

MIN_CONVERSATIONS = 30  # Below this the normal approximation is not to be trusted.
_Z = 1.96


class Mean(TypedDict):
    mean: float
    interval: list[float] | None
    count: NotRequired[int]


class HoldoutResult(TypedDict):
    conversations: dict[str, int]
    enough_data: bool
    note: str | None
    measures: dict[str, dict[str, Mean | None]]


def _per_thread(requests: Sequence[RequestStats], value: Callable[[RequestStats], int]) -> int:
    highest: dict[str, int] = {}
    for stats in requests:
        highest[stats.thread] = max(highest.get(stats.thread, 0), value(stats))
    return sum(highest.values())


_MEASURES: dict[str, Callable[[Sequence[RequestStats]], float | None]] = {
    "hit_rate": lambda requests: cache_figures(total(map(request_counts, requests)))["hit_rate"],
    "cost_usd": lambda requests: dollars(total(map(request_counts, requests))),
    "steps": lambda requests: _per_thread(requests, lambda stats: stats.step),
    "failures": lambda requests: _per_thread(requests, lambda stats: stats.failures),
    "loops": lambda requests: len(
        {(stats.thread, stats.step) for stats in requests if not LOOPS.isdisjoint(stats.alerts)}
    ),
}


def measure(requests: Sequence[RequestStats]) -> tuple[str, dict[str, float | None]] | None:
    """A conversation's group and its measures, for as long as it was in the hold-out."""
    # 0.1.0 also gave a group to requests that it only observed, and to conversations that were under way.
    drawn = [stats for stats in requests if stats.group and (stats.group, stats.mode) != ("treated", "observe")]
    groups = {stats.group for stats in drawn}
    if len(groups) != 1 or min(stats.step for stats in drawn) > min(stats.step for stats in requests):
        return None
    return groups.pop(), {name: of(drawn) for name, of in _MEASURES.items()}


def compare(conversations: Iterable[tuple[str, dict[str, float | None]]]) -> HoldoutResult:
    groups: dict[str, list[dict[str, float | None]]] = {"treated": [], "held_out": []}
    for group, values in conversations:
        groups[group].append(values)
    counts = {group: len(members) for group, members in groups.items()}
    enough = min(counts.values()) >= MIN_CONVERSATIONS
    measures = {}
    for name in _MEASURES:
        treated, held_out = ([v for each in members if (v := each[name]) is not None] for members in groups.values())
        measures[name] = {"treated": _mean(treated), "held_out": _mean(held_out), "difference": None}
        if min(len(treated), len(held_out)) >= MIN_CONVERSATIONS:
            error = math.sqrt(variance(treated) / len(treated) + variance(held_out) / len(held_out))
            measures[name]["difference"] = _interval(fmean(treated) - fmean(held_out), error)
    note = None if enough else f"too little data: each group needs {MIN_CONVERSATIONS} conversations"
    return {"conversations": counts, "enough_data": enough, "note": note, "measures": measures}


def _mean(values: list[float]) -> Mean | None:
    if not values:
        return None
    error = math.sqrt(variance(values) / len(values)) if len(values) >= MIN_CONVERSATIONS else None
    return _interval(fmean(values), error) | {"count": len(values)}


def _interval(mean: float, error: float | None) -> Mean:
    return {"mean": mean, "interval": None if error is None else [mean - _Z * error, mean + _Z * error]}
