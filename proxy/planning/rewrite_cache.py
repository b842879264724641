"""Remembers the old part of a history with the kept additions in it, so that a request puts back only the recent ones.

It is only ever a short cut: what comes out equals what comes of applying every addition.
"""

import secrets
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from msgspec import Raw
from xxhash import xxh3_128_intdigest

from proxy.history.history import History
from proxy.ledger.records import Addition
from proxy.lru import Lru
from proxy.planning.pruning.recall import NO_STUBS, StubTally
from proxy.planning.rewrite import Located, apply_all, locate
from proxy.wire.draft import Draft

_MAX_BYTES = 32 << 20
_ADDITION_BYTES = 200  # What Python spends on the place of one.
_WORTH_REMEMBERING = 6  # New additions. Each time, the whole run is copied.


class Rewritten(NamedTuple):
    """A run of items with the first of a thread's additions, which touch nothing outside it."""

    additions: list[Addition]
    located: list[Located]
    tally: StubTally
    items: range
    text: Raw
    hashed_items: int
    digest: int
    """Of the client's bytes for that many items from the start."""


NOTHING = Rewritten([], [], NO_STUBS, range(0), Raw(), 0, 0)


def resumed(history: History, rewritten: Rewritten, located: Sequence[Located]) -> Draft:
    """A draft with all of `located` in it."""
    draft, done = Draft(history.items, history.dialect.open_content), rewritten.located
    if done and located[: len(done)] == done:
        draft.take_as_done(rewritten.items, rewritten.text, partial(apply_all, history=history, located=done))
        located = located[len(done) :]
    apply_all(draft, history, located)
    return draft


class RewriteCache:
    """The `Rewritten` run of each thread that this process has served."""

    def __init__(self) -> None:
        self._runs: Lru[tuple[str, ...], Rewritten] = Lru(_MAX_BYTES)
        self._seed = secrets.randbits(64)

    def locate(
        self, key: tuple[str, ...], history: History, additions: list[Addition]
    ) -> tuple[list[Located], Rewritten]:
        """Each addition with its place, and the cached run that already holds the earliest of them."""
        if len(additions) < _WORTH_REMEMBERING or not history.items.known:
            return locate(history, additions), NOTHING
        run = self._runs.get(key) or NOTHING
        if not self._still_holds(run, history, additions):
            run = NOTHING
        recent = locate(history, additions[len(run.additions) :])
        located = run.located + recent
        old = len(list(takewhile(lambda each: each[0].item < history.items.known, recent)))
        if old >= _WORTH_REMEMBERING and len(located) == len(additions):
            run = self._extended(run, history, located[: len(run.located) + old])
            self._runs.put(key, run, len(run.text) + _ADDITION_BYTES * len(run.located))
        return located, run

    def _still_holds(self, run: Rewritten, history: History, additions: list[Addition]) -> bool:
        has_additions = bool(run.additions) and additions[: len(run.additions)] == run.additions
        is_known = run.hashed_items <= history.items.known
        return has_additions and is_known and self._digest(history, run.hashed_items) == run.digest

    def _extended(self, run: Rewritten, history: History, located: list[Located]) -> Rewritten:
        draft, known = resumed(history, run, located), history.items.known
        if (items := draft.touched).start < 0 or items.stop > known:
            return run
        return Rewritten(
            additions=[addition for _, addition in located],
            located=located,
            tally=run.tally.then(located[len(run.located) :], history),
            items=items,
            text=Raw(b",".join(draft.finish(items))),
            hashed_items=known,
            digest=self._digest(history, known),
        )

    def _digest(self, history: History, items: int) -> int:
        (in_one_piece,) = history.items.spliced(0, items)
        return xxh3_128_intdigest(in_one_piece, self._seed)
