"""Whether a request gets a fresh block, and with which text."""

from typing import NamedTuple

from injectors.block import Block
from proxy.conversations.clues import RETRY_SECONDS
from proxy.conversations.request import ModelRequest
from proxy.history.outline import Flag
from proxy.ledger.records import BLOCK_KINDS, Addition, Attempt, Shown
from proxy.planning.additions import Additions
from proxy.planning.inputs import Inputs
from proxy.planning.policy import Policy

_REFRESH_STEPS = 5


class Fresh(NamedTuple):
    block: Addition | None
    shown: Shown | None
    """The newest block that the model will have seen."""
    withheld_because: str = ""


def fresh_block(inputs: Inputs, policy: Policy, rendered: Block, additions: Additions) -> Fresh:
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
    if must_match or _is_due(inputs, policy, additions, last, shown):
        anchor, keeps_json = request.history.anchor(policy.block_after), _keeps_json(request, policy)
        return Fresh(Addition(policy.placement, anchor, text, keeps_json), shown)
    return Fresh(None, last)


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


def _is_due(inputs: Inputs, policy: Policy, additions: Additions, last: Shown | None, fresh: Shown) -> bool:
    if inputs.tracked.state.view.moved_lines or inputs.request.history.flags & Flag.STALE:
        return True
    refresh, appends = inputs.settings.refresh, policy.mode == "append"
    if refresh == "always" or (refresh == "auto" and not appends) or not last or inputs.tracked.user_spoke:
        return True
    if fresh.gist != last.gist or fresh.step - last.step >= _REFRESH_STEPS:
        return True
    blocks = (addition for _, addition in reversed(additions.located) if addition.kind in BLOCK_KINDS)
    return appends and not inputs.request.server_history and next(blocks, None) is None
