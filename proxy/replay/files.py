"""Reads the JSON values in a log without holding its whole text."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from proxy.config.values import encoding_of
from proxy.replay.steps import RecordingError
from proxy.wire.compression import zstd
from proxy.wire.slices import UnreadableError, decode, decode_object

_HALF_TOKEN = re.compile(r"[\w\\.+-]{0,6}")  # An error in half a word or an escape is placed at its start.
_UNDECODED = re.compile("[\udc80-\udcff]")


class Value(NamedTuple):
    place: str
    value: Any
    fault: str = ""
    """Why the line could not be read."""
    is_cut: bool = False
    """It is sound as far as it goes, as when its writer was stopped or is still at work."""


def values_in(file: Path, notes: list[str]) -> Iterator[Value]:
    """The entries of a file that is one value, or each line's. A last line that was cut short is only noted."""
    lines = _lines(file)
    opening = [line for _, line in zip(range(2), lines, strict=False)]
    if len(opening) == 1 or (opening and _read(*opening[0]).fault):
        opening += lines
        yield from _whole(opening)
        return
    held = None
    for number, line in chain(opening, lines):
        if held:
            yield held
        held = _read(number, line)
    if held and held.is_cut:
        notes.append(f"{file}: {held.place} is cut short, and was left out")
    elif held:
        yield held


def _whole(lines: list[tuple[int, str]]) -> Iterator[Value]:
    # Blank lines are put back, so that an error has its line's number.
    numbered = dict(lines)
    whole = _read(1, "".join(numbered.get(number, "\n") for number in range(1, lines[-1][0] + 1)))
    if isinstance(whole.value, list):
        yield from (Value(f"entry {number}", value) for number, value in enumerate(whole.value, 1))
    elif not whole.fault:
        yield whole._replace(place=f"line {lines[0][0]}")
    elif len(lines) == 1 or _is_one_value(lines[0][1].strip(), lines[1][1].strip()):
        yield whole
    else:
        yield from (_read(*line) for line in lines)


def _is_one_value(first: str, second: str) -> bool:
    """Whether a file that is not JSON was meant as one value over many lines, to judge by its first two."""
    return first in ("[", "{", "[{") or (first.endswith(("[", "{", ",")) and not decode_object(second.encode()))


def _read(number: int, text: str) -> Value:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        number += text.count("\n", 0, found.start())
        return Value(f"line {number}", None, "not UTF-8 text", _syntax_error(number, text.rstrip()).is_cut)
    try:
        return Value(f"line {number}", decode(text))
    except UnreadableError:
        return _syntax_error(number, text.rstrip())


def _syntax_error(number: int, text: str) -> Value:
    try:
        json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        ends_early = error.msg.startswith("Unterminated") or bool(_HALF_TOKEN.fullmatch(text, error.pos))
        is_cut = text.lstrip().startswith(("{", "[")) and ends_early and error.msg != "Extra data"
        fault = f"not JSON: {error.msg.lower()}, column {error.colno}"
        return Value(f"line {number + error.lineno - 1}", None, fault, is_cut)
    except (RecursionError, ValueError):
        pass
    return Value(f"line {number}", None, "nested too deeply, or holds too long a number")


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    try:
        with ExitStack() as stack:
            data: Any = stack.enter_context(file.open("rb"))
            if data.peek(4).startswith(b"\x1f\x8b"):
                data = stack.enter_context(gzip.open(data))
            elif data.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
                data = stack.enter_context(zstd.open(data))
            text = stack.enter_context(io.TextIOWrapper(data, encoding_of(data.peek(2)), "surrogateescape"))
            yield from ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
    except (OSError, EOFError, UnicodeError, zlib.error, zstd.ZstdError) as error:
        raise RecordingError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
