"""The plan for one attempt: what is recorded of it, and what is sent."""

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import Alert
from injectors.block import Block, lay_out, quoted
from injectors.served import RECALL_GROUP
from proxy.accounting.shapes import shape_of_request
from proxy.ledger.kept import Kept
from proxy.ledger.records import BLOCK_KINDS, HELD_OUT, Attempt, Shape, new_id
from proxy.planning.additions import Additions, Fresh, additions_for, fresh_block, render_block
from proxy.planning.outgoing import Outgoing, outgoing_for, sends_stubs
from proxy.planning.policy import Inputs, Policy, decide
from proxy.planning.pruning.recall import NO_STUBS
from proxy.planning.repair import Repair, repair_for
from proxy.planning.served_tools import recall_comes_with_stubs, served_groups


class SendPlan(Struct, frozen=True, kw_only=True):
    inputs: Inputs
    policy: Policy
    attempt: Attempt
    additions: Additions
    repair: Repair
    outgoing: Outgoing
    alerts: list[Alert]
    reasons: list[str]
    """For `X-Agentbar-Result`."""
    follows_refusal: bool = False
    """It is a request's second attempt, and its last."""

    def as_the_client_wrote_it(self) -> "SendPlan":
        """A second attempt, with only what bound thinking cannot do without, or the stubs that the first lacked."""
        attempt = replace(self.attempt, block=None, keeps_block=False, shown=None, no_block="")
        additions, repair = self.additions, self.repair
        may_be_too_long = additions.tally.spared_recallably and not sends_stubs(self.policy, attempt)
        if not self.policy.is_bound and not may_be_too_long:
            repair = repair.undone()
            shape = _shape(self.policy, repair)
            attempt = replace(attempt, kept="", strips=False, served=[], shape=shape, prunes=False, carrying=None)
            additions = replace(additions, located=[], tally=NO_STUBS, kept=Kept(), new_cells={})
        return replace(self, additions=additions, repair=repair)._second(attempt, plain=True)

    def dropping_thinking(self) -> "SendPlan":
        """A second attempt, which asks for the thinking that no longer fits to be dropped."""
        return self._second(replace(self.attempt, drops_thinking=True))

    def withholding_block(self) -> "SendPlan":
        """A second attempt, with all that was kept and no fresh block."""
        repair = _without_fresh_block(self.repair, self.policy, self.additions)
        shape = _shape(self.policy, repair)
        attempt = replace(self.attempt, block=None, keeps_block=False, shown=None, shape=shape)
        return replace(self, repair=repair)._second(attempt)

    def _second(self, attempt: Attempt, *, plain: bool = False) -> "SendPlan":
        outgoing = outgoing_for(self.inputs, self.policy, attempt, self.additions, self.repair, plain=plain)
        return replace(self, attempt=replace(attempt, id=new_id()), outgoing=outgoing, follows_refusal=True)

    def differs_from(self, other: "SendPlan") -> bool:
        return (self.outgoing.fields, self.outgoing.items) != (other.outgoing.fields, other.outgoing.items)

    def without_block(self) -> Outgoing:
        """The request for a hidden round, which puts the block after its own items."""
        return outgoing_for(self.inputs, self.policy, self.attempt, self.additions, self.repair, with_block=False)


