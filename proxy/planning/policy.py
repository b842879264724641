"""Chooses the mode and the placement for one request, and says when it gets no fresh block."""

from typing import Literal, NamedTuple

from msgspec import Struct
from xxhash import xxh32_intdigest

from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import Tracked
from proxy.dialects.metadata import keeps_one_turns_reasoning, only_warms_cache
from proxy.history.history import History, PartIndex
from proxy.history.outline import Flag
from proxy.ledger.kept import Kept
from proxy.ledger.ledger import Entry
from proxy.ledger.records import HELD_OUT, Hidden, ModelTraits, Placement
from proxy.planning.rewrite_cache import RewriteCache
from proxy.providers.lessons import INLINE
from proxy.providers.profiles import UNKNOWN, Profile, bills_user_turns

Mode = Literal["replace", "append", "observe"]


class Inputs(Struct, frozen=True, kw_only=True):
    """All that a plan is made from."""

    request: ModelRequest
    lineage: Lineage
    tracked: Tracked
    kept: Kept
    """What the attempt that the request comes from has kept."""
    rewrite_cache: RewriteCache
    tenant: str
    settings: TenantSettings
    upstream: str
    """Its base URL."""
    host: str
    lessons: frozenset[str]
    attempt_id: str
    now: float
    degraded: bool
    """The store has failed, so nothing may be added that a later request would have to get back."""

    @property
    def resumed(self) -> Entry | None:
        """The attempt whose reply this request goes on with, by a token."""
        return self.lineage.retry_of if self.request.resume_token else None

    @property
    def resumed_rounds(self) -> Hidden | None:
        """The hidden rounds that were in that attempt's prompt."""
        return self.resumed.outcome.hidden if self.resumed and self.resumed.outcome else None


class Policy(Struct, frozen=True, kw_only=True):
    profile: Profile
    evidence: ModelTraits
    mode: Mode
    placement: Placement
    binds: bool
    """Signed reasoning in this thread may be bound to the history before it."""
    is_bound: bool
    """The history holds such reasoning, which any change before it would void."""
    is_agent: bool
    held_out: bool
    """Its block has only what repair has moved there. All else is done as for any other request."""
    is_drawn: bool
    block_after: PartIndex | None
    """The part that the block follows."""
    last: PartIndex | None
    """The last part of the user's turn that the client wrote."""
    adds_marker: bool
    no_block: str
    """Why this request gets no fresh block."""
    overruled: str
    """Why `replace` was asked for and not given."""

    @property
    def may_bind(self) -> bool:
        """Signed thinking in the reply may be valid only after this very prompt. An unknown model's may."""
        return self.binds or self.profile is UNKNOWN

    @property
    def edits(self) -> bool:
        """The request is one that we may change."""
        return self.mode != "observe" and self.is_agent


class _Site(NamedTuple):
    """Where in a history the block can go. The fields are those of `Policy`."""

    placement: Placement
    block_after: PartIndex | None = None
    last: PartIndex | None = None


def decide(inputs: Inputs, *, needs_block: bool = False) -> Policy:
    """`needs_block` gives one also to a request that is not an agent's."""
    request, lineage, settings = inputs.request, inputs.lineage, inputs.settings
    evidence = _evidence(request, lineage)
    named = _named_profiles(request, evidence, settings)
    known = named[0] if named else None
    profile, binds = known or UNKNOWN, any(each.binds_thinking for each in named) if named else evidence.signed
    usual_mode, placement = _by_profile(known, evidence, request) if known else _by_evidence(evidence, request)
    bills_turns = settings.placement == "auto" and bills_user_turns(request.model, inputs.host)
    site = _site_for(request, _placement(request, placement, settings, inputs.lessons, bills_turns))
    is_drawn, held_out = _draw(request, lineage, settings)
    mode, overruled = _mode(request.identity.mode or settings.mode, usual_mode, binds, request)
    adds_marker = _adds_marker(request, profile, settings)
    if mode == "replace" and (_cache_write_covers_block(request, site, adds_marker) or _resumes_reply(request, site)):
        mode = "append"
    is_agent = _is_agent(request, lineage, settings)
    no_block = _no_block(request, mode, is_agent or needs_block) or _no_place(request, site, bills_turns)
    return Policy(
        profile=profile,
        evidence=evidence,
        mode=mode,
        placement=site.placement,
        binds=binds,
        is_bound=binds and bool(request.history.flags & Flag.SIGNED),
        is_agent=is_agent,
        held_out=held_out,
        is_drawn=is_drawn,
        block_after=site.block_after,
        last=site.last,
        adds_marker=adds_marker,
        no_block=no_block,
        overruled=overruled,
    )


