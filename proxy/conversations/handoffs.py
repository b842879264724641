"""What one step of a chain hands to the next."""

from typing import NamedTuple

from injectors.sections import MAX_ANCESTORS, Ancestor, Handoff
from injectors.text import kept_answer
from injectors.tracker import Tracker
from proxy.conversations.reports import thread_state
from proxy.ledger.ledger import Ledger


class Inheritance(NamedTuple):
    chain: list[Ancestor]
    secrets: list[str]
    """The values of secret slots, which the heir's blocks must not show either."""


async def chain_through(ledger: Ledger, tracker: Tracker, conversation: str, now: float) -> Inheritance:
    """The conversation's own ancestors, and then itself. Empty if it is unknown."""
    head = await ledger.head(conversation)
    # Steps without tools may share one id, each as a thread; the latest then holds all the others.
    steps = [] if any(thread.uses_tools for thread in head.threads) else head.threads
    latest = max(steps, key=lambda thread: thread.at).id if steps else ""
    if not (found := await thread_state(ledger, tracker, conversation, latest, now)):
        return Inheritance([], [])
    report, ancestors = found.state.report(), Handoff.slice_in(found.state.view)
    answer = found.entry.outcome.answer if found.entry and found.entry.outcome else None
    secrets = found.state.view.secrets
    answer = answer and kept_answer(answer, tracker.options.max_handoff_chars, secrets)
    fields = {name: report[name] for name in ("goal", "slots", "todos", "errors") if name in report}
    chain = [*(ancestors.chain if ancestors else ()), Ancestor(conversation, answer=answer, **fields)]
    return Inheritance(chain[:1] + chain[1:][1 - MAX_ANCESTORS :], secrets)  # The first holds the original input.
