"""A digest of a tool result that ignores the ids and timings which differ on every call.

One pattern tried at every word costs several times what a few substring searches do. So each rule starts with a
literal, and reads the result's shape: its bytes in lower case, with every digit as 0.
"""

import re
from collections.abc import Iterator

from injectors.text import short_digest

_WHOLE_UP_TO = 2000  # Matching costs far more than hashing, and ids and timings sit at the ends of a long result.
_EDGE_PIECES = 12
_MAX_EDGE_CHARS = 8000
_LOOK_BACK = 24

_SHAPE = bytes.maketrans(b"123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"000000000abcdefghijklmnopqrstuvwxyz")
_WORD = b"0_abcdefghijklmnopqrstuvwxyz"
_IS = r"\\?[\"']?[:= ]{1,4}\\?[\"']?"
_VALUE = rf"{_IS}[a-z_.:+-]{{0,40}}+0[\w.:+-]*"
_UNIT = r"_?(?:[mun]?s|secs?|seconds|millis(?:econds)?)"
_EPOCH = rf"{_IS}0{{10}}(?:000|\.0+)?\b"
_HEX_ID = rf"{_IS}[0a-f]{{32}}\b"  # With no label it is a checksum, and a new one is news.
_TIMED = "wall execution exec response search query processing request run cpu"
_TRACED = "chunk request req trace span call correlation run"


def _after(words: str, literal: str) -> str:
    return "(?:" + "|".join(rf"(?<=\b{word}{gap}{literal})" for word in words.split() for gap in ("", "[ _-]")) + ")"


def _rules(table: dict[str, str]) -> list[tuple[bytes, re.Pattern[bytes]]]:
    return [(literal.encode(), re.compile(f"{literal}(?:{rest})".encode())) for literal, rest in table.items()]


_IN_WORDS = _rules(
    {
        "id": rf"{_HEX_ID}|(?={_VALUE})(?:(?<=\bpid)|(?<=\bpgid)|{_after(_TRACED, 'id')}){_VALUE}",
        "ref": _HEX_ID,
        "req_": r"(?<=\breq_)\w{8,}",
        "call_": r"(?<=\bcall_)\w{8,}",
        "time": rf"(?<=\btime){_EPOCH}|(?:(?<=\btime)stamp|_?taken(?:{_UNIT})?|_?ms|{_after(_TIMED, 'time')}"
        rf"(?:{_UNIT})?){_VALUE}",
        "ts": rf"(?<=\bts){_VALUE}",
        "created": rf"(?<=\bcreated)(?:_?at)?{_EPOCH}",
        "elapsed": rf"(?<=\belapsed)\w{{0,20}}+{_VALUE}",
        **{word: rf"(?<=\b{word})(?:{_UNIT})?{_VALUE}" for word in ("took", "duration", "latency")},
        "-": r"(?<=\b[0a-f]{8}-)(?:[0a-f]{4}-){3}[0a-f]{12}",
    }
)
_IN_NUMBERS = _rules(
    {
        "0:00:00": r"[0.,]*z?",
        "0x": r"[0a-f]{6,}",
        "0s": r"(?:ecs?|econds?)?\b",
        "0 s": r"(?:ecs?|econds?)?\b",
        "0m": r"(?:s|illiseconds?)\b",
        "0 m": r"(?:s|illiseconds?)\b",
    }
)
_DATES = (b"0000-00-00t", b"0000-00-00 ")
# A time that is still to run, a part of a whole and a clock's reading are progress, not noise.
_PROGRESS_BEFORE = re.compile(
    rb"\b(?:(?:eta|remaining|left)\b.{0,11}|(?:now|current.time|processed|encoded|transcribed|rendered)\W{1,4})\Z", re.S
)
_PROGRESS_AFTER = re.compile(
    rb" (?:(?:out )?of|processed|encoded|transcribed|rendered)\b| ?/ ?0|.{0,8}\b(?:eta|remaining|left)\b", re.S
)
_LABELLED_ID = re.compile(
    r"(?:(?<![A-Za-z])(?:id|ID|uuid|seq|nonce|ref)|(?<=[a-z])(?:Id|ID|At|_at))\b[\\\"']{0,2}[:=#\s]{1,3}[\\\"']{0,2}"
    r"[\w.:+-]{0,40}\d[\w.:+-]*"
)
_STUB_CHARS = 400
_STUB = re.compile(
    r"\W{0,3}(?:(?:duplicate|identical|repeated|unchanged) (?:tool |of )?(?:call|output|result|content|read)"
    r"|(?:file|result|output|content) (?:is |was )?(?:unchanged since|identical to|the same as)"
    r"|same (?:output |result )?as (?:above|before|the |an? ))",
    re.I,
)
_TWO_LETTERS = re.compile(r"(?:[\W\d_]*+[^\W\d_]){2}")


def result_digest(text: str) -> str:
    if len(text) <= _WHOLE_UP_TO:
        steady = _steadied(text)
        # Where nothing else is there, the id or the time is the answer.
        return short_digest(steady if steady == text or _TWO_LETTERS.match(steady, 0, 200) else text)
    separator = "\n" if text.count("\n") > 2 * _EDGE_PIECES else ","
    *head, rest = text.split(separator, _EDGE_PIECES)
    middle, *tail = rest.rsplit(separator, _EDGE_PIECES)
    if not tail:
        return short_digest(_steadied(text))
    return short_digest(_steadied(separator.join(head)) + middle + _steadied(separator.join(tail)))


def digest_without_ids(text: str) -> str:
    """A digest of a short result without whatever is labelled an id or a moment; empty where nothing is."""
    masked, count = _LABELLED_ID.subn("#", text) if len(text) <= _WHOLE_UP_TO // 4 else (text, 0)
    return result_digest(masked) if count else ""


def is_stub(text: str) -> bool:
    """The client has put this in place of a result that equals another."""
    return len(text) < _STUB_CHARS and bool(_STUB.match(text))


def _steadied(text: str) -> str:
    if len(text) > _MAX_EDGE_CHARS:
        return text
    data = text.encode()
    shape = data.translate(_SHAPE)
    if b"0" not in shape:
        return text
    kept, position = [], 0
    for start, end in sorted(_noise(shape)):
        if start >= position:
            if _PROGRESS_AFTER.match(shape, end) or _PROGRESS_BEFORE.search(shape, max(0, start - 17), start):
                continue
            kept.append(data[position:start])
        position = max(position, end)
    return b"#".join([*kept, data[position:]]).decode() if kept else text


def _noise(shape: bytes) -> Iterator[tuple[int, int]]:
    """A literal may lie inside its word or number, so each span is widened to the start of that."""
    for rules, widening in ((_IN_WORDS, _WORD), (_IN_NUMBERS, b"0.m")):
        for literal, pattern in rules:
            if (first := shape.find(literal)) < 0:
                continue
            for found in pattern.finditer(shape, first):
                floor = max(0, found.start() - _LOOK_BACK)
                before = shape[floor : found.start()].rstrip(widening)
                if before.endswith(_DATES):
                    yield floor + len(before) - len(_DATES[0]), found.end()
                elif not before[-1:].isalpha():
                    yield floor + len(before), found.end()
