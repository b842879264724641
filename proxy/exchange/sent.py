"""What is kept of an attempt once it has gone, until its reply is settled."""

from typing import Self

from msgspec import Struct

from injectors.base import Spending
from injectors.guards import Guards
from injectors.sections import Tools
from proxy.accounting.counts import estimated_tokens
from proxy.accounting.misses import CacheView
from proxy.config.tenant import TenantSettings
from proxy.conversations.labels import labels_of
from proxy.conversations.lineage import Lineage
from proxy.conversations.tasks import Sharing
from proxy.conversations.transcript import transcript
from proxy.dialects.base import Dialect, ServerHistory
from proxy.ledger.records import Attempt, RequestStats, Said
from proxy.planning.outgoing import sends_stubs
from proxy.planning.plan import Plan
from proxy.planning.pruning.recall import characters_spared
from proxy.providers.profiles import UNKNOWN


class Sent(Struct, frozen=True, kw_only=True):
    """A sent attempt, without its body or its sections' state, so that a long stream does not hold those."""

    settings: TenantSettings
    dialect: Dialect
    host: str
    lineage: Lineage
    attempt: Attempt
    secrets: list[str]
    spending: Spending | None
    sharing: Sharing | None
    cache_view: CacheView
    stats: RequestStats
    server_history: ServerHistory | None
    is_stored: bool
    """The server keeps the reply, for a later request to name."""
    is_named: bool
    keeps_answer: bool
    """A later step of a chain may ask for the reply's words."""
    said: list[Said]
    """The request's last messages, where the tenant keeps any."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        inputs, profile = plan.inputs, plan.policy.profile
        request, settings, view = inputs.request, inputs.settings, inputs.tracked.state.view
        history, identity = request.history, request.identity
        is_a_step = identity.handoff_from or (identity.id and identity.knows_us and not request.uses_tools)
        recent = range(len(history.items))[-settings.keep_history :] if settings.keep_history else ()
        return cls(
            settings=settings,
            dialect=request.dialect,
            host=inputs.host,
            lineage=inputs.lineage,
            attempt=plan.attempt,
            secrets=view.secrets,
            spending=view.spending,
            sharing=inputs.tracked.sharing,
            cache_view=CacheView(
                attempt=plan.attempt,
                system=plan.repair.system,
                tools=plan.repair.tools,
                items=plan.repair.item_shapes,
                steady_tokens=plan.repair.steady_tokens,
                profile=profile,
                may_need_markers=profile is UNKNOWN and request.dialect.caches_by_markers,
            ),
            stats=_stats_before_reply(plan),
            server_history=request.server_history,
            is_stored=request.dialect.stores_reply(plan.outgoing.fields),
            is_named=bool(identity.id),
            keeps_answer=bool(is_a_step or (identity.id and settings.handoff == "full")),
            said=transcript(map(history.message, recent), view.secrets),
        )


def _stats_before_reply(plan: Plan) -> RequestStats:
    inputs, policy, view = plan.inputs, plan.policy, plan.inputs.tracked.state.view
    is_drawn = inputs.settings.holdout and inputs.settings.mode != "observe"  # Otherwise neither group gets a block.
    is_compared = is_drawn and not inputs.request.identity.mode and policy.is_agent
    tools, guarded = Tools.slice_in(view), None if inputs.lineage.retry_of else Guards.slice_in(view)
    return RequestStats(
        thread=plan.attempt.thread,
        step=view.step,
        model=inputs.request.model,
        mode=policy.mode,
        block_tokens=estimated_tokens(len(plan.attempt.block.text)) if plan.attempt.block else 0,
        kept_block_tokens=estimated_tokens(plan.additions.kept.block_chars),
        labels=labels_of(inputs.request, inputs.settings.labels),
        group="" if not is_compared else "held_out" if policy.held_out else "treated",
        failures=sum(tally.failures for tally in tools.tools.values()) if tools else 0,
        alerts=[alert.kind for alert in plan.alerts],
        rule=inputs.lineage.rule,
        violations=[each.rule for each in guarded.latest_violations(view)] if guarded else [],
        saved=_saved_by_pruning(plan),
    )


def _saved_by_pruning(plan: Plan) -> dict[str, int]:
    if not plan.inputs.settings.prune and not plan.attempt.served:
        return {}
    has_stubs = sends_stubs(plan.inputs, plan.policy, plan.attempt)
    characters = characters_spared(plan.additions.located, plan.additions.tally, has_stubs=has_stubs)
    return {"prune": estimated_tokens(characters)} if characters else {}
