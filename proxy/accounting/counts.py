"""The counters that a request adds to, and the figures that are made of their sums."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypedDict

from proxy.accounting.losses import NANO, Estimates, Loss, estimate_counts, estimates, losses
from proxy.ledger.records import RequestStats

Counts = Counter[str]

LOOPS = frozenset(("repeat", "cycle", "failing"))
"""The kinds of alert that mean a loop."""
WEBHOOK_FAILURES = "webhook_failures"
CHARS_PER_TOKEN = 4


class Cache(TypedDict):
    input_tokens: int | None
    read_tokens: int | None
    written_tokens: int | None
    hit_rate: float | None


class Costs(TypedDict):
    requests: int
    cache: Cache
    output_tokens: int | None
    cost_usd: float | None
    requests_without_usage: int
    requests_without_price: int
    hit_rate_coverage: float | None
    """The share of the input whose provider reported reads."""
    misses: dict[str, int]


class Figures(Costs):
    errors: int
    rejected: dict[str, int] | None
    """By code, the errors that are our own answers."""
    requests_only_relayed: int | None
    block_tokens_estimate: int | None
    losses: dict[str, Loss]
    estimates: Estimates
    refused: dict[str, int]
    violations: dict[str, int]
    results: dict[str, int] | None
    reasons: dict[str, int] | None
    alerts: dict[str, int]
    webhook_failures: int | None


def estimated_tokens(characters: int) -> int:
    return -(-characters // CHARS_PER_TOKEN)


def request_counts(stats: RequestStats) -> Counts:
    counts: dict[str, int] = {"requests": 1, "rounds": len(stats.usage)}
    for usage in (*stats.usage, *stats.advice):
        reported = usage.input if usage.read is not None else None
        values = (usage.input, usage.read, usage.written, usage.output, reported)
        for name, value in zip(("input", "read", "written", "output", "input_with_reads"), values, strict=True):
            if value is not None:
                counts[name] = counts.get(name, 0) + value
        if usage.read and usage.input is None:  # Or the hit rate could pass 100%.
            counts["read_without_input"] = counts.get("read_without_input", 0) + usage.read
    if stats.cost is not None:
        counts["nanodollars"] = round(stats.cost * NANO)
    if "input" not in counts:
        counts["without_usage"] = 1
    elif stats.cost is None:
        counts["without_price"] = 1
    if stats.miss:
        counts[f"miss:{stats.miss.cause}"] = 1
    return Counter(counts)


def outcome_counts(stats: RequestStats, status: int) -> Counts:
    """All that can be told from a stored outcome."""
    counts = request_counts(stats)
    if not 200 <= status < 300:
        counts["errors"] = 1
    for kind in stats.alerts:
        counts[f"alert:{kind}"] = 1
    for rule in stats.refused:
        counts[f"refused:{rule}"] += 1
    for rule in stats.violations:
        counts[f"violation:{rule}"] += 1
    counts.update(estimate_counts(stats))
    return counts


def counts_of(stats: RequestStats, status: int, result: str, reasons: Iterable[str]) -> Counts:
    counts = outcome_counts(stats, status)
    counts[f"result:{result}"] = 1
    counts["block_tokens"] = stats.block_tokens
    for reason in reasons:
        counts[f"reason:{reason}"] = 1
    return counts


def total(parts: Iterable[Mapping[str, int]]) -> Counts:
    """The sum of counters. Unlike `+`, it keeps a reported zero, which is not the same as unreported."""
    counts: Counts = Counter()
    for part in parts:
        counts.update(part)
    return counts


def cache_figures(counts: Mapping[str, int]) -> Cache:
    base = counts.get("input_with_reads")
    return {
        "input_tokens": counts.get("input"),
        "read_tokens": counts.get("read"),
        "written_tokens": counts.get("written"),
        "hit_rate": (counts.get("read", 0) - counts.get("read_without_input", 0)) / base if base else None,
    }


def dollars(counts: Mapping[str, int]) -> float | None:
    return counts["nanodollars"] / NANO if "nanodollars" in counts else None


def named(counts: Mapping[str, int], kind: str) -> dict[str, int]:
    found = {name.partition(":")[2]: count for name, count in counts.items() if name.startswith(f"{kind}:")}
    return dict(sorted(found.items(), key=lambda each: -each[1]))


def spending(counts: Mapping[str, int]) -> Costs:
    return {
        "requests": counts.get("requests", 0),
        "cache": cache_figures(counts),
        "output_tokens": counts.get("output"),
        "cost_usd": dollars(counts),
        "requests_without_usage": counts.get("without_usage", 0),
        "requests_without_price": counts.get("without_price", 0),
        "hit_rate_coverage": counts.get("input_with_reads", 0) / counts["input"] if counts.get("input") else None,
        "misses": named(counts, "miss"),
    }


def figures(counts: Mapping[str, int]) -> Figures:
    return {
        **spending(counts),
        "errors": counts.get("errors", 0),
        "rejected": named(counts, "rejected"),
        "requests_only_relayed": counts.get("reason:relay_only", 0) + counts.get("reason:signed", 0),
        "block_tokens_estimate": counts.get("block_tokens", 0),
        "losses": losses(counts),
        "estimates": estimates(counts),
        "refused": named(counts, "refused"),
        "violations": named(counts, "violation"),
        "results": named(counts, "result"),
        "reasons": named(counts, "reason"),
        "alerts": named(counts, "alert"),
        "webhook_failures": counts.get(WEBHOOK_FAILURES, 0),
    }
