"""A digest of a tool result that ignores the ids and timings which differ on every call."""

import re

from injectors.values import short_digest

_WHOLE_UP_TO = 2000  # Matching costs far more than hashing, and ids and timings sit at the ends of a long result.
_EDGE_PIECES = 12
_MAX_EDGE_CHARS = 8000
_MIN_LETTERS = 2

_ID_OR_TIMING = re.compile(
    r"\b(?=[\dcCrRtTpPeEdDwWlLsSa-f])(?:"
    r"(?i:(?:chunk|request|req|trace|span|call|correlation|run)[ _-]?id|pgid|pid|elapsed\w*|duration\w*|took|latency\w*"
    r"|wall[ _]time\w*|timestamp|ts)\\?[\"']?[:= ]{1,4}\\?[\"']?[\w.:+-]{0,40}?\d[\w.:+-]*"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]{6,}|(?:req|call)_\w{8,}"
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?|\d\d?:\d\d:\d\d[\d.,]*"
    r"|\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds?)\b)"
)
# A time that is still to run is progress, not noise.
_COUNTDOWN = re.compile(r"\b(?:eta|remaining|left)\b", re.I)
_LETTER = re.compile(r"[^\W\d_]")


def result_digest(text: str) -> str:
    if len(text) <= _WHOLE_UP_TO:
        steady = _steadied(text)
        # Where nothing else is there, the id or the time is the answer.
        return short_digest(steady if steady == text or len(_LETTER.findall(steady, 0, 200)) >= _MIN_LETTERS else text)
    separator = "\n" if text.count("\n") > 2 * _EDGE_PIECES else ","
    *head, rest = text.split(separator, _EDGE_PIECES)
    middle, *tail = rest.rsplit(separator, _EDGE_PIECES)
    if not tail:
        return short_digest(_steadied(text))
    return short_digest(_steadied(separator.join(head)) + middle + _steadied(separator.join(tail)))


def _steadied(text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        return found[0] if _COUNTDOWN.search(text, max(0, found.start() - 14), found.end() + 11) else "#"

    return _ID_OR_TIMING.sub(blank, text) if len(text) <= _MAX_EDGE_CHARS else text
