"""Compares the conversations that get a block with those held out. The conversation is the unit, as it is drawn."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, variance
from typing import Any

from proxy.accounting.counts import bill_counts, cache_figures, dollars, total
from proxy.conversations.records import Bill

MIN_CONVERSATIONS = 30  # Below this the normal approximation is not to be trusted.
_Z = 1.96
_LOOPS = {"repeat", "cycle", "failing"}


def _per_thread(bills: Sequence[Bill], value: Callable[[Bill], int]) -> int:
    return sum(max(value(bill) for bill in bills if bill.thread == name) for name in {bill.thread for bill in bills})


_MEASURES: dict[str, Callable[[Sequence[Bill]], float | None]] = {
    "hit_rate": lambda bills: cache_figures(total(map(bill_counts, bills)))["hit_rate"],
    "cost_usd": lambda bills: dollars(total(map(bill_counts, bills))),
    "steps": lambda bills: _per_thread(bills, lambda bill: bill.step),
    "failures": lambda bills: _per_thread(bills, lambda bill: bill.failures),
    "loops": lambda bills: len({(bill.thread, bill.step) for bill in bills if not _LOOPS.isdisjoint(bill.alerts)}),
}


def measure(bills: Sequence[Bill]) -> tuple[str, dict[str, float | None]] | None:
    """A conversation's group and its measures, if it is in exactly one group."""
    groups = {bill.group for bill in bills if bill.group}
    return (groups.pop(), {name: of(bills) for name, of in _MEASURES.items()}) if len(groups) == 1 else None


def compare(conversations: Iterable[tuple[str, dict[str, float | None]]]) -> dict[str, Any]:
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


def _mean(values: list[float]) -> dict[str, Any] | None:
    if not values:
        return None
    error = math.sqrt(variance(values) / len(values)) if len(values) >= MIN_CONVERSATIONS else None
    return _interval(fmean(values), error) | {"count": len(values)}


def _interval(mean: float, error: float | None) -> dict[str, Any]:
    return {"mean": mean, "interval": None if error is None else [mean - _Z * error, mean + _Z * error]}
