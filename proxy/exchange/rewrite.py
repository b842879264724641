"""Splices our changes into the client's bytes: stale blocks out, kept additions back, the fresh block in."""

from collections.abc import Iterable, Sequence

from msgspec import Raw

from proxy.conversations.frozen_text import is_block
from proxy.conversations.history import History, Spot
from proxy.conversations.outline import Flag
from proxy.conversations.records import Addition
from proxy.dialects.base import Dialect, Fields, Place
from proxy.dialects.parts import as_parts, plain_part
from proxy.wire.draft import Draft
from proxy.wire.slices import opens_with, raw, read, slice_array

Located = tuple[Spot, Addition]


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


def with_tools(fields: Fields, tools: list[Raw]) -> Raw:
    """Ours go first. Clients add to the end of the list, and put their cache marker there."""
    listed = fields.get("tools")
    return raw([*tools, *(slice_array(listed) if listed and bytes(listed) != b"null" else ())])


def without_stale_parts(system: Raw) -> Raw | None:
    """A system prompt that is a field of the request; None where nothing else is in it."""
    parts = slice_array(system) if opens_with(system, b"[") else [system]
    left = [part for part in parts if not any(is_block(plain_part(each, 0).text) for each in as_parts(read(part)))]
    return raw(left) if left else None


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
                    draft.content(index).remove(mark.slot)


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
