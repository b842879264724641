"""Everything between reading a request and rewriting it: recall, track, render and record."""

import msgspec

from injectors.block import Block
from injectors.facts import Facts
from injectors.plan_shapes import shape_of
from injectors.quoting import joined_secrets
from injectors.served import specs_for
from proxy.accounting.shapes import shape_of_request
from proxy.admission.routes import Purpose
from proxy.admission.tenants import Tenant
from proxy.conversations.facts import patched
from proxy.conversations.handoffs import chain_through
from proxy.conversations.lineage import RETRY_SECONDS, Recollection, new_id, recall
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import Tracking
from proxy.exchange.recording import record
from proxy.history.outline import Flag
from proxy.ledger.ledger import Kept, Ledger
from proxy.ledger.records import BLOCK_KINDS, Addition, Attempt, Shown
from proxy.planning import additions
from proxy.planning.policy import Policy, decide
from proxy.planning.rewrite import Located, locate
from state_store import Batch

_REFRESH_STEPS = 5


class Preparation:
    """One attempt. `plan` decides and changes nothing; `record` writes down what it decided."""

    found: Recollection
    policy: Policy
    tracking: Tracking
    attempt: Attempt
    rendered: Block

    def __init__(
        self, request: ModelRequest, tenant: Tenant, purpose: Purpose, host: str, lessons: frozenset[str], now: float
    ) -> None:
        self.request = request
        self.tenant = tenant
        self.now = now
        self.reasons: list[str] = []
        self.purpose = purpose
        self.host = host
        self.lessons = lessons
        self._batch = Batch()
        self.located: list[Located] = []
        """What is put back, each with its place in this history."""
        self._prunes = False

    async def plan(self, ledger: Ledger) -> None:
        request = self.request
        self.reasons, self._batch = [], Batch()
        self.found = found = await recall(request, ledger, self.now)
        self.policy = policy = decide(request, found, self.tenant.settings, self.lessons)
        self.tracking = tracking = Tracking(request, found, self.tenant.tracker, await self._facts(ledger), self.now)
        await self._take_handoff(ledger)
        kept, lost_blocks = await self._carry(ledger)
        self.rendered = tracking.state.block(quoting=policy.placement != "system")
        before = found.predecessor.attempt if found.predecessor else None
        follows_compaction = bool(found.compacted or (found.twin and found.twin.attempt.follows_compaction))
        self.attempt = Attempt(
            new_id(),
            found.thread,
            self.now,
            tracking.seen_at,
            request.history.position,
            tracking.state.checkpoint(),
            shape_of_request(request, policy.adds_marker),
            found.parent.entry.attempt.id if found.parent else "",
            kept.cell,
            shown=found.parent.entry.attempt.shown if found.parent and not lost_blocks else None,
            trail=tracking.trail,
            asked=tracking.asked,
            evidence=policy.evidence,
            strips=self._strips(),
            drops_thinking=bool(before and before.drops_thinking),
            served=self._served(before, ledger.degraded),
            held_out=policy.held_out,
            summarises=request.summarises,
            follows_compaction=follows_compaction,
            window=request.identity.window if follows_compaction else "",
            prunes=self._prunes,
        )
        if policy.no_block or (ledger.degraded and policy.mode == "append"):
            self.reasons.insert(0, policy.no_block)
        else:
            self._add_block()
        self.reasons += [policy.overruled, "injector_failed" * bool(tracking.state.faults)]

    async def record(self, ledger: Ledger) -> None:
        alerts = self.rendered.alerts
        await record(ledger, self.request, self.found, self.attempt, self._batch, self.tracking.state.view.step, alerts)

    def retry(self, *, plain: bool = False, drops_thinking: bool = False) -> None:
        """Become a second attempt: as the client wrote it, or with thinking that no longer fits to be dropped."""
        self.attempt = attempt = msgspec.structs.replace(self.attempt, id=new_id())
        attempt.drops_thinking = attempt.drops_thinking or drops_thinking
        if plain:
            attempt.block, attempt.keeps_block, attempt.shown = None, False, None
            if not self._is_bound:
                attempt.kept, attempt.strips, attempt.served, self.located = "", False, [], []

    @property
    def _is_bound(self) -> bool:
        return self.policy.binds and bool(self.request.history.flags & Flag.SIGNED)

    async def _facts(self, ledger: Ledger) -> Facts:
        conversation, patch = self.found.conversation, self.request.identity.facts

        def edit(facts: Facts) -> Facts:
            return patched(facts, patch, self.tenant.settings, self.now, repeated=True) if patch else facts

        if patch and not ledger.degraded and self.purpose != "count":
            return await ledger.change(Facts, conversation, "facts", edit, Batch())
        return edit(await ledger.facts(conversation))

    async def _take_handoff(self, ledger: Ledger) -> None:
        source, ancestors = self.request.identity.handoff_from, self.tracking.state.view.slices.get("handoff")
        # The parent may have run again since, unless it is this very conversation, which would then inherit itself.
        if source and ancestors and not (ancestors.chain and source == self.found.conversation):
            chain, secrets = await chain_through(ledger, self.tenant.tracker, source, self.now)
            ancestors.chain, view = chain or ancestors.chain, self.tracking.state.view
            view.secrets = joined_secrets(secrets, view.secrets)
            self.reasons.append("" if ancestors.chain else "parent_unknown")

    async def _carry(self, ledger: Ledger) -> tuple[Kept, bool]:
        """What this request keeps, and whether a block that the model has seen is missing from it."""
        request, policy, parent, settings = self.request, self.policy, self.found.parent, self.tenant.settings
        history, source = request.history, parent.entry if parent else self.found.twin
        kept = (
            Kept()
            if request.server_history or not source
            else await ledger.kept(source.conversation, source.attempt.kept)
        )
        new = list(additions.left_by(parent, policy, history)) if parent and not request.server_history else []
        if policy.mode != "observe" and policy.is_agent and not ledger.degraded:
            new += additions.stamps(self.tracking, history, settings)
            if settings.prune and not policy.binds and not request.server_history:
                stubs = additions.stubs(history, kept, parent, settings)
                new, self._prunes = new + stubs, bool(stubs)
        self.located = locate(history, [*kept.additions, *new])
        # A change of config disturbs nothing that was sent. A client that asks for `replace` gets just that.
        if request.identity.mode == policy.mode == "replace":
            self.located = [each for each in self.located if each[1].kind not in BLOCK_KINDS]
        if lost := len(self.located) < len(kept.additions) + len(new):
            kept, new = Kept(), [addition for _, addition in self.located]
        return ledger.extend(kept, new, self.found.conversation, self._batch), lost

    def _add_block(self) -> None:
        attempt, policy, step = self.attempt, self.policy, self.tracking.state.view.step
        text, shown = self.rendered.text, Shown(self.rendered.gist, step, self.now)
        earlier = entry.attempt if (entry := self.found.twin or self.found.lookalike) else None
        must_match = self.request.dialect.must_match_earlier(self.request.fields)
        if must_match and not (earlier and earlier.block):
            self.reasons.insert(0, "must_match")
            return
        if earlier and earlier.block and earlier.shown:
            recent = self.now - earlier.shown.at < RETRY_SECONDS
            if must_match or (recent and earlier.shown.gist == shown.gist and earlier.block.kind == policy.placement):
                text, shown = earlier.block.text, earlier.shown
        if policy.part_index and (must_match or self._is_due(shown)):
            attempt.block = Addition(policy.placement, self.request.history.anchor(policy.part_index), text)
            attempt.keeps_block, attempt.shown = policy.mode == "append", shown

    def _is_due(self, fresh: Shown) -> bool:
        refresh, last, appends = self.tenant.settings.refresh, self.attempt.shown, self.policy.mode == "append"
        if refresh == "always" or (refresh == "auto" and not appends) or not last or self.tracking.user_spoke:
            return True
        in_sight = self.request.server_history or any(
            addition.kind in BLOCK_KINDS for _, addition in reversed(self.located)
        )
        return fresh.gist != last.gist or fresh.step - last.step >= _REFRESH_STEPS or (appends and not in_sight)

    def _strips(self) -> bool:
        """Signed thinking needs the client's stale blocks treated as they were when it was written."""
        if self._is_bound:
            return bool(self.found.predecessor and self.found.predecessor.attempt.strips)
        return self.policy.mode != "observe" and self.policy.is_agent

    def _served(self, before: Attempt | None, degraded: bool) -> list[str]:
        """Decided once for a thread, since a change of tools voids the cache."""
        request, policy, settings = self.request, self.policy, self.tenant.settings
        if before and (before.thread == self.found.thread or before.shape.tools == request.tools.digest):
            groups = before.served if request.has_tools or not before.shape.tools else []
        elif policy.mode == "observe" or not policy.is_agent or degraded or request.summarises or self._is_bound:
            groups = []
        else:
            groups = list(settings.serve_tools)
            if "todos" in groups and any(shape_of(name, settings) for name, _ in request.tools.named):
                groups.remove("todos")
        if not groups or self.purpose == "compact" or not request.dialect.takes_served_tools(request.fields):
            return []
        taken = {name for name, _ in request.tools.named}
        return [group for group in groups if all(spec.name not in taken for spec in specs_for([group], settings))]
