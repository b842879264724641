"""Reads and writes the task state that the threads of a conversation share."""

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import View
from injectors.calls import rule_key
from injectors.guards import (
    Count,
    Finding,
    LimitReachedError,
    Reservation,
    Subject,
    by_subject,
    disowned,
    without_answered,
)
from injectors.options import StatusOptions
from injectors.sections import digest_in
from injectors.shared_task import (
    Progress,
    SharedTask,
    adopt,
    adopt_findings,
    after_reply,
    after_request,
    continuing_from,
    elsewhere,
    findings_in,
    progress_in,
    shared_identity,
    unanswered_among,
    with_calls_reserved,
    with_findings,
)
from injectors.text import short_digest
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from proxy.conversations.candidates import same_system_and_tools
from proxy.conversations.counts import Counts
from proxy.conversations.events import state_after
from proxy.conversations.identity import Identity
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome
from state_store import Batch

R = TypeVar("R", Count, SharedTask)

_RETRY_SECONDS = 15  # Later than this, whoever sends a request again has had time to act on its whole reply.

_RESERVED = "reserved"  # Stands in for `task` where threads share nothing. It holds the tenant-wide reservations.


class Sharing(Struct, frozen=True, kw_only=True):
    """One request's part in the shared task, and in the counts of its limits."""

    thread: str
    agent: str
    counts: Counts
    read: SharedTask
    """As it was before the request."""
    continuing: Callable[[SharedTask], SharedTask]
    """Settles the unanswered calls that the request has to do with."""
    view: View
    progress: Progress
    """As the request's history left it."""
    findings: dict[str, Finding]
    """As they were before the request's history."""
    answered: str
    """The attempt whose reply the request goes on from."""
    retried: dict[str, Reservation]
    """By id, those that earlier replies to this very request have left."""

    @property
    def is_shared(self) -> bool:
        return not self.counts.own_thread

    @property
    def key(self) -> str:
        return "task" if self.is_shared else _RESERVED

    @property
    def limits(self) -> dict[str, int]:
        return {tool: self.counts.options.tool(tool).limit or 0 for tool in self.counts.options.limited_tools}


class ReplyEdit(NamedTuple):
    sharing: Sharing
    edit: Callable[[SharedTask], SharedTask]
    superseded: Collection[Reservation]


def has_task(identity: Identity, options: TenantSettings) -> bool:
    """The tenant has limits, or the app has named the conversation and there is anything that threads could share."""
    reads_results = options.requirements or options.rules_read_results
    is_shareable = options.slots or options.flows or options.serve_tools or reads_results
    return bool(options.limited_tools or (identity.named_by_app and is_shareable))


async def load_task(ledger: Ledger, tracker: Tracker, identity: Identity, lineage: Lineage, now: float) -> SharedTask:
    """The shared state. Without a record, the state of the request's own thread or of the latest stands in."""
    if not identity.named_by_app:
        reserves = any(tool.scope == "tenant" for tool in tracker.options.tools.values())
        return (await ledger.record(SharedTask, lineage.conversation, _RESERVED) if reserves else None) or SharedTask()
    if task := await ledger.record(SharedTask, lineage.conversation, "task"):
        return task
    head = await ledger.head(lineage.conversation)
    thread = head.thread(lineage.thread) or max(reversed(head.threads), key=lambda each: each.at, default=None)
    if not thread or not (entry := await ledger.entry(lineage.conversation, thread.attempt)):
        return SharedTask()
    view = state_after(entry, tracker, await ledger.facts(lineage.conversation), now).view
    return after_request(SharedTask(), Progress(), view, thread.id)


def take_task(view: View, task: SharedTask, request: ModelRequest, lineage: Lineage) -> None:
    """Gives a thread the shared progress, unless its own copy is that, or lacks only what the thread itself undoes."""
    is_a_new_run = (
        not lineage.parent and not lineage.compacted and _goes_back(lineage, request.history.position, view.now)
    )
    if task.writer != lineage.thread or view.step < task.writer_since or not lineage.predecessor or is_a_new_run:
        adopt(view, task)
    if lineage.parent and lineage.parent.is_latest:
        # For `violation`, only answered calls count. Otherwise each of two that race would be blamed for the other.
        view.elsewhere = elsewhere(view, replace(task, unanswered=[]), lineage.thread)


