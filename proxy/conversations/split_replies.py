"""A reply that reads as several turns, since the server has put items in it that are not the model's own."""

from collections.abc import Iterator

from proxy.history.history import History, Turn, reply_fingerprint

_MAX_ITEMS = 64
_BY_SERVER = ("other", "summary", "tools")  # A tool search's output, a compaction, the tools that were found.


def longer_replies(history: History, turn: Turn) -> Iterator[Turn]:
    """The runs of items that end in `turn` and may be one reply, the shortest first."""
    outlines = history.outlines
    for start in range(turn.start - 1, max(turn.start - _MAX_ITEMS, 0), -1):
        if outlines[start].role != "model" and any(part.kind not in _BY_SERVER for part in outlines[start].parts):
            return
        if outlines[start - 1].role != "model":
            fingerprints = [each.fingerprint for each in outlines[start : turn.end + 1] if each.fingerprint]
            yield Turn(start, turn.end, history.chain_before(start), reply_fingerprint(fingerprints))
