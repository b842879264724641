"""What is remembered of an item of history, so that it is decoded once however often it is sent. It holds no text."""

import re
import secrets
from collections.abc import Callable
from enum import IntEnum
from functools import reduce
from operator import or_
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_128_digest

from proxy.dialects.parts import Kind, Message, Role
from proxy.history import canonical
from proxy.wire.draft import Items
from proxy.wire.slices import write

_GENERATION = 12_000  # Two of them, at about 500 bytes an outline.
_RECOGNISED_CHARS = 100_000
_STRONG_SIGNATURE_CHARS = 32
_ID_TAIL = re.compile(r"[A-Za-z0-9]{16,}$|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_ID_HEX = re.compile(r"[0-9A-Fa-f-]+")
_ID_TIME = re.compile(r"[0-9]{,19}")  # Down to nanoseconds.
_MIN_SYMBOLS = 10
_MIN_HEX_SYMBOLS = 6  # With only 16 to draw from, a random id often has fewer than ten.


class Flag(IntEnum):
    """What kinds of part an item holds, as bits. A history has those of all its items."""

    CALLS = 1
    STALE = 2
    SIGNED = 4
    REASONING = 8
    PLAIN_REASONING = 16
    MARKED = 32
    SUMMARY = 64
    """A summary, or words that may be one."""
    REFERENCE = 128


_KIND_FLAGS = {"call": 1, "result": 1, "stale": 2, "reasoning": 8, "summary": 64, "reference": 128}


class PartOutline(Struct, gc=False):
    """What is remembered of one part of an item."""

    kind: Kind
    content_index: int
    chain: bytes | None
    """The chain up to and including it, where it is in the chain."""
    takes_text: bool
    size: int
    has_user_words: bool = False


class ItemFingerprint(Struct, gc=False):
    """What a model's item is recognised by when a client sends it back."""

    calls: tuple[str, ...]
    text: bytes
    signature: bytes
    is_unique: bool
    """It holds something that no other conversation can have by chance."""
    holds_turn: bool


class Outline(Struct, gc=False):
    role: Role
    chain: bytes
    parts: tuple[PartOutline, ...]
    flags: int
    shape: bytes
    """A hash of all that the provider's cache sees of it, canonical or not."""
    markers: tuple[bytes, ...]
    marked_indexes: tuple[int, ...]
    fingerprint: ItemFingerprint | None


class Outlined(NamedTuple):
    """The outlines of a run of items, with what would otherwise take a pass over them all."""

    outlines: list[Outline]
    flags: int
    shapes: bytes

    def then(self, more: list[Outline]) -> "Outlined":
        flags = reduce(or_, [outline.flags for outline in more], self.flags)
        return Outlined(self.outlines + more, flags, self.shapes + b"".join([outline.shape for outline in more]))


def outline_of(message: Message, chain: bytes, seen: str) -> Outline:
    """The outline of the item that follows `chain`. `seen` is its text as the model gets it."""
    parts, flags = [], Flag.MARKED.value if message.markers else 0
    for part in message.parts:
        linked = canonical.link(chain, message.role, part)
        chain = linked or chain
        size, speaks = len(part.text), bool(part.user_words)
        parts.append(PartOutline(part.kind, part.content_index, linked, part.takes_text, size, speaks))
        flags |= _KIND_FLAGS.get("summary" if part.may_be_summary else part.kind, 0)
        if part.kind == "reasoning":  # vLLM and others sign plain reasoning, since Messages requires a signature.
            flags |= (Flag.SIGNED if part.signature else 0) | (Flag.PLAIN_REASONING if part.text else 0)
    shape, markers = xxh3_64_digest(chain + seen.encode()), tuple(map(write, message.markers))
    fingerprint = item_fingerprint(message) if message.role == "model" else None
    return Outline(message.role, chain, tuple(parts), flags, shape, markers, message.marked_indexes, fingerprint)


def item_fingerprint(message: Message) -> ItemFingerprint:
    calls, texts, signature, is_unique, holds_turn = [], [], "", False, False
    for part in message.parts:
        if part.kind == "call":
            calls.append(part.fingerprint(part.id, part.name))
            is_unique = is_unique or is_random_id(part.id)
        elif part.kind == "text":
            texts.append(part.text[:_RECOGNISED_CHARS])
        signature, holds_turn = part.signature or signature, holds_turn or part.holds_turn
    words = "" if calls else "".join("".join(texts).split())
    return ItemFingerprint(
        calls=tuple(calls),
        text=canonical.digest(words) if words else b"",
        signature=canonical.digest(signature) if signature else b"",
        is_unique=is_unique or len(signature) >= _STRONG_SIGNATURE_CHARS,
        holds_turn=holds_turn,
    )


class OutlineMemory:
    """One dialect's outlines, by an item's bytes, its chain and its client. The older half goes when it is full."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Outline] = {}
        self._older: dict[bytes, Outline] = {}
        self._seed = secrets.randbits(64)  # The hash is fast, not strong, so nobody may know where it collides.

    def outlines(
        self, items: Items, first: int, chain: bytes, client: bytes, make: Callable[[int, bytes], Outline]
    ) -> list[Outline]:
        if len(self._recent) > _GENERATION:
            self._recent, self._older = {}, self._recent
        recent, seed, outlines = self._recent, self._seed, []
        for index in range(first, len(items)):
            key = xxh3_128_digest(items[index], seed) + chain + client
            if (outline := recent.get(key)) is None:
                outline = self._older.get(key) or make(index, chain)
                if index < _GENERATION:
                    recent[key] = outline
            chain = outline.chain
            outlines.append(outline)
        return outlines


def is_random_id(call_id: str) -> bool:
    """Tells an id that no other conversation has by chance from a counter, a time or a placeholder."""
    if not (found := _ID_TAIL.search(call_id[-64:])) or _ID_TIME.fullmatch(found[0]):
        return False
    tail, symbols = found[0], set(found[0])
    if len(symbols) >= _MIN_SYMBOLS:
        return True
    if len(symbols) < _MIN_HEX_SYMBOLS or not _ID_HEX.fullmatch(tail):
        return False
    is_padded = 2 * max(map(tail.count, symbols)) > len(tail)
    return not is_padded
