"""A conversation's state, as the admin API gives it."""

from typing import Any, NamedTuple

from msgspec import to_builtins

from injectors.base import budget_of
from injectors.calls import Call
from injectors.events import RequestEnded
from injectors.sections import Goal, Slots
from injectors.shared_task import Task, adopt, elsewhere
from injectors.text import pick
from injectors.tracker import State, Tracker
from proxy.conversations.events import state_after
from proxy.conversations.spending import Spent, spent_so_far
from proxy.ledger.ledger import Entry, Ledger
from proxy.ledger.records import Head, Thread


class ThreadState(NamedTuple):
    """Where one thread stands. Before the first request there is none, and the state is the app's facts alone."""

    head: Head
    thread: Thread | None
    entry: Entry | None
    state: State
    spent: Spent | None

    def report(self) -> dict[str, Any]:
        outcome = self.entry.outcome if self.entry else None
        report = self.state.report()
        report["step"] += bool(outcome and outcome.answered)
        if self.thread and self.state.lacks_slices:  # Only the head knows what a section without state has raised.
            report["alerts"] += [each for each in to_builtins(self.thread.alerts) if each not in report["alerts"]]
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
    state = state_after(entry, tracker, facts, now) if entry else tracker.start(facts, now)
    if thread and (task := await ledger.record(Task, conversation, "task")):
        if task.writer != thread.id:
            adopt(state.view, task)
        state.view.elsewhere = elsewhere(state.view, task, thread.id)
    state.fold([RequestEnded()], now)
    _guard_pending(state, entry.outcome.calls if entry and entry.outcome else [])
    spent = await spent_so_far(ledger, conversation, facts) if budget_of(facts, tracker.options) else None
    return ThreadState(head, thread, entry, state, spent)


def _guard_pending(state: State, calls: list[Call]) -> None:
    """Hides the secrets that pending calls hold. Their slots are filled only by the calls' results."""
    options = state.tracker.options
    for name, slot in options.slots.items():
        for call in calls:
            if slot.from_arguments and slot.from_arguments.tool == call.name:
                Slots(options).guard(name, pick(slot.from_arguments.path, call.arguments), state.view)
