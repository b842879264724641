"""Reads of the ledger that several admin routes share."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Struct, field
from starlette.responses import Response

from injectors.text import iso_time
from proxy.admin.answers import CallsByRule, Labelled, Naming
from proxy.conversations.stored_state import thread_state
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import RequestStats, unpack
from proxy.runtime import Runtime
from proxy.wire.slices import write

MANY_RECORDS = 500
"""From this many on, working through them is long work."""

_STORE_SECONDS = 5  # Nobody's model call waits on an admin request.


class HiddenBlock(Struct):
    block: str = ""


class OutcomeStats(Struct):
    """An outcome, less what only the ledger needs."""

    at: float
    status: int
    stats: RequestStats = field(name="bill")
    hidden: HiddenBlock | None = None

    @property
    def order(self) -> tuple[float, int, bool]:
        """The key to sort by, under which a refusal comes before the attempt that followed it."""
        return self.at, self.stats.step, self.status == 200


def ledger_for(runtime: Runtime, tenant: str) -> Ledger:
    return Ledger(runtime.ledger_cache, tenant, _STORE_SECONDS)


async def outcomes(runtime: Runtime, tenant: str, conversation: str) -> dict[str, OutcomeStats]:
    """By attempt, oldest first, without attempts that were never sent."""
    await asyncio.sleep(0)  # SQLite does not yield, and a page reads many conversations.
    stored = await ledger_for(runtime, tenant).scan(conversation, "outcome/")
    return await runtime.long_work.run(partial(_in_order, stored), is_long=len(stored) >= MANY_RECORDS)


async def naming(runtime: Runtime, ledger: Ledger, conversation: str) -> Naming:
    """A conversation's directory, request and time, for a list."""
    tracker = runtime.tenants.by_name[ledger.tenant].tracker
    found = await thread_state(ledger, tracker, conversation, "", runtime.clock())
    latest = max((thread.at for thread in found.head.threads), default=None) if found else None
    named = found.naming() if found else {}
    return Naming(directory=named.get("directory"), request=named.get("request"), updated_at=iso_time(latest))


def labelled(billed: list[RequestStats]) -> Labelled:
    """Each label's latest value, and all that it has had."""
    values: dict[str, list[str]] = {}
    for label, value in dict.fromkeys(each for stats in billed for each in stats.labels.items()):
        values.setdefault(label, []).append(value)
    return Labelled(labels=dict(each for stats in billed for each in stats.labels.items()), label_values=values)


def calls_by_rule(billed: list[RequestStats]) -> CallsByRule:
    return CallsByRule(
        refused=Counter(rule for stats in billed for rule in stats.refused),
        violations=Counter(rule for stats in billed for rule in stats.violations),
    )


def _in_order(stored: Mapping[str, bytes]) -> dict[str, OutcomeStats]:
    found = {key.removeprefix("outcome/"): unpack(OutcomeStats, key, value) for key, value in stored.items()}
    return dict(sorted((each for each in found.items() if each[1].stats.thread), key=lambda each: each[1].order))


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(write(value), status, {"cache-control": "no-store", **(headers or {})}, "application/json")
