"""`max_in_flight`: the budget for the request bytes that one process holds in memory, and the queue for it.

Invariant: what is held stays within the budget, but for one request at a time that could otherwise never pass.
"""

import asyncio
from bisect import insort
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

LEAST_BYTES = 64 << 10
"""What any request counts for, so that a flood of small ones is bounded too."""

_REVIEW_SECONDS = 1.0
_REVIEWS_TO_FILL = 20  # An upload is slow if, at its pace, it would not fill its share in this many reviews.
_REVIEWS_TO_EVICT = 5  # More than one, since a busy client or a lost packet slows any upload for a moment.


class Bounds(NamedTuple):
    capacity: int
    max_queued: int
    queue_seconds: float


class NoRoomError(Exception):
    """A request cannot have the room that it needs. The message says which bound it met."""


class Share:
    """The bytes of the budget that one request holds."""

    def __init__(self, budget: "MemoryBudget", ticket: int) -> None:
        self.budget = budget
        self.ticket = ticket
        self.held = 0
        self.received = 0
        """How much of the body has come."""
        self.evict: Callable[[], None] | None = None
        """Set while the request waits for more of its body."""
        self.slow_reviews = 0
        """How many reviews in a row have found its upload slow."""
        self.received_at_review: int | None = None
        self.wanted = 0
        self.granted: asyncio.Future[None] | None = None
        """Set while it is in the queue."""

    async def hold(self, size: int) -> None:
        """Waits until the share is at least this large. Raises NoRoomError."""
        if (size := max(size, LEAST_BYTES)) > self.held:
            await self.budget.grow(self, size)

    def keep(self, size: int) -> None:
        """Gives back what is held beyond this size."""
        if (size := max(size, LEAST_BYTES)) < self.held:
            self.budget.shrink(self, size)

    def give_back(self) -> None:
        if self.held:
            self.budget.shrink(self, 0)


class MemoryBudget:
    """Gives out shares, first come first served."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.held = 0
        self._tickets = count()
        self._holders: set[Share] = set()
        self._queue: list[Share] = []
        self._over_budget: Share | None = None
        self._review: asyncio.TimerHandle | None = None

    @property
    def queued(self) -> int:
        return len(self._queue)

    def share(self) -> Share:
        """An empty share, for a request that has just come."""
        return Share(self, next(self._tickets))

    def configure(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self._advance()

    async def grow(self, share: Share, size: int) -> None:
        """Makes a share larger, once it is that one's turn. Raises NoRoomError."""
        is_first = not self._queue or share.ticket < self._queue[0].ticket
        if (is_first or share is self._over_budget) and self._grant(share, size):
            return
        if not share.held and len(self._queue) >= self.bounds.max_queued:
            raise NoRoomError(f"max_in_flight is used up, and max_queued = {self.bounds.max_queued} requests wait")
        loop = asyncio.get_running_loop()
        share.wanted, share.granted = size, (granted := loop.create_future())
        insort(self._queue, share, key=lambda each: each.ticket)
        self._advance()
        self._review = self._review or loop.call_later(_REVIEW_SECONDS, self._review_uploads)
        try:
            await asyncio.wait([granted], timeout=self.bounds.queue_seconds)
        finally:
            if share.granted:
                share.granted = None
                self._queue.remove(share)
                self._advance()
        if not granted.done():
            raise NoRoomError("max_in_flight was used up for longer than queue_timeout")

    def shrink(self, share: Share, size: int) -> None:
        self.held -= share.held - size
        share.held = size
        if not size:
            self._holders.discard(share)
        if self.held <= self.bounds.capacity or (share is self._over_budget and not size):
            self._over_budget = None
        self._advance()

    def _grant(self, share: Share, size: int) -> bool:
        """Gives a share this size if there is room, or if every other holder is queued or slow and would free none."""
        if self.held - share.held + size > self.bounds.capacity and share is not self._over_budget:
            if self._over_budget or not all(
                each is share or each.granted or each.slow_reviews for each in self._holders
            ):
                return False
            self._over_budget = share
        self.held += size - share.held
        share.held = size
        self._holders.add(share)
        return True

    def _advance(self) -> None:
        while self._queue and self._grant(first := self._queue[0], first.wanted):
            granted, first.granted, first.received_at_review = first.granted, None, None
            del self._queue[0]
            if granted:
                granted.set_result(None)

    def _review_uploads(self) -> None:
        """While requests wait, shrinks each slow upload's share to what it has sent, and evicts some if need be."""
        self._review = None
        uploads = [each for each in self._holders if each.evict]
        for share in uploads:
            before, share.received_at_review = share.received_at_review, share.received
            if self._queue and before is not None:
                is_slow = (share.received - before) * _REVIEWS_TO_FILL < share.held
                share.slow_reviews = share.slow_reviews + 1 if is_slow else 0
                if is_slow:
                    share.keep(share.received)
        self._advance()
        if self._queue:
            self._evict([each for each in uploads if each.slow_reviews >= _REVIEWS_TO_EVICT])
            self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self._review_uploads)

    def _evict(self, slow: list[Share]) -> None:
        """Slow uploads may keep half the budget between them. The largest go first."""
        room = self.bounds.capacity // 2
        for share in sorted(slow, key=lambda each: each.held):
            room -= share.held
            if (room < 0 or share is self._over_budget) and share.evict:
                share.evict()
