"""The tags by which conversations are listed. They are stored, so their spelling is fixed."""

import time
from collections.abc import Mapping

from proxy.ledger.records import Head, Outcome

OPEN_ALERT = "alert"
COMPLETE = "tagged:2"
"""The conversation has all the tags that it should, or `migrations` gives them. A new kind raises the number."""


def label(name: str, value: str) -> str:
    return f"label:{name}:{value}"


def cause(name: str) -> str:
    return f"cause:{name}"


def group(name: str) -> str:
    return f"group:{name}"


def rule(name: str) -> str:
    return f"rule:{name}"


def month(name: str) -> str:
    return f"month:{name}"


def of_labels(labels: Mapping[str, str]) -> dict[str, bool]:
    return {label(name, value): True for name, value in labels.items()}


def of_head(head: Head, *, is_new: bool) -> dict[str, bool]:
    tags = {OPEN_ALERT: any(thread.alerts for thread in head.threads)}
    return tags | {COMPLETE: True} if is_new else tags


def of_outcome(outcome: Outcome) -> dict[str, bool]:
    stats = outcome.stats
    tags = [cause(stats.miss.cause) if stats.miss else "", group(stats.group) if stats.group else ""]
    tags += [*map(rule, stats.refused + stats.violations), month("{}-{:02}".format(*time.gmtime(outcome.at)))]
    return dict.fromkeys(filter(None, tags), True)
