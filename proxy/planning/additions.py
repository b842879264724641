"""What goes into a request besides its fresh block.

Invariant: the next request gets back exactly what went with the reply that the client kept.
"""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Struct

from injectors.quoting import safe_name
from proxy.config.tenant import TenantSettings
from proxy.conversations.parents import Parent
from proxy.conversations.tracking import Tracked
from proxy.history.history import History, PartIndex
from proxy.ledger.kept import Kept, extended
from proxy.ledger.records import BLOCK_KINDS, Addition
from proxy.planning.inputs import Inputs
from proxy.planning.policy import Policy
from proxy.planning.pruning import stubs
from proxy.planning.rewrite import Located, locate


class Additions(Struct, frozen=True, kw_only=True):
    located: list[Located]
    """Each with its place in this history."""
    kept: Kept
    new_cells: dict[str, bytes]
    """The records that `kept` needs and the store does not have yet."""
    some_are_lost: bool
    """Something that the model has seen is missing from them."""
    prunes: bool


def additions_for(inputs: Inputs, policy: Policy) -> Additions:
    request, parent, kept = inputs.request, inputs.lineage.parent, inputs.kept
    history = request.history
    new: list[Addition] = []
    pruned: list[Addition] = []
    if parent and not request.server_history:
        new += _left_by(parent, policy, history)
    if policy.edits and not inputs.degraded:
        if not policy.binds and not request.server_history:
            pruned = stubs(history, kept, parent, inputs.settings)
        new += [*_stamps(inputs.tracked, history, inputs.settings), *pruned]
    located = locate(history, [*kept.additions, *new])
    # A change of config disturbs nothing that was sent. A client that asks for `replace` gets just that.
    if request.identity.mode == policy.mode == "replace":
        located = [each for each in located if each[1].kind not in BLOCK_KINDS]
    if lost := len(located) < len(kept.additions) + len(new):
        kept, new = Kept(), [addition for _, addition in located]
    kept, cells = extended(kept, new, inputs.lineage.conversation)
    return Additions(located=located, kept=kept, new_cells=cells, some_are_lost=lost, prunes=bool(pruned))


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
    if parent.turn.fingerprint.digest != outcome.reply_digest:
        yield Addition("before_turn", anchor, hidden.rounds)
        return
    earlier_items = history.turn_at(parent.turn.end).start - parent.turn.start
    yield Addition("turn", anchor, _joined(hidden.rounds, hidden.last), earlier_items=earlier_items)
    if hidden.results != "[]":
        yield Addition("results", anchor, hidden.results)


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
