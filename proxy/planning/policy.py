"""Chooses the mode and the placement for one request, and says when it gets no fresh block."""

from dataclasses import dataclass
from typing import Literal

from xxhash import xxh32_intdigest

from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Recollection
from proxy.conversations.request import ModelRequest
from proxy.history.history import PartIndex
from proxy.history.outline import Flag
from proxy.ledger.records import Evidence, Placement
from proxy.providers.lessons import INLINE
from proxy.providers.profiles import UNKNOWN, Profile


@dataclass(slots=True)
class Policy:
    profile: Profile
    evidence: Evidence
    mode: Literal["replace", "append", "observe"]
    placement: Placement
    binds: bool
    """Signed reasoning in this thread may be bound to the history before it."""
    is_agent: bool
    held_out: bool = False
    part_index: PartIndex | None = None
    """The part that the block follows."""
    last: PartIndex | None = None
    """The last part of the user's turn that the client wrote."""
    adds_marker: bool = False
    no_block: str = ""
    """Why this request gets no fresh block."""
    overruled: str = ""
    """Why `replace` was asked for and not given."""

    @property
    def may_bind(self) -> bool:
        """A signed reply would be bound to the request that it answers, or we cannot tell that it would not."""
        return self.binds or self.profile is UNKNOWN


def decide(request: ModelRequest, found: Recollection, settings: TenantSettings, lessons: frozenset[str]) -> Policy:
    evidence, dialect = _evidence(request, found), request.dialect
    known = settings.profile(request.model, dialect.name) or settings.profile(evidence.model, dialect.name)
    is_agent = request.uses_tools or request.identity.knows_us or settings.inject == "all"
    if request.server_history and found.parent:
        is_agent = is_agent or found.parent.entry.attempt.shown is not None
    profile = known or UNKNOWN
    binds = profile.binds_thinking if known else evidence.signed
    policy = Policy(profile, evidence, profile.mode, profile.placement, binds, is_agent)
    reasons = evidence.reasoning or dialect.wants_reasoning(request.fields)
    if not known:
        policy.mode = "append" if evidence.signed or evidence.cache_writes else "replace"
        policy.placement = "inline" if evidence.plain_reasoning else "user"
    elif reasons and (instead := profile.with_reasoning) and dialect.name in instead.dialects:
        policy.mode, policy.placement = instead.mode, instead.placement
    if settings.placement != "auto":
        policy.placement = settings.placement
    if INLINE in lessons:
        policy.placement = "inline"
    _choose_mode(policy, request, found, settings)
    if settings.cache_markers == "add" and dialect.takes_markers and not request.is_marked:
        policy.adds_marker = dialect.caches_by_markers or profile.takes_markers
    _place(policy, request)
    policy.no_block = _no_block(policy, request)
    return policy


def _evidence(request: ModelRequest, found: Recollection) -> Evidence:
    flags, before = request.history.flags, Evidence()
    if (entry := found.predecessor) and entry.attempt.shape.model == request.model:
        before = entry.outcome.evidence if entry.outcome and entry.outcome.answered else entry.attempt.evidence
    return Evidence(
        before.model,
        before.plain_reasoning or bool(flags & Flag.PLAIN_REASONING),
        before.reasoning or bool(flags & Flag.REASONING),
        before.signed or bool(flags & Flag.SIGNED),
        before.cache_writes,
    )


def _choose_mode(policy: Policy, request: ModelRequest, found: Recollection, settings: TenantSettings) -> None:
    asked = request.identity.mode or settings.mode
    if settings.holdout and not request.identity.mode:
        drawn = xxh32_intdigest(found.conversation.encode()) < settings.holdout * (1 << 32)
        # A branch without an id gets a new one, and must stay in its group all the same.
        policy.held_out = found.predecessor.attempt.held_out if found.predecessor else drawn
    if policy.held_out:
        asked = "observe"
    policy.mode = policy.mode if asked == "auto" else asked
    if policy.mode == "replace" and (policy.binds or request.server_history):
        policy.mode = "append"
        policy.overruled = "" if asked == "auto" else "held_history" if request.server_history else "bound_thinking"


def _place(policy: Policy, request: ModelRequest) -> None:
    history, outlines = request.history, request.history.outlines
    end = history.end_of(len(outlines) - 1)
    spoken = (part_index for part_index in history.indexes_backwards() if outlines[part_index.item].role != "system")
    last = next((part_index for part_index in spoken if history.part(part_index).kind != "stale"), None)
    if end is None or last is None or outlines[last.item].role == "model":
        # The client's own stale block may be all that stands in the user's place. Then ours takes that place.
        if end and history.part(end).kind == "stale" and outlines[end.item].role == "user":
            policy.part_index, policy.placement = end, "user"
        elif end and not request.dialect.joins_user_turns and outlines[end.item].role == "system":
            policy.part_index, policy.placement = end, "system" if policy.placement == "system" else "user"
        return
    policy.last = last
    if policy.placement == "inline" and not history.part(last).takes_text:
        policy.placement = "user"
    joins = request.dialect.joins_user_turns
    policy.part_index = last if policy.placement == "inline" or (joins and policy.placement == "user") else end
    followed = joins and any(
        part.kind != "stale" for each in outlines[policy.part_index.item + 1 :] for part in each.parts
    )
    marked = outlines[last.item].markers or request.marks_automatically or policy.adds_marker
    if policy.mode == "replace" and (followed or (marked and policy.placement == "inline")):
        policy.mode = "append"  # A cache write will cover the block, and would be wasted if it went away.


def _no_block(policy: Policy, request: ModelRequest) -> str:
    turn = request.history.last_turn
    fingerprints = (
        (outline.fingerprint for outline in request.history.outlines[turn.start : turn.end + 1]) if turn else ()
    )
    if policy.mode == "observe":
        return "holdout" if policy.held_out else "observe"
    if request.summarises:
        return "summariser"
    if not policy.is_agent:
        return "no_tools"
    if policy.part_index is None or request.dialect.ends_in_prefill(request.fields):
        return "prefill" if request.history.items else "empty"
    return "pending_call" if any(item and item.holds_turn for item in fingerprints) else ""
