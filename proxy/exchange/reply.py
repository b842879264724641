"""An attempt's reply, which may be made of several rounds."""

from msgspec import Struct

from proxy.dialects.base import Dialect, Withheld
from proxy.ledger.records import Hidden
from proxy.wire.slices import Json

_BAD_GATEWAY = 502


def is_empty(body: Json, dialect: Dialect) -> bool:
    """The reply holds no words, reasoning, call or anything else, as far as it has come."""
    parts = (part for item in dialect.reply_items(body) for part in dialect.parse_item(item).parts)
    return all(part.kind == "text" and not part.text.strip() for part in parts)


class Reply(Struct, frozen=True, kw_only=True):
    """How the upstream has answered one attempt, whole or as far as it came."""

    status: int
    """The last round's; 0 where it gave none, and 502 for an error inside a 200."""
    rounds: list[Json]
    merged: Json
    """The one reply that the client gets."""
    complete: bool
    hidden: Hidden | None
    broke_off: bool
    """It began well and ended in an error. The client may keep what came."""

    @property
    def answered(self) -> bool:
        return 200 <= self.status < 300

    def handed_on(self) -> "Reply":
        """An empty reply, for an attempt whose rounds the next one takes over, so that none is counted twice."""
        return Reply(status=0, rounds=[], merged={}, complete=False, hidden=None, broke_off=False)


class ReplyBuilder:
    """Collects one attempt's rounds, and merges them without the calls that are withheld."""

    def __init__(self, dialect: Dialect, withheld: Withheld) -> None:
        self.status = 0
        self.rounds: list[Json] = []
        self.merger = dialect.merger(withheld)
        """Does the same for the events of a stream."""
        self.merged: Json | None = None
        """None while the client can have the last round as it came."""
        self.last_words = ""
        """Ours, with which `merged` ends."""
        self._dialect = dialect
        self._withheld = withheld
        self._has_ended = False

    def add(self, body: Json) -> None:
        self.rounds.append(body)
        shows_withheld = bool(self._withheld) and self._dialect.shows_any(body, self._withheld)
        if len(self.rounds) > 1 or shows_withheld or not self.merger.intact:
            self.merged = self._dialect.merge(self.rounds, self._withheld)
        if shows_withheld and self._withheld.guarded:
            self.merger.intact = False  # A server may tell of a call only in the event that ends its stream.

    def end(self, last_words: str) -> None:
        self._has_ended = True
        if last_words and self.merged:
            self.merged, self.last_words = self._dialect.with_words(self.merged, last_words), last_words

    def build(self, hidden: Hidden | None) -> Reply:
        last = self.rounds[-1] if self.rounds else {}
        complete = self._has_ended and last.get("status") not in ("queued", "in_progress")
        has_failed = 200 <= self.status < 300 and self._dialect.has_failed(last)
        return Reply(
            status=_BAD_GATEWAY if has_failed else self.status,
            rounds=self.rounds,
            merged=self.merged or last,
            complete=complete and not has_failed,
            hidden=hidden,
            broke_off=has_failed,
        )