def _evidence(request: ModelRequest, lineage: Lineage) -> ModelTraits:
    flags, before = request.history.flags, ModelTraits()
    if (entry := lineage.predecessor) and entry.attempt.shape.model == request.model:
        before = entry.outcome.evidence if entry.outcome and entry.outcome.answered else entry.attempt.evidence
    return ModelTraits(
        model=before.model,
        plain_reasoning=before.plain_reasoning or bool(flags & Flag.PLAIN_REASONING),
        reasoning=before.reasoning or bool(flags & Flag.REASONING),
        signed=before.signed or bool(flags & Flag.SIGNED),
        cache_writes=before.cache_writes,
    )


def _named_profiles(request: ModelRequest, evidence: ModelTraits, settings: TenantSettings) -> list[Profile]:
    """The profiles of the model that answered and of the one asked for. A configured one for the latter wins.

    DeepSeek, Z.ai and Ollama serve their own models under Claude's names.
    """
    asked = settings.profile(request.model, request.dialect.name)
    answered = settings.profile(evidence.model, request.dialect.name) if evidence.model else None
    is_configured = any(asked is each for each in settings.profiles.values())
    return [each for each in ((asked,) if is_configured else (answered, asked)) if each]


def _by_profile(profile: Profile, evidence: ModelTraits, request: ModelRequest) -> tuple[Mode, Placement]:
    instead, dialect = profile.with_reasoning, request.dialect
    if instead and dialect.name in instead.dialects and (evidence.reasoning or dialect.wants_reasoning(request.fields)):
        return instead.mode, instead.placement
    return profile.mode, profile.placement


def _by_evidence(evidence: ModelTraits, request: ModelRequest) -> tuple[Mode, Placement]:
    """The mode and placement for a model that no profile names."""
    mode: Mode = "append" if evidence.signed or evidence.cache_writes else "replace"
    # A small model heeds the block better inside the last message. Messages and cache markers suggest Claude.
    may_be_claude = request.dialect.joins_user_turns or request.is_marked
    is_inline = evidence.plain_reasoning or (mode == "replace" and not may_be_claude)
    return mode, "inline" if is_inline else _by_profile(UNKNOWN, evidence, request)[1]


def _placement(
    request: ModelRequest, usual: Placement, settings: TenantSettings, lessons: frozenset[str], bills_turns: bool
) -> Placement:
    if INLINE in lessons:
        return "inline"
    if settings.placement != "auto":
        return settings.placement
    return "inline" if bills_turns or keeps_one_turns_reasoning(request.fields) else usual


def _is_agent(request: ModelRequest, lineage: Lineage, settings: TenantSettings) -> bool:
    if request.uses_tools or request.identity.knows_us or settings.inject == "all":
        return True
    if request.history.flags & Flag.STALE:
        return True
    before = lineage.parent.entry.attempt if request.server_history and lineage.parent else None
    return bool(before and (before.shown or before.is_quiet or before.no_block == HELD_OUT))


def _draw(request: ModelRequest, lineage: Lineage, settings: TenantSettings) -> tuple[bool, bool]:
    """Whether the conversation is in the hold-out's comparison, and whether it is held out. Only its start draws."""
    if not settings.holdout or request.identity.mode or settings.mode == "observe":
        return False, False
    if lineage.predecessor:  # A branch without an id gets a new one, and must stay in its group all the same.
        return lineage.predecessor.attempt.is_drawn, lineage.predecessor.attempt.held_out
    if thread := lineage.newest_thread:
        return bool(thread.group), thread.group == "held_out"
    return True, xxh32_intdigest(lineage.conversation.encode()) < settings.holdout * (1 << 32)


