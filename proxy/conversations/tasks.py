"""Reads and writes the task state that the threads of a conversation share."""

from functools import partial

from msgspec import Struct

from injectors.base import View
from injectors.task import Progress, Task, after_reply, after_request, unanswered_among, with_calls_left_behind
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from proxy.conversations.events import state_after
from proxy.conversations.identity import Identity
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome
from state_store import Batch


class Sharing(Struct, frozen=True, kw_only=True):
    """One request's part in the shared task."""

    thread: str
    read: Task
    """As it was before the request."""
    goes_back: bool
    """The request leaves the thread's last reply behind, and is no retry of it."""
    view: View
    progress: Progress
    """As the request's history left it."""


def shares_task(identity: Identity, settings: TenantSettings) -> bool:
    """The app has named the conversation, and its tenant has anything that threads could share."""
    has_limits = any(tool.limit for tool in settings.tools.values())
    return identity.named_by_app and bool(settings.slots or settings.flows or settings.serve_tools or has_limits)


async def load_task(ledger: Ledger, tracker: Tracker, conversation: str, now: float) -> Task:
    """The shared state. A conversation from before there was such a record has it in its main thread."""
    if task := await ledger.record(Task, conversation, "task"):
        return task
    main = (await ledger.head(conversation)).main()
    if not main or not (entry := await ledger.entry(conversation, main.attempt)):
        return Task()
    view = state_after(entry, tracker, await ledger.facts(conversation), now).view
    return after_request(Task(), Progress(), view, main.id)


async def share_request(ledger: Ledger, conversation: str, sharing: Sharing) -> None:
    """Hands back what a request's history has changed. Raises StoreError."""

    def edit(task: Task) -> Task:
        task = sharing.read if task == Task() else task
        task = with_calls_left_behind(task, sharing.thread) if sharing.goes_back else task
        return after_request(task, sharing.read.progress, sharing.view, sharing.thread)

    await ledger.change(Task, conversation, "task", edit, Batch())


async def share_reply(
    ledger: Ledger, conversation: str, sharing: Sharing, outcome: Outcome, settings: TenantSettings
) -> None:
    """Hands back what hidden rounds have changed, and the calls that await their results. Raises StoreError."""
    made = unanswered_among(outcome.calls, sharing.thread, settings)
    if made or outcome.hidden:
        edit = partial(after_reply, before=sharing.progress, view=sharing.view, thread=sharing.thread, made=made)
        await ledger.change(Task, conversation, "task", edit, Batch())
