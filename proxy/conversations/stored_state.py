"""A conversation's state between requests, as the admin API, a budget and a hand-off read it."""

from typing import Any, NamedTuple

from msgspec import to_builtins

from injectors.base import budget_of
from injectors.calls import Call
from injectors.events import RequestEnded
from injectors.options import Budget, names_tool
from injectors.sections import MAX_ANCESTORS, Ancestor, Goal, Handoff, Slots
from injectors.shared_task import SharedTask, adopt, elsewhere
from injectors.text import kept_answer, pick
from injectors.tracker import State, Tracker
from proxy.conversations.events import state_after
from proxy.conversations.spent import Spent, payer_of, spent_so_far
from proxy.ledger.ledger import Entry, Ledger
from proxy.ledger.records import Head, Thread


class ThreadState(NamedTuple):
    """Where one thread stands. Before the first request there is none, and the state is the app's facts alone."""

    head: Head
    thread: Thread | None
    entry: Entry | None
    state: State
    budget: Budget | None
    spent: Spent | None
    """Both are its payer's."""

    def report(self) -> dict[str, Any]:
        outcome = self.entry.outcome if self.entry else None
        report = self.state.report()
        report["step"] += bool(outcome and outcome.answered)
        if self.thread and self.state.lacks_slices:  # Only the head knows what a section without state has raised.
            raised = to_builtins([alert for alert in self.thread.alerts if alert.kind != "budget"])
            report["alerts"] += [each for each in raised if each not in report["alerts"]]
        report["budget"] = self.budget and self.budget.model_dump()
        report["spent"] = self.spent and {"steps": self.spent.steps, "usd": self.spent.usd}
        return report | {"pending": [call.name for call in outcome.calls] if outcome else []}

    def naming(self) -> dict[str, str | None]:
        """What a person knows the conversation by."""
        report = self.state.report()
        return {"directory": report.get("environment", {}).get("cwd"), "request": report.get("goal")}

    def first_request(self, characters: int) -> str | None:
        """The thread's own, where `naming` prefers the goal that the app has set for all of them."""
        requests = Goal.slice_in(self.state.view)
        return self.state.view.excerpt(requests.first.text.value, characters) if requests and requests.first else None


async def thread_state(
    ledger: Ledger, tracker: Tracker, conversation: str, thread_id: str, now: float
) -> ThreadState | None:
    head, facts = await ledger.head(conversation), await ledger.facts(conversation)
    thread = head.thread(thread_id) if thread_id else head.main()
    if not thread and (thread_id or await ledger.stored(conversation, "facts") is None):
        return None
    entry = await ledger.entry(conversation, thread.attempt) if thread else None
    if thread and not entry:  # Its record cannot be read, and the next request goes on from the one before too.
        entry = await ledger.entry(conversation, thread.parent)
    state = state_after(entry, tracker, facts, now) if entry else tracker.start(facts, now)
    if thread and (task := await ledger.record(SharedTask, conversation, "task")):
        if task.writer != thread.id:
            adopt(state.view, task)
        state.view.elsewhere = elsewhere(state.view, task, thread.id)
    state.fold([RequestEnded()], now)
    _guard_pending(state, entry.outcome.calls if entry and entry.outcome else [])
    payers_facts = await ledger.facts(payer := await payer_of(ledger, conversation))
    budget = budget_of(payers_facts, tracker.options)
    spent = await spent_so_far(ledger, payer, payers_facts, budget) if budget else None
    return ThreadState(head, thread, entry, state, budget, spent)


def _guard_pending(state: State, calls: list[Call]) -> None:
    """Hides the secrets that pending calls hold. Their slots are filled only by the calls' results."""
    options = state.tracker.options
    for name, slot in options.slots.items():
        for call in calls:
            if slot.from_arguments and names_tool(slot.from_arguments.tool, call.name):
                Slots(options).guard(name, pick(slot.from_arguments.path, call.arguments), state.view)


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