def _mode(asked: Mode | Literal["auto"], usual: Mode, binds: bool, request: ModelRequest) -> tuple[Mode, str]:
    """The mode and, where that is not the one asked for, why."""
    mode = usual if asked == "auto" else asked
    if mode != "replace" or not (binds or request.server_history):
        return mode, ""
    return "append", "" if asked == "auto" else "held_history" if request.server_history else "bound_thinking"


def _adds_marker(request: ModelRequest, profile: Profile, settings: TenantSettings) -> bool:
    if settings.cache_markers != "add" or not request.dialect.takes_markers or request.is_marked:
        return False
    return request.dialect.caches_by_markers or profile.takes_markers


def _cache_write_covers_block(request: ModelRequest, site: _Site, adds_marker: bool) -> bool:
    """The provider would cache the block with the history, so replacing it next time would waste that write."""
    if not site.last or not site.block_after:
        return False
    outlines = request.history.outlines
    later = (part for outline in outlines[site.block_after.item + 1 :] for part in outline.parts)
    if request.dialect.joins_user_turns and any(part.kind != "stale" for part in later):
        return True
    is_marked = bool(outlines[site.last.item].markers) or request.marks_automatically or adds_marker
    return is_marked and site.placement == "inline"


def _resumes_reply(request: ModelRequest, site: _Site) -> bool:
    """The request resumes half a reply by a token, and so needs the block that the first half was given."""
    return not site.block_after and bool(request.resume_token)


def _no_block(request: ModelRequest, mode: Mode, wants_block: bool) -> str:
    if mode == "observe":
        return "observe"
    if request.summarises:
        return "summariser"
    if not wants_block:
        return "no_tools"
    return "prewarm" if only_warms_cache(request.fields) else ""


def _no_place(request: ModelRequest, site: _Site, bills_turns: bool) -> str:
    """Why a request that is due a block has nowhere to take it."""
    if site.block_after is None or request.dialect.ends_in_prefill(request.fields):
        return "prefill" if request.history.items else "empty"
    if _is_mid_call(request, site):
        return "pending_call"
    ends_tool_step = site.last is not None and request.history.part(site.last).kind == "result"
    return "billed_turn" if bills_turns and ends_tool_step and site.placement == "user" else ""


def _site_for(request: ModelRequest, placement: Placement) -> _Site:
    history = request.history
    end, last = history.end_of(len(history.outlines) - 1), _last_of_users_turn(history)
    if not end:
        return _Site(placement)
    if not last:
        return _site_after_model(request, end, placement)
    if placement == "inline" and not history.part(last).takes_text:
        placement = "user"
    joins_it = placement == "inline" or (placement == "user" and request.dialect.joins_user_turns)
    return _Site(placement, last if joins_it else end, last)


def _last_of_users_turn(history: History) -> PartIndex | None:
    """The last part that the user or a tool wrote. None where the model has spoken last."""
    for each in history.indexes_backwards():
        if (role := history.outlines[each.item].role) != "system" and history.part(each).kind != "stale":
            return each if role == "user" else None
    return None


def _site_after_model(request: ModelRequest, end: PartIndex, placement: Placement) -> _Site:
    role = request.history.outlines[end.item].role
    # The user's turn may hold nothing but the client's own stale block, which ours then replaces.
    if role == "user" and request.history.part(end).kind == "stale":
        return _Site("user", end)
    if role == "system" and not request.dialect.joins_user_turns:
        return _Site("system" if placement == "system" else "user", end)
    return _Site(placement)


def _is_mid_call(request: ModelRequest, site: _Site) -> bool:
    """The provider is in the middle of a call, and takes nothing but results."""
    history = request.history
    if turn := history.last_turn:
        items = history.outlines[turn.start : turn.end + 1]
        return any(item.fingerprint and item.fingerprint.holds_turn for item in items)
    # Where the server holds the call, only its result can tell.
    last = site.last if request.server_history else None
    return last is not None and history.message(last.item).parts[last.part].holds_turn
