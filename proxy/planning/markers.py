"""Places `cache_control` so that the provider caches a block that is appended, and not one that is replaced."""

from msgspec import Raw

from proxy.conversations.request import ModelRequest
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Attempt
from proxy.planning.policy import Policy
from proxy.planning.system_status import statuses_to_strip
from proxy.wire.draft import Draft
from proxy.wire.slices import raw

_MAX_MARKERS = 4
_DEFAULT_MARKER = raw({"type": "ephemeral"})


def arrange_markers(draft: Draft, request: ModelRequest, policy: Policy, attempt: Attempt) -> tuple[str, ...]:
    """Adds or moves a cache marker where one is needed. Gives the fields that the request must then go without."""
    history, last = request.history, policy.last
    if not last or not request.dialect.takes_markers or not (policy.adds_marker or request.is_marked):
        return ()
    own, stays_at_end = _marker_on(history, last), _block_stays_at_end(history, policy, attempt)
    if marker := _marker_to_place(history, last, policy, attempt):
        if stays_at_end:
            draft.mark_end_of(last.item, marker)
        elif not own:
            _mark_clients_last(draft, history, last, marker)
    elif request.marks_automatically:
        return _mark_explicitly(draft, request, last) if attempt.block and policy.mode != "append" else ()
    elif stays_at_end and own and len(request.markers) < _MAX_MARKERS:
        draft.mark_end_of(last.item, own)
    return ()


def _block_stays_at_end(history: History, policy: Policy, attempt: Attempt) -> bool:
    """The fresh block is the request's last part, and later requests will have it too."""
    if policy.mode != "append" or not attempt.block or not policy.last:
        return False
    return attempt.block.kind == "user" and policy.last.item == len(history.items) - 1


def _marker_to_place(history: History, last: PartIndex, policy: Policy, attempt: Attempt) -> Raw | None:
    """Our own, or the one that the client had put on a stale block that we take away."""
    if policy.adds_marker:
        return _DEFAULT_MARKER
    later, statuses = history.indexes_after(last), statuses_to_strip(history, attempt)
    stale = (each for each in later if each in statuses or (attempt.strips and history.part(each).kind == "stale"))
    return next(filter(None, (_marker_on(history, each) for each in stale)), None)


def _mark_explicitly(draft: Draft, request: ModelRequest, last: PartIndex) -> tuple[str, ...]:
    """Marks the client's last part in place of the automatic marker, which would fall on a block that goes."""
    history = request.history
    needs_none = _marker_on(history, last) or len(request.markers) >= _MAX_MARKERS
    is_marked = needs_none or _mark_clients_last(draft, history, last, request.fields["cache_control"])
    return ("cache_control",) if is_marked else ()


def _mark_clients_last(draft: Draft, history: History, last: PartIndex, marker: Raw) -> bool:
    # In Messages our block is a part of the client's message, after the client's own last one.
    index = history.part(last).content_index if history.dialect.joins_user_turns else None
    return draft.content(last.item).mark(marker, index)


def _marker_on(history: History, part_index: PartIndex) -> Raw | None:
    outline = history.outlines[part_index.item]
    return Raw(outline.markers[-1]) if history.part(part_index).content_index in outline.marked_indexes else None
