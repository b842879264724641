"""What goes into a request: what earlier ones were given, stamps, stubs, and the fresh block.

Invariant: the next request gets back exactly what went with the reply that the client kept.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from injectors.block import Block
from injectors.text import safe_name
from injectors.tracker import Quoting
from proxy.config.tenant import TenantSettings
from proxy.conversations.candidates import RETRY_SECONDS
from proxy.conversations.parents import Parent
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import Tracked
from proxy.history.history import History, PartIndex, Turn
from proxy.history.outline import Flag
from proxy.ledger.kept import Kept, extended
from proxy.ledger.records import BLOCK_KINDS, NOTHING_TO_SAY, Addition, Attempt, Outcome, Shape, Shown
from proxy.planning.policy import Inputs, Policy
from proxy.planning.pruning.auto import Pruned, prune
from proxy.planning.pruning.recall import StubTally, recalled_in
from proxy.planning.rewrite import Located, locate
from proxy.planning.rewrite_cache import Rewritten

_REFRESH_STEPS = 5
_ROUTINE_STEPS = 25  # Between blocks that are kept and have only counts.


class Additions(Struct, frozen=True, kw_only=True):
    """All but the fresh block."""

    located: list[Located]
    """Each with its place in this history."""
    tally: StubTally
    rewritten: Rewritten
    kept: Kept
    new_cells: dict[str, bytes]
    """The records that `kept` needs and the store does not have yet."""
    some_are_lost: bool
    """Something that the model has seen is missing from them."""
    pruned: Pruned


def additions_for(inputs: Inputs, policy: Policy, shape: Shape, *, can_recall: bool) -> Additions:
    request, lineage, kept = inputs.request, inputs.lineage, inputs.kept
    history, parent = request.history, lineage.parent
    new = list(_left_by(parent, policy, history)) if parent and not request.server_history else []
    if policy.edits and not inputs.degraded:
        new += _stamps(inputs.tracked, history, inputs.settings)
    thread = inputs.tenant, lineage.conversation, lineage.thread, request.dialect.name, history.phrases.name
    located, rewritten = inputs.rewrite_cache.locate(thread, history, [*kept.additions, *new])
    tally = rewritten.tally.then(located[len(rewritten.located) :], history)
    pruned = prune(inputs, policy, shape, located, tally, can_recall=can_recall)
    new += pruned.stubs
    located += (new_stubs := locate(history, pruned.stubs))
    # A change of config disturbs nothing that was sent. A client that asks for `replace` gets just that.
    if request.identity.mode == policy.mode == "replace":
        located = [each for each in located if each[1].kind not in BLOCK_KINDS]
    if lost := len(located) < len(kept.additions) + len(new):
        kept, new = Kept(), [addition for _, addition in located]
    kept, cells = extended(kept, new, lineage.conversation)
    return Additions(
        located=located,
        tally=tally.then(new_stubs, history),
        rewritten=rewritten,
        kept=kept,
        new_cells=cells,
        some_are_lost=lost,
        pruned=pruned,
    )


def _left_by(parent: Parent, policy: Policy, history: History) -> Iterator[Addition]:
    """What the parent attempt added, and this request has to carry."""
    _, attempt, outcome = parent.entry
    hidden = outcome.hidden if outcome and parent.turn else None
    is_kept = attempt.keeps_block or policy.mode == "append" or policy.binds
    if attempt.block and is_kept and not (hidden and hidden.moved_block):
        yield attempt.block
    if not (hidden and outcome and parent.turn):
        return
    anchor = history.anchor(PartIndex(parent.turn.end, len(history.outlines[parent.turn.end].parts) - 1))
    in_rounds = recalled_in(hidden.rounds, hidden.recalled)
    if hidden.is_resumed or not _is_the_reply(parent.turn, outcome, history):
        yield Addition("before_turn", anchor, hidden.rounds, recalled=in_rounds)
        return
    earlier_items = history.turn_at(parent.turn.end).start - parent.turn.start
    yield Addition("turn", anchor, _joined(hidden.rounds, hidden.last), earlier_items=earlier_items, recalled=in_rounds)
    if hidden.results != "[]":
        yield Addition("results", anchor, hidden.results, recalled=recalled_in(hidden.results, hidden.recalled))


def _is_the_reply(turn: Turn, outcome: Outcome, history: History) -> bool:
    """A digest leaves Gemini's optional ids out, so the reply to a retry that was never recorded can have the same."""
    if turn.fingerprint.digest != outcome.reply_digest:
        return False
    parts = (part for item in range(turn.start, turn.end + 1) for part in history.message(item).parts)
    theirs, recorded = {part.given_id for part in parts} - {""}, {call.id for call in outcome.calls} - {""}
    return not recorded or theirs <= recorded


