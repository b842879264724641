"""Splices our changes into the client's bytes: stale blocks out, kept additions back, the fresh block in."""

from collections.abc import Iterable, Sequence

from msgspec import Raw

from proxy.conversations.history import History, Spot
from proxy.conversations.outline import Flag
from proxy.conversations.records import Addition
from proxy.conversations.request import ModelRequest
from proxy.dialects.base import Dialect, Fields, Place
from proxy.providers.policy import Policy
from proxy.wire.draft import Draft
from proxy.wire.slices import raw, slice_array

Located = tuple[Spot, Addition]

_MAX_MARKERS = 4
_DEFAULT_MARKER = raw({"type": "ephemeral"})


def locate(history: History, additions: Iterable[Addition]) -> list[Located]:
    """Without those whose place the client has edited or trimmed away."""
    return [(spot, addition) for addition in additions if (spot := history.find(addition.anchor))]


def rewrite(history: History, located: Sequence[Located], strips: bool) -> Draft:
    draft = Draft(history.items, history.dialect.open_content)
    if strips and history.flags & Flag.STALE:
        _strip(draft, history, {spot.item for spot, _ in located})
    for spot, addition in located:
        _apply(draft, history, spot, addition)
    return draft


def add_block(draft: Draft, dialect: Dialect, place: Place, kind: str, text: str) -> None:
    if kind == "inline":
        dialect.edit_text(draft, place, lambda content: content.append("\n\n" + text))
    elif kind == "system":
        dialect.add_system_text(draft, place, text)
    else:
        dialect.add_user_text(draft, place, text)


def arrange_markers(draft: Draft, request: ModelRequest, policy: Policy, block: Addition | None) -> tuple[str, ...]:
    """Keep cache writes off a block that will go, and on one that will stay. Gives the fields to leave out."""
    dialect, history, last = request.dialect, request.history, policy.last
    if not last or not dialect.takes_markers or not (policy.adds_marker or (block and request.is_marked)):
        return ()
    own = history.outlines[last.item].markers
    has_room = len(request.markers) < _MAX_MARKERS
    stays = policy.mode == "append"
    # In Messages our block is a part of the client's message, after the client's own last one.
    slot = history.mark(last).slot if dialect.joins_user_turns else None
    ends_request = block is not None and block.kind == "user" and last.item == len(history.items) - 1
    if policy.adds_marker and stays and ends_request:
        draft.mark_end_of(last.item, _DEFAULT_MARKER)
    elif policy.adds_marker:
        draft.content(last.item).mark(_DEFAULT_MARKER, slot)
    elif request.marks_automatically and not stays:
        if has_room and not own:
            draft.content(last.item).mark(request.fields["cache_control"], slot)
        return ("cache_control",)
    elif stays and ends_request and own and has_room and not request.marks_automatically:
        draft.mark_end_of(last.item, Raw(own[-1]))
    return ()


def with_tools(fields: Fields, tools: list[Raw]) -> Raw:
    """Ours go first. Clients add to the end of the list, and put their cache marker there."""
    listed = fields.get("tools")
    return raw([*tools, *(slice_array(listed) if listed and bytes(listed) != b"null" else ())])


def _strip(draft: Draft, history: History, added_to: set[int]) -> None:
    outlines = history.outlines
    wholly = {i for i, each in enumerate(outlines) if all(mark.kind == "stale" for mark in each.marks)}
    for index, outline in enumerate(outlines):
        if not outline.flags & Flag.STALE:
            continue
        if index in wholly and outline.role == "user" and index not in added_to:
            before = (outlines[i].role for i in range(index - 1, -1, -1) if i not in wholly or i in added_to)
            after = (outlines[i].role for i in range(index + 1, len(outlines)))
            if all(next((role for role in side if role != "system"), "model") == "model" for side in (before, after)):
                continue  # It is the user's whole turn, and the request is not valid without one.
        if len(outlines) > 1 or index not in wholly or index in added_to:
            for mark in outline.marks:
                if mark.kind == "stale":
                    draft.content(index).slots[mark.slot].clear()


def _apply(draft: Draft, history: History, spot: Spot, addition: Addition) -> None:
    dialect, kind, text = history.dialect, addition.kind, addition.text
    if kind == "inline" or (kind == "user" and dialect.joins_user_turns):
        # The client may have taken away the reminder that the block was put into.
        users = (each for each in history.spots_backwards(spot) if history.outlines[each.item].role != "system")
        spot = next(users, spot)
        if history.outlines[spot.item].role != "user":
            draft.insert_after(spot.item, raw({"role": "user", "content": text}))
            return
        kind = kind if history.mark(spot).takes_text else "user"
    place = history.place(spot)
    if kind == "prefix":
        dialect.edit_text(draft, place, lambda content: content.prepend(text))
    elif kind == "suffix":
        dialect.edit_text(draft, place, lambda content: content.append(text))
    elif kind == "stub":
        dialect.edit_text(draft, place, lambda content: content.replace(text))
    elif kind in ("turn", "before_turn", "results"):
        _restore_turn(draft, history, spot, kind, slice_array(text.encode()))
    else:
        add_block(draft, dialect, place, kind, text)


def _restore_turn(draft: Draft, history: History, spot: Spot, kind: str, items: list[Raw]) -> None:
    turn = history.turn_at(spot.item)
    if kind == "results":
        history.dialect.add_results(draft, turn.end, items)
    elif kind == "before_turn":
        draft.insert_after(turn.start - 1, *items)
    else:
        for index in range(turn.start, turn.end + 1):
            draft.replace(index, items if index == turn.start else [])
