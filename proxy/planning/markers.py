"""Keeps cache writes off a block that will go, and on one that will stay."""

from msgspec import Raw

from proxy.conversations.request import ModelRequest
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Attempt
from proxy.planning.policy import Policy
from proxy.wire.draft import Draft
from proxy.wire.slices import raw

_MAX_MARKERS = 4
_DEFAULT_MARKER = raw({"type": "ephemeral"})


def arrange_markers(draft: Draft, request: ModelRequest, policy: Policy, attempt: Attempt) -> tuple[str, ...]:
    """Gives the fields to leave out."""
    dialect, history, last, block = request.dialect, request.history, policy.last, attempt.block
    if not last or not dialect.takes_markers or not (policy.adds_marker or request.is_marked):
        return ()
    own, has_room = _marker_on(history, last), len(request.markers) < _MAX_MARKERS
    # In Messages our block is a part of the client's message, after the client's own last one.
    content_index = history.part(last).content_index if dialect.joins_user_turns else None
    stays = policy.mode == "append"
    ends_request = block is not None and block.kind == "user" and last.item == len(history.items) - 1
    stale = (
        part_index
        for part_index in history.indexes_after(last)
        if attempt.strips and history.part(part_index).kind == "stale"
    )
    homeless = next(filter(None, (_marker_on(history, part_index) for part_index in stale)), None)
    if marker := _DEFAULT_MARKER if policy.adds_marker else homeless:
        if stays and ends_request:
            draft.mark_end_of(last.item, marker)
        elif not own:
            draft.content(last.item).mark(marker, content_index)
    elif block and request.marks_automatically and not stays:
        is_marked = own or not has_room or draft.content(last.item).mark(request.fields["cache_control"], content_index)
        return ("cache_control",) if is_marked else ()
    elif stays and ends_request and own and has_room and not request.marks_automatically:
        draft.mark_end_of(last.item, own)
    return ()


def _marker_on(history: History, part_index: PartIndex) -> Raw | None:
    outline = history.outlines[part_index.item]
    return Raw(outline.markers[-1]) if history.part(part_index).content_index in outline.marked_indexes else None
