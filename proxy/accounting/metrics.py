"""Prometheus metrics. Every label takes its values from config or from a fixed list, but for a capped set of models."""

import os
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from proxy.accounting.counts import dollars

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_TOKEN_KINDS = ("input", "read", "written", "output", "input_with_reads")
_SECONDS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"agentbar_{name}", meaning, labels, registry=registry)

        traffic = ("tenant", "model", "mode")
        self._requests = counter("requests", "Requests to a model", *traffic)
        self._tokens = counter("tokens", "Tokens as providers report them; input includes cached", *traffic, "kind")
        self._cost = counter("cost_usd", "Cost of the requests whose price is known", *traffic)
        self._block_tokens = counter("block_tokens_estimate", "Fresh blocks, at four characters a token", *traffic)
        self._by_name = {
            "miss": counter("cache_misses", "Cache misses", "tenant", "cause"),
            "result": counter("results", "Whether a fresh block was sent", "tenant", "result"),
            "reason": counter("reasons", "Skips, recoveries, faults and echoes", "tenant", "reason"),
            "alert": counter("alerts", "Requests at which an alert stood", "tenant", "kind"),
        }
        self.store_errors = counter("store_errors", "Store operations that failed or ran out of time")
        self.reloads = counter("config_reloads", "Reloads of the config file", "outcome")
        self._seconds = Histogram(
            "agentbar_response_seconds",
            "From a request's start to its reply's last byte, on every API route",
            ("tenant", "purpose", "status"),
            buckets=_SECONDS,
            registry=registry,
        )

    def count(self, tenant: str, model: str, mode: str, counts: Mapping[str, int]) -> None:
        self._requests.labels(tenant, model, mode).inc(counts["requests"])
        self._block_tokens.labels(tenant, model, mode).inc(counts.get("block_tokens", 0))
        if (cost := dollars(counts)) is not None:
            self._cost.labels(tenant, model, mode).inc(cost)
        for name, count in counts.items():
            kind, _, value = name.partition(":")
            if name in _TOKEN_KINDS:
                self._tokens.labels(tenant, model, mode, name).inc(count)
            elif value:
                self._by_name[kind].labels(tenant, value).inc(count)

    def count_response(self, tenant: str, purpose: str, status: int, seconds: float) -> None:
        self._seconds.labels(tenant, purpose, f"{status // 100}xx").observe(seconds)

    def exposition(self) -> bytes:
        registry = self._registry
        if os.environ.get(SHARED_FOLDER_VARIABLE):
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)
