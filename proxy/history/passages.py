"""Tells whether a history quotes an earlier reply, of which only a few hashes were kept."""

from collections.abc import Iterator, Sequence

from xxhash import xxh64_intdigest

_SHORTEST_CHARS = 24  # "Done." is in many a history by chance.
_PASSAGE_CHARS = 48
_SEARCHED_CHARS = 100_000


def passages_of(text: str) -> Iterator[tuple[str, int, int]]:
    """The first character, length and hash of a reply's middle and of its end. Openings are often formulas."""
    if len(text := _bare(text[:_SEARCHED_CHARS])) < _SHORTEST_CHARS:
        return
    length = min(len(text), _PASSAGE_CHARS)
    for start in sorted({(len(text) - length) // 2, len(text) - length}):
        yield text[start], length, _digest(text[start : start + length])


def holds(texts: Sequence[str], first_character: str, length: int, digest: int) -> bool:
    """One of the texts holds the passage, however it is spaced."""
    for text in (_bare(each[:_SEARCHED_CHARS]) for each in texts):
        start = -1
        while (start := text.find(first_character, start + 1)) >= 0:
            if _digest(text[start : start + length]) == digest:
                return True
    return False


def _bare(text: str) -> str:
    return "".join(text.split())


def _digest(passage: str) -> int:
    return xxh64_intdigest(passage.encode(errors="replace"))
