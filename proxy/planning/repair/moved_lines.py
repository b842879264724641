"""Takes the lines that change out of a system prompt, for the block to quote."""

import re
from collections.abc import Sequence
from itertools import islice

from msgspec import Struct

from injectors.text import redact
from proxy.history.clocks import Reading, replaced
from proxy.history.clocks.times import WrittenTime
from proxy.history.frozen_text import is_block
from proxy.history.preamble import System, digest_of

POINTER = "[see the latest agent_status]"
_WHOLE_LINE_CHARS = 200  # Of a longer line, the block has the clock's sentence. The rest is still in the prompt.
_CONTEXT_CHARS = 100
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=。)")
_MAX_VOLATILE_CHARS = 8000  # Lines past this stay where they are.


class Moved(Struct, frozen=True, kw_only=True):
    """A system prompt without what changes in it."""

    edits: dict[str, str]
    """The new text for each old one."""
    quotes: tuple[str, ...]
    digest: str
    lines: str
    """As `System.lines`, where each line that has changed has the same hash."""
    steady_chars: int
    """How many come before the first line that has changed."""


def move_lines(
    texts: Sequence[str], system: System, clocks: Sequence[Reading], patterns: Sequence[re.Pattern[str]]
) -> Moved | None:
    """None where there is nothing to move."""
    texts = [text for text in texts if not is_block(text)]
    lines = "\n".join(texts).split("\n")
    left, quotes = _changes(lines, clocks, patterns)
    if not left:
        return None
    edited = _edited(texts, [left.get(number, line) for number, line in enumerate(lines)])
    return Moved(
        edits={old: new for old, new in zip(texts, edited, strict=True) if old != new},
        quotes=quotes,
        digest=digest_of("\n".join(edited)),
        lines=" ".join("moved" if number in left else each for number, each in enumerate(system.lines.split())),
        steady_chars=sum(len(line) + 1 for line in lines[: min(left)]),
    )


def _changes(
    lines: Sequence[str], clocks: Sequence[Reading], patterns: Sequence[re.Pattern[str]]
) -> tuple[dict[int, str | None], tuple[str, ...]]:
    """By its number, what is left of each line that changes; and the quotes, in the prompt's order."""
    left: dict[int, str | None] = {}
    quotes: dict[int, list[str]] = {}
    for number in {clock.line for clock in clocks}:
        times = [clock.time for clock in clocks if clock.line == number]
        left[number], quotes[number] = replaced(lines[number], times, POINTER), _quotes(lines[number], times)
    for number in _volatile(lines, patterns) if patterns else ():
        left[number], quotes[number] = None, [lines[number].strip()]
    return left, tuple(quote for number in sorted(quotes) for quote in quotes[number])


def _volatile(lines: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> list[int]:
    """A line that holds a secret stays, since blocks are stored and shown."""
    numbers, room = [], _MAX_VOLATILE_CHARS
    for number, line in enumerate(each.removesuffix("\r") for each in lines):
        is_named = line.strip() and any(pattern.search(line) for pattern in patterns)
        if is_named and len(line) <= room and redact(line) == line:
            numbers.append(number)
            room -= len(line)
    return numbers


def _quotes(line: str, times: Sequence[WrittenTime]) -> list[str]:
    passages = [line] if len(line) <= _WHOLE_LINE_CHARS else [_sentence_of(time, line) for time in times]
    return [redact(passage.strip()) for passage in dict.fromkeys(passages)]


def _sentence_of(time: WrittenTime, line: str) -> str:
    before = _SENTENCE_END.split(line[: time.start])[-1]
    after = _SENTENCE_END.split(line[time.end :], 1)[0]
    # Whole words only: the stump of a secret would not be known for one.
    if len(before) > _CONTEXT_CHARS:
        before = "…" + before[-_CONTEXT_CHARS:].partition(" ")[2]
    if len(after) > _CONTEXT_CHARS:
        after = after[:_CONTEXT_CHARS].rpartition(" ")[0] + "…"
    return before + line[time.start : time.end] + after


def _edited(texts: Sequence[str], lines: Sequence[str | None]) -> list[str]:
    """The texts, made of their `lines` again. None may end up blank: providers refuse that, and it may be marked."""
    remaining, edited = iter(lines), []
    for text in texts:
        new = "\n".join(line for line in islice(remaining, text.count("\n") + 1) if line is not None)
        edited.append(new if new.strip() or new == text else POINTER)
    return edited
