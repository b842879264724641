"""Writes a plan's attempt to the ledger, before anything is sent."""

from collections.abc import Callable

from msgspec.structs import replace

from injectors.base import Alert
from proxy.conversations.labels import labels_of
from proxy.conversations.lineage import Lineage
from proxy.conversations.tasks import share_request
from proxy.ledger import tags
from proxy.ledger.compression import pack
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Head, Thread
from proxy.ledger.writes import moved, write_attempt
from proxy.planning.plan import SendPlan, make_plan
from state_store import Batch, StoreError


async def record(
    plan: SendPlan, ledger: Ledger, on_opened: Callable[[SendPlan, list[Alert]], None] | None = None
) -> SendPlan:
    """Gives the plan to carry out: this one or, if the store did not take it, one that needs no record.

    `on_opened` gets the alerts that this write adds to the head. The head is swapped, so one writer alone adds each.
    """
    request, lineage = plan.inputs.request, plan.inputs.lineage
    if ledger.degraded or request.purpose == "count":
        return plan
    batch = Batch(plan.additions.new_cells | _new_shapes(plan), pointers={lineage.sent_key: plan.attempt.id})
    batch.tags = tags.of_labels(labels_of(request, plan.inputs.settings.labels))
    thread = _thread_after(plan)
    opened: list[Alert] = []

    def move(head: Head) -> Head:
        after = moved(head, thread, named=bool(request.identity.id))
        if plan.alerts and plan.inputs.settings.webhooks:
            opened[:] = _opened_alerts(lineage, head.thread(thread.id), after.thread(thread.id))
        return after

    try:
        if (sharing := plan.inputs.tracked.sharing) and not plan.follows_refusal:
            await share_request(ledger, lineage.conversation, sharing)
        await write_attempt(ledger, lineage.conversation, plan.attempt, batch, move)
    except StoreError as error:
        opened.clear()
        ledger.degrade(error)
        return plan if plan.follows_refusal else make_plan(replace(plan.inputs, degraded=True))
    finally:  # Also if the client hangs up now, since the write lands all the same.
        if opened and on_opened:
            on_opened(plan, opened)
    if plan.additions.new_cells:
        ledger.remember(plan.additions.kept)
    return plan


def _new_shapes(plan: SendPlan) -> dict[str, bytes]:
    """The records from which a later cache miss is explained, unless the conversation has them."""
    system, tools, lineage = plan.repair.system, plan.repair.tools, plan.inputs.lineage
    before = lineage.predecessor
    known = before.attempt.shape if before and before.conversation == lineage.conversation else None
    records = {}
    if system.digest and not (known and known.system == system.digest):
        records[f"shape/{system.digest}"] = pack(system.lines)
    if tools.digest and not (known and known.tools == tools.digest):
        records[f"shape/{tools.digest}"] = pack(tools.named)
    return records


def _thread_after(plan: SendPlan) -> Thread:
    request, attempt = plan.inputs.request, plan.attempt
    return Thread(
        id=attempt.thread,
        attempt=attempt.id,
        position=attempt.position,
        at=attempt.at,
        step=plan.inputs.tracked.state.view.step,
        subagent=request.identity.subagent,
        parent=attempt.parent,
        system=request.system.steady,
        tools=request.tools.digest,
        uses_tools=request.uses_tools,
        window=request.identity.window,
        summariser=attempt.id if request.summarises else "",
        with_block=attempt.id if attempt.block else "",
        model=request.model,
        alerts=plan.alerts,
        opening=request.history.opening,
        first_turn=request.history.first_turn_chain,
        key=request.identity.key,
        group=attempt.group,
    )


def _opened_alerts(lineage: Lineage, before: Thread | None, after: Thread | None) -> list[Alert]:
    """What a thread has gained with a step, but for what a retry or a new branch takes over."""
    source = lineage.retry_of or (None if before else lineage.predecessor)
    outcome = source.outcome if source and source.conversation == lineage.conversation else None
    taken_over, standing = outcome.stats.alerts if outcome else [], _standing_alerts(before)
    last_reply = lineage.predecessor and lineage.predecessor.outcome
    told_rules = last_reply.stats.violations if last_reply else []  # They were sent as that reply ended.
    gained = (alert for key, alert in _standing_alerts(after).items() if key not in standing)
    return [alert for alert in gained if alert.kind not in taken_over and alert.rule not in told_rules]


def _standing_alerts(thread: Thread | None) -> dict[Alert, Alert]:
    """A thread's alerts, by what stays the same while each stands. A cycle names another tool at every step.

    A violation of `loops` is left out, since it only says that a loop which has its own alert goes on.
    """
    alerts = (alert for alert in thread.alerts if alert.rule != "loops") if thread else ()
    return {Alert(each.kind, None if each.kind == "cycle" else each.tool, rule=each.rule): each for each in alerts}