def make_plan(inputs: Inputs) -> SendPlan:
    request, lineage, tracked = inputs.request, inputs.lineage, inputs.tracked
    policy = decide(inputs)
    repair = repair_for(inputs, policy)
    # On the view, so that the blocks of later rounds quote them too.
    tracked.state.view.moved_lines = repair.moved.quotes if repair.moved else ()
    if repair.moved and not policy.is_agent:
        policy = decide(inputs, needs_block=True)
    before = lineage.predecessor.attempt if lineage.predecessor else None
    served, shape = served_groups(inputs, policy, before), _shape(policy, repair)
    can_recall = RECALL_GROUP in served or recall_comes_with_stubs(inputs, policy)
    additions = additions_for(inputs, policy, shape, can_recall=can_recall)
    if additions.pruned.stubs and RECALL_GROUP not in served:
        served = [*served, RECALL_GROUP]
    rendered = block_for(inputs, policy, additions)
    if policy.held_out and not repair.moved:
        fresh = Fresh(None, None, policy.no_block or HELD_OUT)
    else:
        fresh = fresh_block(inputs, policy, rendered, additions)
    if not fresh.block and repair.moved:
        repair = _without_fresh_block(repair, policy, additions)
        shape = _shape(policy, repair)
    follows_compaction = bool(lineage.compacted or (lineage.retry_of and lineage.retry_of.attempt.follows_compaction))
    attempt = Attempt(
        id=inputs.attempt_id,
        thread=lineage.thread,
        at=inputs.now,
        seen_at=tracked.seen_at,
        position=request.history.position,
        state=tracked.state.checkpoint(),
        shape=shape,
        parent=lineage.parent.entry.attempt.id if lineage.parent else "",
        kept=additions.kept.cell,
        block=fresh.block,
        keeps_block=fresh.block is not None and policy.mode == "append",
        shown=fresh.shown,
        no_block=fresh.withheld_because,
        trail=tracked.trail,
        asked=tracked.asked,
        evidence=policy.evidence,
        strips=_strips(policy, before),
        keeps_system_status=not before or before.keeps_system_status,
        drops_thinking=bool(before and before.drops_thinking),
        served=served,
        held_out=policy.held_out,
        is_drawn=policy.is_drawn,
        summarises=request.summarises,
        follows_compaction=follows_compaction,
        window=request.identity.window if follows_compaction else "",
        prunes=bool(additions.pruned.stubs),
        before_tail=request.history.chain_before_tail,
        stored_repairs=repair.chosen.stored(),
        carrying=additions.pruned.carrying,
    )
    # Before anything is recorded, so that what cannot be rewritten never is.
    outgoing = outgoing_for(inputs, policy, attempt, additions, repair)
    return SendPlan(
        inputs=inputs,
        policy=policy,
        attempt=attempt,
        additions=additions,
        repair=repair,
        outgoing=outgoing,
        alerts=rendered.alerts,
        reasons=_reasons(inputs, policy, fresh.withheld_because, outgoing, additions),
    )


def block_for(inputs: Inputs, policy: Policy, additions: Additions) -> Block:
    block, view = render_block(inputs, policy, additions), inputs.tracked.state.view
    if not policy.held_out:
        return block
    return lay_out([], [], view, inputs.settings, replaces=False)._replace(alerts=block.alerts)


def _shape(policy: Policy, repair: Repair) -> Shape:
    return shape_of_request(repair.request, policy.adds_marker, repair.system, repair.tools)


def _without_fresh_block(repair: Repair, policy: Policy, additions: Additions) -> Repair:
    """With no fresh block, moved lines go back into the system prompt, unless the last block still has them."""
    if not repair.moved or policy.no_block == "prewarm" or policy.is_bound:
        return repair  # A prewarm gets no reply, and signed thinking needs the system prompt as it was.
    newest = next((each.text for _, each in reversed(additions.located) if each.kind in BLOCK_KINDS), "")
    return repair if all(f"\n{line}\n" in newest for line in quoted(repair.moved.quotes)) else repair.leaving_lines()


def _reasons(inputs: Inputs, policy: Policy, no_block: str, outgoing: Outgoing, additions: Additions) -> list[str]:
    spending = inputs.tracked.state.view.spending
    reasons = [
        no_block,
        "parent_unknown" if inputs.tracked.parent_is_unknown else "",
        policy.overruled,
        additions.pruned.idle_because,
        "markers_unread" if _markers_are_idle(inputs, policy) else "",
        "stale_removed" if outgoing.removes_stale else "",
        "injector_failed" if inputs.tracked.state.faults else "",
        "budget" if spending and spending.is_used_up else "stop_after" if outgoing.stops_tools else "",
    ]
    return [reason for reason in reasons if reason]


def _markers_are_idle(inputs: Inputs, policy: Policy) -> bool:
    is_marked = policy.adds_marker or inputs.request.is_marked
    return inputs.settings.cache_markers == "add" and policy.edits and not is_marked


def _strips(policy: Policy, before: Attempt | None) -> bool:
    """Whether the client's stale blocks go. Signed thinking needs them treated as they were when it was written."""
    if policy.is_bound:
        return bool(before and before.strips)
    return policy.edits and not policy.held_out
