"""The tags by which conversations are listed. They are stored, so their spelling is fixed."""

from collections.abc import Mapping

from proxy.ledger.records import Head, RequestStats

OPEN_ALERT = "alert"
COMPLETE = "tagged"
"""The conversation has all the tags that it should. `migrations` gives them to one that does not."""


def label(name: str, value: str) -> str:
    return f"label:{name}:{value}"


def cause(name: str) -> str:
    return f"cause:{name}"


def group(name: str) -> str:
    return f"group:{name}"


def of_labels(labels: Mapping[str, str]) -> dict[str, bool]:
    return {label(name, value): True for name, value in labels.items()}


def of_head(head: Head, *, is_new: bool) -> dict[str, bool]:
    tags = {OPEN_ALERT: any(thread.alerts for thread in head.threads)}
    return tags | {COMPLETE: True} if is_new else tags


def of_outcome(stats: RequestStats) -> dict[str, bool]:
    tags = [cause(stats.miss.cause) if stats.miss else "", group(stats.group) if stats.group else ""]
    return dict.fromkeys(filter(None, tags), True)
