"""A request's history: its raw items, their outlines, and the places in it. Items are decoded only on demand."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from injectors.clients import Phrases
from injectors.text import lazy
from proxy.dialects.base import ContentIndex, Dialect
from proxy.dialects.parts import Kind, Message, Part
from proxy.history import canonical
from proxy.history.outline import ItemFingerprint, Outline, Outlined, OutlineMemory, PartOutline, outline_of
from proxy.wire.draft import Items
from proxy.wire.slices import as_object, check_count, decode

_MAX_DECODED = 4096  # Kept from outlining to folding. Items before those are decoded twice instead.
_OPENING_ITEMS = 64
_TAIL_PARTS = 16
_MAX_NEW_ITEMS = 20_000  # About a second's work, and more than fits in a million tokens of an agent's history.
_MAX_NEW_PARTS = 40_000


class PartIndex(NamedTuple):
    """One part of a history."""

    item: int
    part: int


class Anchor(NamedTuple):
    """A part of a history, named so that a later request can find it again."""

    chain: bytes
    skip: int
    """How many parts outside the chain lie between that link and the part."""
    item: int
    """Where the link was, to look there first."""


class ReplyFingerprint(NamedTuple):
    """What one turn of the model is recognised by."""

    digest: bytes
    signature: bytes
    is_unique: bool
    calls: int


class Turn(NamedTuple):
    """A run of the model's items."""

    start: int
    end: int
    position: bytes
    """The chain before it: the position of the request that it answered."""
    fingerprint: ReplyFingerprint


def reply_fingerprint(fingerprints: Sequence[ItemFingerprint]) -> ReplyFingerprint:
    calls: list[str] = []
    texts, signature, is_unique = b"", b"", False
    for item in fingerprints:
        calls += item.calls
        texts += item.text
        signature, is_unique = item.signature or signature, is_unique or item.is_unique
    return ReplyFingerprint(canonical.digest("".join(calls) or texts)[:9], signature, is_unique, len(calls))