def take_findings(view: View, task: SharedTask, request: ModelRequest, lineage: Lineage) -> dict[str, Finding]:
    """Gives a thread what the others have found out, and returns what its own findings will be compared with."""
    held, parent = request.server_history, lineage.parent
    if held and (parent.entry.attempt.in_outage if parent else not held.grows):
        # A turn that the task never saw may have undone any of them, so the thread's own take their place.
        return {key: found for key, found in task.findings.items() if found is not None}
    adopt_findings(view, task)
    return findings_in(view)


def sharing_of(
    view: View,
    task: SharedTask,
    findings: dict[str, Finding],
    request: ModelRequest,
    lineage: Lineage,
    options: StatusOptions,
) -> Sharing:
    """Shows a thread what the others have done, and gives what it has to hand back."""
    thread, position, answered = lineage.thread, request.history.position, _answered_attempt(request, lineage)
    goes_back, left = _goes_back(lineage, position, view.now), lineage.abandoned
    follows_another_agent = left and not all(same_system_and_tools(request, left.attempt.shape))
    too_old = math.inf if goes_back else view.now - _RETRY_SECONDS if follows_another_agent else 0

    def continuing(task: SharedTask) -> SharedTask:
        task = continuing_from(task, answered, thread_gone_back=thread if goes_back else "")
        return replace(task, reservations=disowned(task.reservations, thread, too_old))

    continued, agent = continuing(task), short_digest(request.system.steady + request.tools.set_digest)
    has_every_call = task.began_in_sight and bool(request.server_history)
    view.elsewhere = elsewhere(view, continued, thread)._replace(has_every_call=has_every_call)
    here = (each for each in continued.reservations if (each.thread, each.position) == (thread, position))
    return Sharing(
        thread=thread,
        agent=agent,
        counts=Counts(options, lineage.conversation, "" if request.identity.named_by_app else thread),
        read=task,
        continuing=continuing,
        view=view,
        progress=progress_in(view) if request.identity.named_by_app else task.progress,
        findings=findings,
        answered=answered,
        retried={each.id: each for each in here if each.agent in ("", agent)},
    )


async def share_request(ledger: Ledger, conversation: str, sharing: Sharing) -> None:
    """Hands back what a request's history has changed. Raises StoreError."""
    view, reservations = sharing.view, sharing.read.reservations
    calls: dict[Subject, list[str]] = {each.subject: [] for each in reservations if each.attempt == sharing.answered}
    for (tool, identity), value in view.limited_calls.items():
        shared = shared_identity(identity, f"{conversation}/{sharing.thread}")
        calls.setdefault((tool, rule_key(value)), []).append(shared)
    counting, limits = partial(Count.with_calls, answered=sharing.answered), sharing.limits
    reserved = by_subject(reservations)
    edits = {
        it: partial(counting, identities=each, limit=limits.get(it[0], 0), in_task=reserved.get(it, []))
        for it, each in calls.items()
    }
    await sharing.counts.change(ledger, edits, is_first_write=True)

    def edit(task: SharedTask) -> SharedTask:
        task = sharing.continuing(sharing.read if task == SharedTask() else task)
        if not sharing.is_shared:
            brought = (digest_in(identity) for _, identity in view.limited_calls)
            return replace(task, reservations=without_answered(task.reservations, sharing.answered, brought))
        task = with_findings(task, sharing.findings, findings_in(view))
        return after_request(task, sharing.read.progress, view, sharing.thread, sharing.answered)

    if sharing.is_shared or reservations:
        await ledger.change(SharedTask, conversation, sharing.key, edit, Batch())


