"""The plan for one attempt: what is recorded of it, and what is sent."""

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import Alert
from injectors.plan_shapes import shape_of
from injectors.served import specs_for
from proxy.accounting.shapes import shape_of_request
from proxy.history.outline import Flag
from proxy.ledger.kept import Kept
from proxy.ledger.records import Attempt
from proxy.planning.additions import Additions, additions_for
from proxy.planning.freshness import fresh_block
from proxy.planning.inputs import Inputs
from proxy.planning.outgoing import Outgoing, outgoing_for
from proxy.planning.policy import Policy, decide


class Plan(Struct, frozen=True, kw_only=True):
    inputs: Inputs
    policy: Policy
    attempt: Attempt
    additions: Additions
    outgoing: Outgoing
    alerts: list[Alert]
    reasons: list[str]
    """For `X-Agentbar-Result`."""
    follows_refusal: bool = False
    """It is a request's second attempt, and its last."""

    def as_the_client_wrote_it(self, attempt_id: str) -> "Plan":
        """A second attempt, with only what bound thinking cannot do without."""
        attempt = replace(self.attempt, id=attempt_id, block=None, keeps_block=False, shown=None)
        additions = self.additions
        if not _is_bound(self.inputs, self.policy):
            attempt = replace(attempt, kept="", strips=False, served=[])
            additions = replace(additions, located=[], kept=Kept(), new_cells={})
        outgoing = outgoing_for(self.inputs, self.policy, attempt, additions.located, plain=True)
        return replace(self, attempt=attempt, additions=additions, outgoing=outgoing, follows_refusal=True)

    def dropping_thinking(self, attempt_id: str) -> "Plan":
        """A second attempt, which asks for the thinking that no longer fits to be dropped."""
        attempt = replace(self.attempt, id=attempt_id, drops_thinking=True)
        outgoing = outgoing_for(self.inputs, self.policy, attempt, self.additions.located)
        return replace(self, attempt=attempt, outgoing=outgoing, follows_refusal=True)

    def withholding_block(self, attempt_id: str) -> "Plan":
        """A second attempt, with all that was kept and no fresh block."""
        attempt = replace(self.attempt, id=attempt_id, block=None, keeps_block=False, shown=None)
        outgoing = outgoing_for(self.inputs, self.policy, attempt, self.additions.located)
        return replace(self, attempt=attempt, outgoing=outgoing, follows_refusal=True)

    def differs_from(self, other: "Plan") -> bool:
        return (self.outgoing.fields, self.outgoing.items) != (other.outgoing.fields, other.outgoing.items)

    def without_block(self) -> Outgoing:
        return outgoing_for(self.inputs, self.policy, self.attempt, self.additions.located, with_block=False)


def make_plan(inputs: Inputs) -> Plan:
    request, lineage, tracked = inputs.request, inputs.lineage, inputs.tracked
    policy = decide(request, lineage, inputs.settings, inputs.lessons, inputs.host)
    additions = additions_for(inputs, policy)
    rendered = tracked.state.block(quoting=policy.placement != "system")
    fresh = fresh_block(inputs, policy, rendered, additions)
    before = lineage.predecessor.attempt if lineage.predecessor else None
    follows_compaction = bool(lineage.compacted or (lineage.retry_of and lineage.retry_of.attempt.follows_compaction))
    attempt = Attempt(
        id=inputs.attempt_id,
        thread=lineage.thread,
        at=inputs.now,
        seen_at=tracked.seen_at,
        position=request.history.position,
        state=tracked.state.checkpoint(),
        shape=shape_of_request(request, policy.adds_marker),
        parent=lineage.parent.entry.attempt.id if lineage.parent else "",
        kept=additions.kept.cell,
        block=fresh.block,
        keeps_block=fresh.block is not None and policy.mode == "append",
        shown=fresh.shown,
        trail=tracked.trail,
        asked=tracked.asked,
        evidence=policy.evidence,
        strips=_strips(inputs, policy, before),
        drops_thinking=bool(before and before.drops_thinking),
        served=_served(inputs, policy, before),
        held_out=policy.held_out,
        summarises=request.summarises,
        follows_compaction=follows_compaction,
        window=request.identity.window if follows_compaction else "",
        prunes=additions.prunes,
        before_tail=request.history.chain_before_tail,
    )
    # Before anything is recorded, so that what cannot be rewritten never is.
    outgoing = outgoing_for(inputs, policy, attempt, additions.located)
    return Plan(
        inputs=inputs,
        policy=policy,
        attempt=attempt,
        additions=additions,
        outgoing=outgoing,
        alerts=rendered.alerts,
        reasons=_reasons(inputs, policy, fresh.withheld_because, outgoing),
    )


def _reasons(inputs: Inputs, policy: Policy, no_block: str, outgoing: Outgoing) -> list[str]:
    spending = inputs.tracked.state.view.spending
    reasons = [
        no_block,
        "parent_unknown" if inputs.tracked.parent_is_unknown else "",
        policy.overruled,
        "injector_failed" if inputs.tracked.state.faults else "",
        "budget" if spending and spending.is_used_up else "stop_after" if outgoing.stops_tools else "",
    ]
    return [reason for reason in reasons if reason]


def _is_bound(inputs: Inputs, policy: Policy) -> bool:
    """The history holds signed thinking that any change before it would void."""
    return policy.binds and bool(inputs.request.history.flags & Flag.SIGNED)


def _strips(inputs: Inputs, policy: Policy, before: Attempt | None) -> bool:
    """Whether the client's stale blocks go. Signed thinking needs them treated as they were when it was written."""
    if _is_bound(inputs, policy):
        return bool(before and before.strips)
    return policy.edits


def _served(inputs: Inputs, policy: Policy, before: Attempt | None) -> list[str]:
    """The groups of tools that we serve. They are chosen once for a thread, since a change of tools voids the cache."""
    request = inputs.request
    if before and (before.thread == inputs.lineage.thread or before.shape.tools == request.tools.digest):
        groups = before.served if request.has_tools or not before.shape.tools else []
    else:
        groups = _served_from_now_on(inputs, policy)
    if not groups or request.purpose == "compact" or not request.dialect.takes_served_tools(request.fields):
        return []
    taken = {name for name, _ in request.tools.named}
    return [group for group in groups if taken.isdisjoint(spec.name for spec in specs_for([group], inputs.settings))]


def _served_from_now_on(inputs: Inputs, policy: Policy) -> list[str]:
    request, settings = inputs.request, inputs.settings
    if not settings.serve_tools or not policy.edits or inputs.degraded:
        return []
    if request.summarises or _is_bound(inputs, policy):
        return []
    has_own_plan = any(shape_of(name, settings) for name, _ in request.tools.named)
    return [group for group in settings.serve_tools if not (group == "todos" and has_own_plan)]
