"""The budget for the request bytes that one process holds, and the queue for it.

Invariant: what is held stays within the budget, but for one request that passes alone.
"""

import asyncio
from bisect import insort
from itertools import count
from typing import NamedTuple

LEAST_BYTES = 64 << 10
"""What any request weighs, so that a flood of small ones is bounded too."""

_REVIEW_SECONDS = 1.0
_FILLING_REVIEWS = 20  # An upload is slow at a pace that would not fill its place in this many.
_PATIENT_REVIEWS = 5  # A busy client or a lost packet makes any upload slow for a moment.


class Bounds(NamedTuple):
    capacity: int
    max_queued: int
    queue_seconds: float


class NoRoomError(Exception):
    """A request cannot have the room that it needs. The message says which bound it met."""


class Place:
    """One request's share of the budget."""

    def __init__(self, budget: "Budget", ticket: int) -> None:
        self.budget = budget
        self.ticket = ticket
        self.held = 0
        self.received = 0
        """How much of the body has come."""
        self.listening: asyncio.Timeout | None = None
        """Set while the request waits for more of its body. The budget ends that wait to turn it out."""
        self.slow_reviews = 0
        """How many reviews in a row have found its upload slow."""
        self.is_turned_out = False
        self.received_at_review: int | None = None
        self.wanted = 0
        self.granted: asyncio.Future[None] | None = None
        """Set while it is in the queue."""

    async def hold(self, size: int) -> None:
        """Waits until the place is at least this large. Raises NoRoomError."""
        if (size := max(size, LEAST_BYTES)) > self.held:
            await self.budget.grow(self, size)

    def keep(self, size: int) -> None:
        """Gives back what is held beyond this size."""
        if (size := max(size, LEAST_BYTES)) < self.held:
            self.budget.shrink(self, size)

    def give_back(self) -> None:
        if self.held:
            self.budget.shrink(self, 0)


class Budget:
    """Gives out places, first come first served."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self.held = 0
        self._tickets = count()
        self._holders: set[Place] = set()
        self._queue: list[Place] = []
        self._alone: Place | None = None
        self._review: asyncio.TimerHandle | None = None

    @property
    def queued(self) -> int:
        return len(self._queue)

    def place(self) -> Place:
        """An empty place, for a request that has just come."""
        return Place(self, next(self._tickets))

    def configure(self, bounds: Bounds) -> None:
        self.bounds = bounds
        self._advance()

    async def grow(self, place: Place, size: int) -> None:
        """Makes a place larger, once it is that one's turn. Raises NoRoomError."""
        is_first = not self._queue or place.ticket < self._queue[0].ticket
        if (is_first or place is self._alone) and self._grant(place, size):
            return
        if not place.held and len(self._queue) >= self.bounds.max_queued:
            raise NoRoomError(f"max_in_flight is used up, and max_queued = {self.bounds.max_queued} requests wait")
        loop = asyncio.get_running_loop()
        place.wanted, place.granted = size, (granted := loop.create_future())
        insort(self._queue, place, key=lambda each: each.ticket)
        self._advance()
        self._review = self._review or loop.call_later(_REVIEW_SECONDS, self._review_uploads)
        try:
            await asyncio.wait([granted], timeout=self.bounds.queue_seconds)
        finally:
            if place.granted:
                place.granted = None
                self._queue.remove(place)
                self._advance()
        if not granted.done():
            raise NoRoomError("max_in_flight was used up for longer than queue_timeout")

    def shrink(self, place: Place, size: int) -> None:
        self.held -= place.held - size
        place.held = size
        if not size:
            self._holders.discard(place)
        if self.held <= self.bounds.capacity or (place is self._alone and not size):
            self._alone = None
        self._advance()

    def _grant(self, place: Place, size: int) -> bool:
        """Gives a place this size if there is room, or if no room would come of waiting."""
        if self.held - place.held + size > self.bounds.capacity and place is not self._alone:
            if self._alone or not all(each is place or each.granted or each.slow_reviews for each in self._holders):
                return False
            self._alone = place
        self.held += size - place.held
        place.held = size
        self._holders.add(place)
        return True

    def _advance(self) -> None:
        while self._queue and self._grant(first := self._queue[0], first.wanted):
            granted, first.granted, first.received_at_review = first.granted, None, None
            del self._queue[0]
            if granted:
                granted.set_result(None)

    def _review_uploads(self) -> None:
        """While requests wait, leaves each slow upload only what it has sent, and all of them half the budget."""
        self._review = None
        uploads = [each for each in self._holders if each.listening]
        for place in uploads:
            before, place.received_at_review = place.received_at_review, place.received
            if self._queue and before is not None:
                is_slow = (place.received - before) * _FILLING_REVIEWS < place.held
                place.slow_reviews = place.slow_reviews + 1 if is_slow else 0
                if is_slow:
                    place.keep(place.received)
        self._advance()
        if self._queue:
            self._turn_out([each for each in uploads if each.slow_reviews >= _PATIENT_REVIEWS])
            self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self._review_uploads)

    def _turn_out(self, slow: list[Place]) -> None:
        room = self.bounds.capacity // 2
        for place in sorted(slow, key=lambda each: each.held):
            room -= place.held
            if (room < 0 or place is self._alone) and place.listening and not place.listening.expired():
                place.is_turned_out = True
                place.listening.reschedule(0)
