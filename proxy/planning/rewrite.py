"""Splices our changes into the client's bytes: stale blocks out, kept additions back, the fresh block in."""

from collections.abc import Iterable, Sequence

from proxy.dialects.base import ContentIndex, Dialect
from proxy.dialects.parts import Part
from proxy.history.history import History, PartIndex
from proxy.history.outline import Flag, Outline, PartOutline
from proxy.ledger.records import Addition
from proxy.wire.draft import Draft, Items
from proxy.wire.slices import as_object, decode, slice_array, write

Located = tuple[PartIndex, Addition]


def locate(history: History, additions: Iterable[Addition]) -> list[Located]:
    """Each addition with its place in this history, less those whose place the client has edited or trimmed away."""
    return [(part_index, addition) for addition in additions if (part_index := history.find(addition.anchor))]


def without_stale_blocks(history: History, located: Sequence[Located]) -> tuple[Draft, bool]:
    """A draft with all of `located` in it, and without the client's stale blocks, and whether any went."""
    draft = Draft(history.items, history.dialect.open_content)
    _strip(draft, history, {part_index.item for part_index, _ in located})
    has_removed = draft.changed
    apply_all(draft, history, located)
    return draft, has_removed


def apply_all(draft: Draft, history: History, located: Sequence[Located]) -> None:
    for part_index, addition in located:
        _apply(draft, history, part_index, addition)


def add_block(draft: Draft, dialect: Dialect, place: ContentIndex, kind: str, text: str) -> None:
    if kind == "inline":
        dialect.edit_text(draft, place, lambda content: content.append("\n\n" + text))
    elif kind == "system":
        dialect.add_system_text(draft, place, text)
    else:
        dialect.add_user_text(draft, place, text)


def without_thinking(items: str, dialect: Dialect) -> str:
    """A JSON array of items that we have stored, less the model's thinking in them."""
    sliced = slice_array(items.encode())
    draft = Draft(Items(sliced), dialect.open_content)
    for index, item in enumerate(sliced):
        _remove_thinking(draft, index, dialect.parse_item(as_object(decode(item))).parts)
    return write(draft.finish()).decode()


def _remove_thinking(draft: Draft, item: int, parts: Iterable[Part | PartOutline]) -> None:
    for part in parts:
        if part.kind == "reasoning":
            draft.content(item).remove(part.content_index)


def _strip(draft: Draft, history: History, added_to: set[int]) -> None:
    """Takes the client's stale blocks out, but for those without which the request would not be valid."""
    outlines = history.outlines
    wholly_stale = {index for index, each in enumerate(outlines) if all(part.kind == "stale" for part in each.parts)}
    emptied = wholly_stale - added_to
    for index, outline in enumerate(outlines):
        if outline.flags & Flag.STALE and not (index in emptied and _is_needed(outlines, index, emptied)):
            for part in outline.parts:
                if part.kind == "stale":
                    draft.content(index).remove(part.content_index)


def _is_needed(outlines: list[Outline], index: int, emptied: set[int]) -> bool:
    """The item is the whole history, or all that is left of a turn of the user's."""
    if len(outlines) == 1:
        return True
    before = (outlines[other].role for other in range(index - 1, -1, -1) if other not in emptied)
    after = (outline.role for outline in outlines[index + 1 :])
    neighbours = (next((role for role in side if role != "system"), "model") for side in (before, after))
    return outlines[index].role == "user" and all(role == "model" for role in neighbours)


def _apply(draft: Draft, history: History, part_index: PartIndex, addition: Addition) -> None:
    dialect, kind, text = history.dialect, addition.kind, addition.text
    if kind == "inline" or (kind == "user" and dialect.joins_user_turns):
        # The client may have taken away the reminder that the block was put into.
        users = (each for each in history.indexes_backwards(part_index) if history.outlines[each.item].role != "system")
        part_index = next(users, part_index)
        if history.outlines[part_index.item].role != "user":
            draft.insert_after(part_index.item, dialect.user_item(text))
            return
        kind = kind if history.part(part_index).takes_text else "user"
    place = history.content_index(part_index)
    if kind == "inline" and addition.keeps_json:
        dialect.edit_text(draft, place, lambda content: content.append_keeping_json(text))
    elif kind == "prefix":
        dialect.edit_text(draft, place, lambda content: content.prepend(text))
    elif kind == "suffix":
        dialect.edit_text(draft, place, lambda content: content.append(text))
    elif kind == "stub":
        dialect.edit_text(draft, place, lambda content: content.replace(text))
    elif kind == "no_thinking":
        # The anchor of a turn that is all thinking is found just before that turn.
        last = next((item for item in range(place.item, len(history.items)) if history.outlines[item].fingerprint), 0)
        for item in range(last + 1):
            _remove_thinking(draft, item, history.outlines[item].parts)
    elif kind in ("turn", "before_turn", "results"):
        _restore_turn(draft, history, part_index, addition)
    else:
        add_block(draft, dialect, place, kind, text)


def _restore_turn(draft: Draft, history: History, part_index: PartIndex, addition: Addition) -> None:
    turn, kind, items = history.turn_at(part_index.item), addition.kind, slice_array(addition.text.encode())
    if kind == "results":
        history.dialect.add_results(draft, turn.end, items)
    elif kind == "before_turn":
        draft.insert_after(turn.start - 1, *items)
    else:
        start = max(turn.start - addition.earlier_items, 0)
        for index in range(start, turn.end + 1):
            draft.replace(index, items if index == start else [])
