"""What one run has done, apart from other runs on the store, and from earlier runs of the same conversation."""

from collections import Counter
from contextlib import suppress
from typing import Any

import orjson

from proxy.accounting.counts import cache_figures, dollars, figures, outcome_counts, total
from proxy.admin.queries import OutcomeStats, ledger_for, outcomes
from proxy.config.settings import DEFAULT_TENANT
from proxy.conversations.stored_state import ThreadState, thread_state
from proxy.runtime import Runtime

_OURS = "agentbar: "


class Totals:
    def __init__(self, runtime: Runtime) -> None:
        self.only_relayed = 0
        """Requests to a model that we did not read."""
        self.refusals: Counter[str] = Counter()
        """By message, the requests that we answered with an error of our own."""
        self._runtime = runtime
        self._started_at = runtime.clock()
        self._conversations: dict[str, None] = {}
        """The most recent last."""

    def note(self, conversation: str) -> None:
        self._conversations.pop(conversation, None)
        self._conversations[conversation] = None

    def note_error(self, body: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError):
            if (message := str(orjson.loads(body)["error"]["message"])).startswith(_OURS):
                self.refusals[message.removeprefix(_OURS)] += 1

    async def newest_state(self) -> dict[str, Any]:
        """With the figures of all its threads. Empty before the first step."""
        for name in reversed([*self._conversations]):
            if (found := await self._state(name)) and _is_an_agent(found):
                counts = total(outcome_counts(each.stats, each.status) for each in await self._outcomes(name))
                return found.report() | {"id": name, "cache": cache_figures(counts), "cost_usd": dollars(counts)}
        return {}

    async def final(self) -> dict[str, Any]:
        billed: list[OutcomeStats] = []
        states, steps = {}, 0
        for name in reversed([*self._conversations]):
            billed += (mine := [each for each in await self._outcomes(name) if each.at >= self._started_at])
            if found := await self._state(name):
                states[name] = found
                steps += _steps(found, mine)
        counts = total(outcome_counts(each.stats, each.status) for each in billed)
        shown = {name: found for name, found in states.items() if _is_an_agent(found)} or states
        return figures(counts) | {
            "steps": steps or counts["requests"] - counts["errors"],
            "conversations": [_described(name, found) for name, found in shown.items()],
            "requests_only_relayed": self.only_relayed,
            "refusals": self.refusals,
            "is_stored": self._runtime.settings.store != "memory://",
        }

    async def _outcomes(self, name: str) -> list[OutcomeStats]:
        return list((await outcomes(self._runtime, DEFAULT_TENANT, name)).values())

    async def _state(self, name: str) -> ThreadState | None:
        ledger, tenant = ledger_for(self._runtime, DEFAULT_TENANT), self._runtime.tenants.by_name[DEFAULT_TENANT]
        return await thread_state(ledger, tenant.tracker, name, "", self._runtime.clock())


def _steps(found: ThreadState, requests: list[OutcomeStats]) -> int:
    """A request for a title costs money, and is no step."""
    agents = {thread.id for thread in found.head.threads if thread.uses_tools}
    return sum(each.stats.thread in agents for each in requests if 200 <= each.status < 300)


def _is_an_agent(found: ThreadState) -> bool:
    return bool(found.thread and found.thread.uses_tools)


def _described(name: str, found: ThreadState) -> dict[str, Any]:
    attempt = found.entry.attempt if found.entry else None
    keeps_blocks = bool(attempt and (attempt.kept or attempt.keeps_block))
    return {"id": name, **found.naming(), "checks": found.report().get("checks", []), "keeps_blocks": keeps_blocks}