class History:
    def __init__(
        self, dialect: Dialect, items: Items, root: bytes, memory: OutlineMemory, known: Outlined, phrases: Phrases
    ) -> None:
        """`known` covers the first items, which an earlier request had in the same bytes."""
        self.dialect = dialect
        self.items = items
        self.root = root
        self.phrases = phrases
        self._decoded: dict[int, Message] = {}
        self._new_parts = 0
        check_count(len(items) - len(known.outlines), _MAX_NEW_ITEMS)
        chain = known.outlines[-1].chain if known.outlines else root
        self.outlines, self.flags, self.shapes = known.then(
            memory.outlines(items, len(known.outlines), chain, phrases.name.encode(), self._outline)
        )
        self.position = self.chain_before(len(items))

    def message(self, index: int) -> Message:
        if index in self._decoded:
            return self._decoded[index]
        return canonical.refine(self.unrefined(index), self.chain_before(index) == self.root, self.phrases)

    def free_messages(self) -> None:
        """Frees the decoded items. A request can wait long for its reply, and needs none of them meanwhile."""
        self._decoded = {}

    def unrefined(self, index: int) -> Message:
        return self.dialect.parse_item(as_object(decode(self.items[index])))

    def chain_before(self, index: int) -> bytes:
        return self.outlines[index - 1].chain if index else self.root

    def part(self, part_index: PartIndex) -> PartOutline:
        return self.outlines[part_index.item].parts[part_index.part]

    def content_index(self, part_index: PartIndex) -> ContentIndex:
        return ContentIndex(part_index.item, self.part(part_index).content_index)

    def indexes_after(self, part_index: PartIndex | None) -> Iterator[PartIndex]:
        """The parts that follow `part_index`, or all of them where that is None."""
        first, skipped = (part_index.item, part_index.part + 1) if part_index else (0, 0)
        for index in range(first, len(self.outlines)):
            for number in range(skipped if index == first else 0, len(self.outlines[index].parts)):
                yield PartIndex(index, number)

    def telling_parts(self, after: PartIndex | None) -> Iterator[tuple[int, int, Part]]:
        """The parts after that one which are in the chain or hold the user's words, each with its place."""
        first, skipped = (after.item, after.part + 1) if after else (0, 0)
        for index in range(first, len(self.outlines)):
            message = None
            for number, outline in enumerate(self.outlines[index].parts):
                if (outline.chain or outline.has_user_words) and (index > first or number >= skipped):
                    message = message or self.message(index)
                    yield index, number, message.parts[number]

    def indexes_of(self, kind: Kind) -> Iterator[PartIndex]:
        return (each for each in self.indexes_after(None) if self.part(each).kind == kind)

    def indexes_backwards(self, last: PartIndex | None = None) -> Iterator[PartIndex]:
        for index in range(last.item if last else len(self.outlines) - 1, -1, -1):
            top = last.part if last and index == last.item else len(self.outlines[index].parts) - 1
            for number in range(top, -1, -1):
                yield PartIndex(index, number)

    def end_of(self, index: int) -> PartIndex | None:
        return PartIndex(index, len(self.outlines[index].parts) - 1) if index >= 0 else None

    def turns_backwards(self) -> Iterator[Turn]:
        return (self._turn(items) for items in self.turn_items_backwards())

    def turn_items_backwards(self) -> Iterator[range]:
        """The items of each turn. Where that is all that is needed, it spares the fingerprints."""
        index = len(self.outlines) - 1
        while index >= 0:
            if self.outlines[index].fingerprint:
                yield (items := self.turn_items(index))
                index = items.start
            index -= 1

    @lazy
    def last_turn(self) -> Turn | None:
        return next(self.turns_backwards(), None)

    @lazy
    def opening(self) -> bytes:
        """The chain up to the user's first request, where that is near the start."""
        parts = (part for outline in self.outlines[:_OPENING_ITEMS] for part in outline.parts)
        return next((part.chain or b"" for part in parts if part.kind == "said"), b"")

    @property
    def first_turn_chain(self) -> bytes:
        """The chain up to the model's first call, where that is near the start."""
        calling = (each for each in self.outlines[:_OPENING_ITEMS] if each.fingerprint and each.fingerprint.calls)
        return next((outline.chain for outline in calling), b"")

    @lazy
    def tail(self) -> PartIndex | None:
        """The last text, where it follows other content in the user's turn. A client may drop it next time."""
        links = (each for each in islice(self.indexes_backwards(), _TAIL_PARTS) if self.part(each).chain)
        last, before = next(links, None), next(links, None)
        if not last or not before or self.part(last).kind not in ("said", "note"):
            return None
        return last if self.outlines[before.item].role == "user" else None

    @property
    def chain_before_tail(self) -> bytes:
        """Empty where there is no `tail`."""
        earlier = islice(self.indexes_backwards(self.tail), 1, None) if self.tail else ()
        return next(filter(None, (self.part(each).chain for each in earlier)), b"")

    def turn_at(self, index: int) -> Turn:
        """The turn that the model's item at `index` is part of."""
        return self._turn(self.turn_items(index))

    def turn_items(self, index: int) -> range:
        outlines, start, end = self.outlines, index, index
        while start and outlines[start - 1].fingerprint:
            start -= 1
        while end + 1 < len(outlines) and outlines[end + 1].fingerprint:
            end += 1
        return range(start, end + 1)

    def _turn(self, items: range) -> Turn:
        fingerprints = [each.fingerprint for each in self.outlines[items.start : items.stop] if each.fingerprint]
        return Turn(items.start, items.stop - 1, self.chain_before(items.start), reply_fingerprint(fingerprints))

    def anchor(self, part_index: PartIndex) -> Anchor:
        skip = 0
        for earlier in self.indexes_backwards(part_index):
            if chain := self.part(earlier).chain:
                return Anchor(chain, skip, earlier.item)
            skip += 1
        return Anchor(self.root, skip, 0)

    def find(self, anchor: Anchor) -> PartIndex | None:
        part_index = None
        if anchor.chain != self.root:
            parts = self.outlines[anchor.item].parts if anchor.item < len(self.outlines) else ()
            hinted = (PartIndex(anchor.item, number) for number, part in enumerate(parts) if part.chain == anchor.chain)
            if not (part_index := next(hinted, None) or self._links.get(anchor.chain)):
                return None
        for later in islice(self.indexes_after(part_index), anchor.skip) if anchor.skip else ():
            in_turn = part_index is not None and self.outlines[part_index.item].fingerprint
            if self.part(later).chain or (self.outlines[later.item].fingerprint and not in_turn):
                break
            part_index = later
        return part_index

    @lazy
    def _links(self) -> dict[bytes | None, PartIndex]:
        return {self.part(part_index).chain: part_index for part_index in self.indexes_after(None)}

    def _outline(self, index: int, chain: bytes) -> Outline:
        message = self.unrefined(index)
        check_count(len(message.parts), _MAX_NEW_PARTS)
        # Taken before `refine` removes the reminders, which the chain ignores and the provider's cache does not.
        seen = "\0".join([p.fingerprint() if p.kind == "tools" else p.text + p.signature for p in message.parts])
        message = canonical.refine(message, chain == self.root, self.phrases)
        self._new_parts += len(message.parts)
        check_count(self._new_parts, _MAX_NEW_PARTS)
        if len(self.items) - index <= _MAX_DECODED:
            self._decoded[index] = message
        return outline_of(message, chain, seen)
