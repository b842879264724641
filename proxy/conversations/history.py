"""A request's history: its raw items, their outlines, and the places in it. Items are decoded only on demand."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from proxy.conversations import canonical
from proxy.conversations.outline import Mark, Outline, Outlined, OutlineMemory, Speech, outline_of
from proxy.dialects.base import Dialect, Place
from proxy.dialects.parts import Message, fingerprint
from proxy.wire.items import Items
from proxy.wire.slices import as_object, check_count, read

_MAX_DECODED = 64  # Kept from outlining to folding. A long history seen for the first time is decoded twice instead.
_OPENING_ITEMS = 64
_MAX_NEW_ITEMS = 20_000  # About a second's work, and more than fits in a million tokens of an agent's history.
_MAX_NEW_PARTS = 40_000


class Spot(NamedTuple):
    """One part of a history."""

    item: int
    mark: int


class Anchor(NamedTuple):
    """A spot, named so that a later request can find it again."""

    chain: bytes
    skip: int
    """How many parts outside the chain lie between that link and the spot."""
    item: int
    """Where the link was, to look there first."""


class Voice(NamedTuple):
    """What one turn of the model is recognised by."""

    print: bytes
    signature: bytes
    proves: bool
    calls: int


class Turn(NamedTuple):
    """A run of the model's items."""

    start: int
    end: int
    position: bytes
    """The chain before it: the position of the request that it answered."""
    voice: Voice


def voice_of(speeches: Sequence[Speech]) -> Voice:
    said = "".join(call for speech in speeches for call in speech.calls) or b"".join(each.text for each in speeches)
    proves = any(speech.proves for speech in speeches)
    signature = next((speech.signature for speech in reversed(speeches) if speech.signature), b"")
    return Voice(canonical.digest(said)[:9], signature, proves, sum(len(speech.calls) for speech in speeches))


class History:
    def __init__(self, dialect: Dialect, items: Items, root: bytes, memory: OutlineMemory, known: Outlined) -> None:
        """`known` covers the first items, which an earlier request had in the same bytes."""
        self.dialect = dialect
        self.items = items
        self.root = root
        self._decoded: dict[int, Message] = {}
        self._new_parts = 0
        check_count(len(items) - len(known.outlines), _MAX_NEW_ITEMS)
        chain = known.outlines[-1].chain if known.outlines else root
        self.outlines, self.flags, self.shapes = known.then(
            memory.outlines(items, len(known.outlines), chain, self._outline)
        )
        self.position = self.chain_before(len(items))

    def message(self, index: int) -> Message:
        if index in self._decoded:
            return self._decoded[index]
        return canonical.refine(self.unrefined(index), self.chain_before(index) == self.root)

    def unrefined(self, index: int) -> Message:
        return self.dialect.read(as_object(read(self.items[index])))

    def chain_before(self, index: int) -> bytes:
        return self.outlines[index - 1].chain if index else self.root

    def mark(self, spot: Spot) -> Mark:
        return self.outlines[spot.item].marks[spot.mark]

    def place(self, spot: Spot) -> Place:
        return Place(spot.item, self.mark(spot).slot)

    def spots_after(self, spot: Spot | None) -> Iterator[Spot]:
        """From the start where `spot` is None."""
        first, skipped = (spot.item, spot.mark + 1) if spot else (0, 0)
        for index in range(first, len(self.outlines)):
            for number in range(skipped if index == first else 0, len(self.outlines[index].marks)):
                yield Spot(index, number)

    def spots_backwards(self, last: Spot | None = None) -> Iterator[Spot]:
        for index in range(last.item if last else len(self.outlines) - 1, -1, -1):
            top = last.mark if last and index == last.item else len(self.outlines[index].marks) - 1
            for number in range(top, -1, -1):
                yield Spot(index, number)

    def end_of(self, index: int) -> Spot | None:
        return Spot(index, len(self.outlines[index].marks) - 1) if index >= 0 else None

    def turns_backwards(self) -> Iterator[Turn]:
        index = len(self.outlines) - 1
        while index >= 0:
            if self.outlines[index].speech:
                yield (turn := self.turn_at(index))
                index = turn.start
            index -= 1

    @cached_property
    def last_turn(self) -> Turn | None:
        return next(self.turns_backwards(), None)

    @cached_property
    def opening(self) -> bytes:
        """The chain up to the user's first request, where that is near the start."""
        marks = (mark for outline in self.outlines[:_OPENING_ITEMS] for mark in outline.marks)
        return next((mark.chain or b"" for mark in marks if mark.kind == "said"), b"")

    @property
    def first_turn_chain(self) -> bytes:
        """The chain up to the model's first call, where that is near the start."""
        calling = (each for each in self.outlines[:_OPENING_ITEMS] if each.speech and each.speech.calls)
        return next((outline.chain for outline in calling), b"")

    def turn_at(self, index: int) -> Turn:
        """The turn that the model's item at `index` is part of."""
        outlines, start, end = self.outlines, index, index
        while start and outlines[start - 1].speech:
            start -= 1
        while end + 1 < len(outlines) and outlines[end + 1].speech:
            end += 1
        speeches = [outline.speech for outline in outlines[start : end + 1] if outline.speech]
        return Turn(start, end, self.chain_before(start), voice_of(speeches))

    def anchor(self, spot: Spot) -> Anchor:
        skip = 0
        for earlier in self.spots_backwards(spot):
            if chain := self.mark(earlier).chain:
                return Anchor(chain, skip, earlier.item)
            skip += 1
        return Anchor(self.root, skip, 0)

    def find(self, anchor: Anchor) -> Spot | None:
        spot = None
        if anchor.chain != self.root:
            marks = self.outlines[anchor.item].marks if anchor.item < len(self.outlines) else ()
            hinted = (Spot(anchor.item, number) for number, mark in enumerate(marks) if mark.chain == anchor.chain)
            if not (spot := next(hinted, None) or self._links.get(anchor.chain)):
                return None
        for later in islice(self.spots_after(spot), anchor.skip) if anchor.skip else ():
            in_turn = spot is not None and self.outlines[spot.item].speech
            if self.mark(later).chain or (self.outlines[later.item].speech and not in_turn):
                break
            spot = later
        return spot

    @cached_property
    def _links(self) -> dict[bytes | None, Spot]:
        return {self.mark(spot).chain: spot for spot in self.spots_after(None)}

    def _outline(self, index: int, chain: bytes) -> Outline:
        message = self.unrefined(index)
        check_count(len(message.parts), _MAX_NEW_PARTS)
        # Taken before `refine` removes the reminders, which the chain ignores and the provider's cache does not.
        seen = "\0".join(fingerprint(p.value) if p.kind == "tools" else p.text + p.signature for p in message.parts)
        message = canonical.refine(message, chain == self.root)
        self._new_parts += len(message.parts)
        check_count(self._new_parts, _MAX_NEW_PARTS)
        if len(self.items) - index <= _MAX_DECODED:
            self._decoded[index] = message
        return outline_of(message, chain, seen)
