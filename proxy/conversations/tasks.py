"""Reads and writes the task state that the threads of a conversation share."""

from collections.abc import Callable, Collection
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import View
from injectors.guards import Reservation
from injectors.shared_task import (
    Progress,
    SharedTask,
    adopt,
    after_reply,
    after_request,
    continuing_from,
    elsewhere,
    progress_in,
    unanswered_among,
    with_call_reserved,
)
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from proxy.conversations.events import state_after
from proxy.conversations.identity import Identity
from proxy.conversations.lineage import Lineage
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome
from state_store import Batch

_RETRY_SECONDS = 15  # Later than this, whoever sends a request again has had time to act on its whole reply.


class Sharing(Struct, frozen=True, kw_only=True):
    """One request's part in the shared task."""

    thread: str
    read: SharedTask
    """As it was before the request."""
    continuing: Callable[[SharedTask], SharedTask]
    """Settles the unanswered calls that the request has to do with."""
    view: View
    progress: Progress
    """As the request's history left it."""
    answered: str
    """The attempt whose reply the request goes on from."""
    retried: frozenset[str]
    """The ids of the reservations that earlier replies to this very request have left."""


def shares_task(identity: Identity, settings: TenantSettings) -> bool:
    """The app has named the conversation, and its tenant has anything that threads could share."""
    has_limits = any(tool.limit for tool in settings.tools.values())
    return identity.named_by_app and bool(settings.slots or settings.flows or settings.serve_tools or has_limits)


async def load_task(ledger: Ledger, tracker: Tracker, lineage: Lineage, now: float) -> SharedTask:
    """The shared state. Without a record, the state of the request's own thread or of the latest stands in."""
    if task := await ledger.record(SharedTask, lineage.conversation, "task"):
        return task
    head = await ledger.head(lineage.conversation)
    thread = head.thread(lineage.thread) or max(reversed(head.threads), key=lambda each: each.at, default=None)
    if not thread or not (entry := await ledger.entry(lineage.conversation, thread.attempt)):
        return SharedTask()
    view = state_after(entry, tracker, await ledger.facts(lineage.conversation), now).view
    return after_request(SharedTask(), Progress(), view, thread.id)


def take_task(view: View, task: SharedTask, lineage: Lineage, position: bytes) -> None:
    """Gives a thread the shared progress, unless its own copy is that, or lacks only what the thread itself undoes."""
    is_a_new_run = not lineage.parent and not lineage.compacted and _goes_back(lineage, position, view.now)
    if task.writer != lineage.thread or view.step < task.writer_since or not lineage.predecessor or is_a_new_run:
        adopt(view, task)
    if lineage.parent and lineage.parent.is_latest:
        # For `violation`, only answered calls count. Otherwise each of two that race would be blamed for the other.
        view.elsewhere = elsewhere(view, replace(task, unanswered=[]), lineage.thread)


def sharing_of(view: View, task: SharedTask, lineage: Lineage, position: bytes) -> Sharing:
    """Shows a thread what the others have done, and gives what it has to hand back."""
    parent, gone_back = lineage.parent, lineage.thread if _goes_back(lineage, position, view.now) else ""
    answered = parent.entry.attempt.id if parent and parent.turn else ""
    continuing = partial(continuing_from, attempt=answered, thread_gone_back=gone_back)
    continued = continuing(task)
    view.elsewhere = elsewhere(view, continued, lineage.thread)
    return Sharing(
        thread=lineage.thread,
        read=task,
        continuing=continuing,
        view=view,
        progress=progress_in(view),
        answered=answered,
        retried=frozenset(h.id for h in continued.reservations if (h.thread, h.position) == (lineage.thread, position)),
    )


async def share_request(ledger: Ledger, conversation: str, sharing: Sharing) -> None:
    """Hands back what a request's history has changed. Raises StoreError."""

    def edit(task: SharedTask) -> SharedTask:
        task = sharing.continuing(sharing.read if task == SharedTask() else task)
        return after_request(task, sharing.read.progress, sharing.view, sharing.thread, sharing.answered)

    await ledger.change(SharedTask, conversation, "task", edit, Batch())


async def reserve_call(
    ledger: Ledger, conversation: str, reservation: Reservation, limit: int, replaceable: Collection[str]
) -> None:
    """Reserves a call under its limit, against every other thread and replica. Raises NoPlaceError and StoreError."""
    ledger.start_over()
    edit = partial(with_call_reserved, reservation=reservation, limit=limit, retried=replaceable)
    await ledger.change(SharedTask, conversation, "task", edit, Batch(only_if="head"))


def reply_edit(
    sharing: Sharing, attempt: str, outcome: Outcome, settings: TenantSettings
) -> Callable[[SharedTask], SharedTask] | None:
    """What a reply changes, through its hidden rounds and the calls that await their results; None if nothing."""
    made = unanswered_among(outcome.calls, attempt, sharing.thread, settings)
    superseded = sharing.retried if outcome.complete else frozenset()
    if not outcome.answered or not (made or outcome.hidden or superseded):
        return None

    def edit(task: SharedTask) -> SharedTask:
        task = replace(
            task, reservations=[reservation for reservation in task.reservations if reservation.id not in superseded]
        )
        return after_reply(task, sharing.progress, sharing.view, sharing.thread, made)

    return edit


async def share_reply(ledger: Ledger, conversation: str, edit: Callable[[SharedTask], SharedTask]) -> None:
    """Makes a `reply_edit`, unless the conversation is gone. Raises StoreError."""
    await ledger.change(SharedTask, conversation, "task", edit, Batch(only_if="head"))


def _goes_back(lineage: Lineage, position: bytes, now: float) -> bool:
    """The request leaves the thread's last reply behind, and is no mere retry of it."""
    if not (left := lineage.abandoned):
        return False
    was_delivered = left.outcome is not None and left.outcome.complete and now - left.outcome.at > _RETRY_SECONDS
    return left.attempt.position != position or was_delivered
