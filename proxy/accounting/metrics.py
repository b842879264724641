"""Prometheus metrics. Every label takes its values from config or from a fixed list, but for a capped set of models."""

import os
from collections.abc import Mapping
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from injectors.guards import RULES
from proxy.accounting.counts import LOOPS, dollars
from proxy.accounting.losses import NANO

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_TOKEN_KINDS = ("input", "read", "written", "output", "input_with_reads")
_RULES = tuple(rule.kind for rule in RULES)
_SECONDS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"agentbar_{name}", meaning, labels, registry=registry)

        traffic, loss = ("tenant", "model", "mode"), ("tenant", "cause", "cure")
        self._requests = counter("requests", "Requests to a model", *traffic)
        self._tokens = counter("tokens", "Tokens as providers report them; input includes cached", *traffic, "kind")
        self._cost = counter("cost_usd", "Cost of the requests whose price is known", *traffic)
        self._block_tokens = counter("block_tokens_estimate", "Fresh blocks, at four characters a token", *traffic)
        self._by_name = {
            "miss": counter("cache_misses", "Cache misses", "tenant", "cause"),
            "result": counter("results", "Whether a fresh block was sent", "tenant", "result"),
            "reason": counter("reasons", "Skips, recoveries, faults and echoes", "tenant", "reason"),
            "alert": counter("alerts", "Requests at which an alert stood", "tenant", "kind"),
            "refused": counter("refused_calls", "Calls that a guard refused", "tenant", "rule"),
            "violation": counter("violations", "Calls that broke a rule that is not enforced", "tenant", "rule"),
            "lost": counter("loss_requests", "Requests that lost cached tokens", *loss),
            "lost_tokens": counter("loss_tokens", "Tokens that the cache would have served", *loss),
            "lost_nanodollars": counter("loss_usd", "What those cost beyond a read", *loss),
            "added_tokens": counter("added_tokens_estimate", "Blocks, each time they are sent", "tenant", "by"),
            "added_nanodollars": counter("added_usd_estimate", "What those cost", "tenant", "by"),
            "saved_tokens": counter("saved_tokens_estimate", "Tokens that repair and pruning saved", "tenant", "by"),
            "saved_nanodollars": counter("saved_usd_estimate", "What those would have cost", "tenant", "by"),
        }
        self.store_errors = counter("store_errors", "Store operations that failed or ran out of time")
        self.webhooks = counter("webhooks", "Webhooks, by what became of them in the end", "tenant", "outcome")
        self.reloads = counter("config_reloads", "Reloads of the config file", "outcome")
        seconds = Histogram(
            "agentbar_response_seconds",
            "From a request's start to its reply's last byte, on every API route",
            ("tenant", "purpose", "status"),
            buckets=_SECONDS,
            registry=registry,
        )
        self._seconds = cache(seconds.labels)

    def count(self, tenant: str, model: str, mode: str, counts: Mapping[str, int]) -> None:
        self._requests.labels(tenant, model, mode).inc(counts["requests"])
        self._block_tokens.labels(tenant, model, mode).inc(counts.get("block_tokens", 0))
        if (cost := dollars(counts)) is not None:
            self._cost.labels(tenant, model, mode).inc(cost)
        for name, count in counts.items():
            kind, _, value = name.partition(":")
            if name in _TOKEN_KINDS:
                self._tokens.labels(tenant, model, mode, name).inc(count)
            elif kind in self._by_name:
                values = value.split(":", 1) if kind.startswith("lost") else [value]
                self._by_name[kind].labels(tenant, *values).inc(count / NANO if kind.endswith("dollars") else count)

    def start_at_zero(self, tenant: str) -> None:
        """For the series that alert rules watch, whose first increase would otherwise be missed."""
        for kind, values in (("alert", LOOPS), ("refused", _RULES)):
            for value in values:
                self._by_name[kind].labels(tenant, value)
        for outcome in ("delivered", "failed", "dropped"):
            self.webhooks.labels(tenant, outcome)

    def count_response(self, tenant: str, purpose: str, status: int, seconds: float) -> None:
        self._seconds(tenant, purpose, f"{status // 100}xx").observe(seconds)

    def exposition(self) -> bytes:
        registry = self._registry
        if os.environ.get(SHARED_FOLDER_VARIABLE):
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)
