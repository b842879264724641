"""What one run has done, for its status line and for when the command has ended."""

import shlex
from collections import Counter
from collections.abc import Iterator

from starlette.types import Message

from proxy.accounting.counts import Figures, cache_figures, dollars, figures, outcome_counts, total
from proxy.admin.stored import OutcomeStats, StoredConversation
from proxy.config.settings import DEFAULT_TENANT
from proxy.conversations.stored_state import ThreadState
from proxy.runtime import Runtime
from proxy.terminal import (
    WHEN_BLOCKS_COME,
    counted,
    hit_rate,
    idle_settings,
    money,
    only_relayed,
    reasons_in,
    red_checks,
    title,
)
from proxy.wire.slices import Json, as_object, as_string, decode_object

_OURS = "agentbar: "
_MAX_REFUSALS = 5
_MAX_CONVERSATIONS = 3


class Totals:
    """Apart from other runs on the store, and from earlier runs of the same conversation."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._started_at = runtime.clock()
        self._reasons: Counter[str] = Counter()
        """By reason in `X-Agentbar-Result`, the requests that gave it."""
        self._refusals: Counter[str] = Counter()
        """By message, the requests that we answered with an error of our own."""
        self._conversations: dict[str, None] = {}
        """The most recent last."""

    def note(self, message: Message, *, is_error: bool) -> None:
        """Takes in a part of a response."""
        for name, value in message.get("headers", ()):
            if name == b"x-agentbar-conversation":
                self._conversations.pop(conversation := value.decode(errors="replace"), None)
                self._conversations[conversation] = None
            elif name == b"x-agentbar-result":
                self._reasons.update(reasons_in(value.decode()))
        if is_error:
            said = as_string(as_object(decode_object(message.get("body")).get("error")).get("message"))
            if said.startswith(_OURS):
                self._refusals[said.removeprefix(_OURS)] += 1

    async def newest_state(self) -> Json:
        """With the figures of all its threads. Empty before the first step."""
        for stored in self._newest_first():
            if (found := await stored.state()) and _is_an_agent(found):
                counts = total(outcome_counts(each.stats, each.status) for each in (await stored.outcomes()).values())
                return found.report() | {"id": stored.name, "cache": cache_figures(counts), "cost_usd": dollars(counts)}
        return {}

    async def summary(self, resume: list[str]) -> list[str]:
        """`resume` ends in `--` where the client is not one that we know."""
        billed: list[OutcomeStats] = []
        states, steps = {}, 0
        for stored in self._newest_first():
            billed += (mine := [each for each in (await stored.outcomes()).values() if each.at >= self._started_at])
            if found := await stored.state():
                states[stored.name] = found
                steps += _steps(found, mine)
        if not states:
            return self._remarks() or ["no model request was seen, so none got a block"]
        lines = [_headline(figures(total(outcome_counts(each.stats, each.status) for each in billed)), steps)]
        lines += self._remarks()
        if not any(each.stats.block_tokens for each in billed):
            lines.append(f"no block was added; {WHEN_BLOCKS_COME}")
        shown = {name: found for name, found in states.items() if _is_an_agent(found)} or states
        return [*lines, *_described(shown), *self._how_to_resume(shown, resume)]

    def _newest_first(self) -> Iterator[StoredConversation]:
        tenant = self._runtime.tenants.by_name[DEFAULT_TENANT]
        return (StoredConversation(self._runtime, tenant, name) for name in reversed([*self._conversations]))

    def _remarks(self) -> list[str]:
        relayed = self._reasons["relay_only"] + self._reasons["signed"]
        refusals = list(self._refusals.items())[:_MAX_REFUSALS]
        errors = (f"{counted(number, 'request')} got an error: {message}" for message, number in refusals)
        return [*([only_relayed(relayed)] if relayed else []), *idle_settings(self._reasons), *errors]

    def _how_to_resume(self, states: dict[str, ThreadState], resume: list[str]) -> list[str]:
        if not (keeping := [name for name, found in states.items() if _keeps_blocks(found)]):
            return []
        if self._runtime.settings.store == "memory://":
            return ["its history depends on blocks that a memory store has now lost; use another store to resume later"]
        users = min(keeping, key=lambda name: not states[name].naming()["request"])  # Codex's sub-agents have none.
        command = shlex.join(word.replace("{id}", users) for word in resume)
        rest = " COMMAND" if resume[-1] == "--" else ""
        return [f"its history depends on blocks that agentbar keeps, so resume it with: {command}{rest}"]


def _steps(found: ThreadState, requests: list[OutcomeStats]) -> int:
    """A request for a title costs money, and is no step."""
    agents = {thread.id for thread in found.head.threads if thread.uses_tools}
    return sum(each.stats.thread in agents for each in requests if 200 <= each.status < 300)


def _is_an_agent(found: ThreadState) -> bool:
    return bool(found.thread and found.thread.uses_tools)


def _keeps_blocks(found: ThreadState) -> bool:
    return bool(found.entry and (found.entry.attempt.kept or found.entry.attempt.keeps_block))


def _headline(totals: Figures, steps: int) -> str:
    parts = [counted(steps or totals["requests"] - totals["errors"], "step")]
    parts += f"cost {money(totals['cost_usd'])}", f"hit rate {hit_rate(totals)}"
    if totals["cost_usd"] is not None and totals["requests_without_price"]:
        parts.append(f"{counted(totals['requests_without_price'], 'request')} without a price")
    if totals["errors"]:
        parts.append(counted(totals["errors"], "failed request"))
    alerts = ", ".join(kind if number == 1 else f"{kind} x{number}" for kind, number in totals["alerts"].items())
    return ", ".join([*parts, f"alerts: {alerts}" if alerts else "no alerts"])


def _described(states: dict[str, ThreadState]) -> Iterator[str]:
    names = list(states)
    for name in names[:_MAX_CONVERSATIONS]:
        yield f"{name}: {words}" if (words := title(states[name].naming())) else name
        for check in red_checks(states[name].report()):
            failing = f" ({', '.join(check['failing'])})" if check["failing"] else ""
            edits = f"; {counted(check['edits_since'], 'edit')} since" if check["edits_since"] else ""
            yield f"  red check: {check['command']} failed at step {check['step']}{failing}{edits}"
    if more := names[_MAX_CONVERSATIONS:]:
        red = sum(bool(red_checks(states[name].report())) for name in more)
        yield f"and {len(more)} more, {red} with a red check; see `agentbar list`"