def _stamps(tracked: Tracked, history: History, settings: TenantSettings) -> Iterator[Addition]:
    if settings.timestamps:
        moment = datetime.fromtimestamp(tracked.seen_at, ZoneInfo(settings.timezone))
        for arrival in tracked.arrivals:
            yield Addition("prefix", history.anchor(arrival.part_index), f"[{moment:%Y-%m-%d %H:%M:%S}] ")
    for arrival in tracked.arrivals if settings.number_calls and not tracked.state.view.partial else ():
        if arrival.number:
            text = f"\n[{safe_name(arrival.tool)} call #{arrival.number}]"
            yield Addition("suffix", history.anchor(arrival.part_index), text)


def _joined(first: str, second: str) -> str:
    return "[" + ",".join(filter(None, [first[1:-1], second[1:-1]])) + "]"


class Fresh(NamedTuple):
    block: Addition | None
    shown: Shown | None
    """The newest block that the model will have seen."""
    withheld_because: str = ""


def render_block(inputs: Inputs, policy: Policy, additions: Additions) -> Block:
    """The block as the thread's state now stands, for the place that it would take."""
    history = inputs.request.history
    is_in_result = policy.placement == "inline" and policy.last and history.part(policy.last).kind == "result"
    quoting: Quoting = "all"
    if policy.placement == "system":
        quoting = "none"
    elif (policy.profile.trusts_user_turns or policy.binds) and not is_in_result:
        quoting = "no_results"
    return inputs.tracked.state.block(quoting=quoting, replaces=_holds_a_block(inputs, additions))


def _holds_a_block(inputs: Inputs, additions: Additions) -> bool:
    """The prompt has a block of an earlier step."""
    if inputs.request.server_history:
        return bool(inputs.lineage.parent and inputs.lineage.parent.entry.attempt.shown)
    return any(addition.kind in BLOCK_KINDS for _, addition in reversed(additions.located))


def fresh_block(inputs: Inputs, policy: Policy, rendered: Block, additions: Additions) -> Fresh:
    """Whether a request gets a fresh block, and with which text."""
    request, parent = inputs.request, inputs.lineage.parent
    last = parent.entry.attempt.shown if parent and not additions.some_are_lost else None
    if policy.no_block or not policy.block_after or (inputs.degraded and policy.mode == "append"):
        return Fresh(None, last, policy.no_block)
    text, shown = rendered.text, Shown(rendered.gist, inputs.tracked.state.view.step, inputs.now)
    must_match = bool(request.resume_token)
    earlier = _earlier_with_block(inputs)
    if earlier and earlier.block and earlier.shown and (must_match or _still_holds(earlier, shown, policy)):
        text, shown = earlier.block.text, earlier.shown
    elif must_match:
        return Fresh(None, last, "must_match")
    if must_match or _is_due(inputs, policy, rendered, last, _holds_a_block(inputs, additions)):
        anchor, keeps_json = request.history.anchor(policy.block_after), _keeps_json(request, policy)
        return Fresh(Addition(policy.placement, anchor, text, keeps_json), shown)
    return Fresh(None, last, "" if last and not rendered.is_empty else NOTHING_TO_SAY)


def _keeps_json(request: ModelRequest, policy: Policy) -> bool:
    if policy.placement != "inline" or request.dialect.name not in policy.profile.keeps_json_in:
        return False
    return policy.block_after is not None and request.history.part(policy.block_after).kind == "result"


def _earlier_with_block(inputs: Inputs) -> Attempt | None:
    """An attempt at the same history, whose bytes this one repeats if it can."""
    entry = inputs.lineage.retry_of or inputs.lineage.same_history
    return entry.attempt if entry and entry.attempt.block else None


def _still_holds(earlier: Attempt, fresh: Shown, policy: Policy) -> bool:
    if not earlier.block or not earlier.shown or fresh.at - earlier.shown.at >= RETRY_SECONDS:
        return False
    return earlier.shown.gist == fresh.gist and earlier.block.kind == policy.placement


def _is_due(inputs: Inputs, policy: Policy, rendered: Block, last: Shown | None, holds_a_block: bool) -> bool:
    view, settings, appends = inputs.tracked.state.view, inputs.settings, policy.mode == "append"
    if view.moved_lines or inputs.request.history.flags & Flag.STALE or settings.refresh == "always":
        return True
    if settings.refresh == "auto" and (settings.whole_bar or not appends):
        return settings.whole_bar or holds_a_block or not rendered.is_empty
    if holds_a_block and (not last or last.gist != rendered.gist):
        return True  # What the model would otherwise go by is out of date.
    is_news = rendered.has_news or settings.whole_bar
    if not last or (appends and not holds_a_block):
        # Where thinking is signed, the first block ties the conversation to the proxy for good.
        return is_news or not (rendered.is_empty or policy.binds)
    if is_news:
        return inputs.tracked.user_spoke or rendered.gist != last.gist or view.step - last.step >= _REFRESH_STEPS
    return not rendered.is_empty and view.step - last.step >= _ROUTINE_STEPS