async def reserve_calls(ledger: Ledger, sharing: Sharing, new: list[Reservation], retried: Collection[str]) -> None:
    """Reserves all or none, against every other thread and replica. Raises LimitReachedError and StoreError.

    The task comes first, since a later request learns from it which counts hold its reservations. It may have
    forgotten a call, so the counts are read next: by then they have every call whose reservation it has dropped.
    """
    limits, counts, reserving = sharing.limits, sharing.counts, partial(Count.with_reserved, retried=retried)
    tenant_wide = by_subject(counts.tenant_wide(new))
    edits = {it: partial(reserving, new=each, limit=limits[it[0]]) for it, each in tenant_wide.items()}
    for subject, count in (await counts.read(ledger, edits)).items():
        edits[subject](count)  # A limit that is used up already is found before there is anything to give back.
    task = await _change_task(ledger, sharing, partial(with_calls_reserved, new=new, limits=limits, retried=retried))
    try:
        if own := await counts.read(ledger, {each.subject for each in new} - edits.keys()):
            reserved = by_subject(task.reservations)
            for subject, count in own.items():
                if count.used_with(reserved[subject]) > limits[subject[0]]:
                    raise LimitReachedError(subject[0])
        await counts.change(ledger, edits)
    except LimitReachedError:
        await give_back(ledger, sharing, new)
        raise


async def give_back(ledger: Ledger, sharing: Sharing, reservations: Collection[Reservation]) -> None:
    """Frees the places of calls that never reached the app. It is safe to repeat. Raises StoreError."""
    edit = partial(_given_back, ids={each.id for each in reservations})
    await sharing.counts.change(ledger, {each.subject: edit for each in sharing.counts.tenant_wide(reservations)})
    await _change_task(ledger, sharing, edit)


def reply_edit(sharing: Sharing, attempt: str, outcome: Outcome, settings: TenantSettings) -> ReplyEdit | None:
    """What a reply changes, through its hidden rounds and the calls that await their results; None if nothing."""
    made = unanswered_among(outcome.calls, attempt, sharing.thread, settings) if sharing.is_shared else []
    superseded = sharing.retried if outcome.complete else {}
    if not outcome.answered or not (superseded or (sharing.is_shared and (made or outcome.hidden))):
        return None

    def edit(task: SharedTask) -> SharedTask:
        return after_reply(task, sharing.progress, sharing.view, sharing.thread, made) if sharing.is_shared else task

    return ReplyEdit(sharing, edit, superseded.values())


async def share_reply(ledger: Ledger, conversation: str, edit: ReplyEdit) -> None:
    """Makes a `reply_edit`, unless the conversation is gone. Raises StoreError."""
    if edit.superseded:
        await give_back(ledger, edit.sharing, edit.superseded)
    await ledger.change(SharedTask, conversation, edit.sharing.key, edit.edit, Batch(only_if="head"))


async def _change_task(ledger: Ledger, sharing: Sharing, edit: Callable[[SharedTask], SharedTask]) -> SharedTask:
    return await ledger.change(SharedTask, sharing.counts.conversation, sharing.key, edit, Batch(only_if="head"))


def _given_back(record: R, ids: Collection[str]) -> R:
    left = [each for each in record.reservations if each.id not in ids]
    return replace(record, reservations=left, given_back=next(iter(ids)))


def _answered_attempt(request: ModelRequest, lineage: Lineage) -> str:
    """The attempt whose calls the request settles. One that merely had the same history may be another agent's."""
    if not (parent := lineage.parent):
        return ""
    _, attempt, outcome = parent.entry
    if request.server_history or not parent.turn:
        return attempt.id if request.server_history and outcome and outcome.complete else ""
    has_its_reply = outcome and outcome.reply_digest == parent.turn.fingerprint.digest
    return attempt.id if has_its_reply or all(same_system_and_tools(request, attempt.shape)) else ""


def _goes_back(lineage: Lineage, position: bytes, now: float) -> bool:
    """The request leaves the thread's last reply behind, and is no mere retry of it."""
    if not (left := lineage.abandoned):
        return False
    was_delivered = left.outcome is not None and left.outcome.complete and now - left.outcome.at > _RETRY_SECONDS
    return left.attempt.position != position or was_delivered
