"""Follows a streamed reply, and makes one stream of several rounds. Each dialect has a module here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ClassVar, NamedTuple

from proxy.wire.slices import Json, decode_object


@dataclass(slots=True)
class Withheld:
    """The calls of a reply that the client must not see: served ones, and guarded ones that were not released."""

    served: Collection[str] = ()
    guarded: Callable[[str], bool] | None = None
    is_released: dict[int, bool] = field(default_factory=dict)
    """By their index among the latest round's calls, for those that a guard has judged."""

    def __bool__(self) -> bool:
        return bool(self.served or self.guarded)

    def hides(self, name: str, number: int) -> bool:
        return not self.is_released.get(number, name not in self.served and not (self.guarded and self.guarded(name)))

    def shown(self, items: list[Json], name_of_call: Callable[[Json], str | None]) -> list[Json]:
        """One round's items without the hidden calls. An item that is no call has no name."""
        numbers = count()
        return [each for each in items if (name := name_of_call(each)) is None or not self.hides(name, next(numbers))]

    def by_round(self, bodies: list[Json]) -> Iterator[tuple[Json, "Withheld"]]:
        """Each round, and what is hidden in it. Only the last can have released a call."""
        yield from ((body, Withheld(self.served, self.guarded)) for body in bodies[:-1])
        yield bodies[-1], self


class BegunCall(NamedTuple):
    name: str
    is_whole: bool
    may_grow: bool = False
    """More of the name may be on its way."""


class Watcher(ABC):
    """Puts a streamed reply together, into the shape that it would have had unstreamed."""

    ended = False
    """The event after which a client stops reading has been seen."""
    has_revised = False
    """A call has been renamed or withdrawn. The reader clears this."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._calls: list[Any] = []

    @property
    def call_count(self) -> int:
        """Of those that have begun."""
        return len(self._calls)

    @property
    def is_whole(self) -> bool:
        return self.ended

    @abstractmethod
    def see(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...

    @abstractmethod
    def call(self, number: int) -> BegunCall: ...

    @abstractmethod
    def whole_call(self, number: int) -> Json:
        """A call as an item of history."""

    def see_data(self, data: bytes) -> Json:
        """Sees an event by its data. Gives that decoded, or empty if it is no JSON object."""
        event = decode_object(data) if data[:1] == b"{" else {}
        if event:
            self.see(event)
        else:
            self._see_text(data)
        return event

    def _see_text(self, data: bytes) -> None:  # noqa: B027
        """An event's data that is not a JSON object."""


class Merger(ABC):
    """Makes one stream of several rounds, without the calls that are withheld."""

    holds_errors: ClassVar[bool] = False
    """An error is among the events that end a round, so another round can still take its place."""
    counts_every_event: ClassVar[bool] = False
    """If not, it is spared the events that the client has had already. The watcher tells it of their last words."""

    def __init__(self, withheld: Withheld) -> None:
        self.withheld = withheld
        self.intact = True
        """Nothing has been left out yet, so events go on as the bytes that came."""
        self.closing: list[tuple[Json, bytes]] = []
        """The events that end this round, held until we know whether another follows."""

    @abstractmethod
    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        """What the client gets now, for an event that `watcher` has just seen."""

    @abstractmethod
    def _retold(self, event: Json, sent: bytes, merged: Json) -> bytes:
        """A held event, made to tell of the `merged` reply."""

    @abstractmethod
    def say(self, words: str, merged: Json) -> bytes:
        """The events for words of ours, with which `Dialect.with_words` has ended `merged`."""

    def close(self, merged: Json) -> bytes:
        """The held events, which end the last round."""
        return self.give_up() if self.intact else b"".join(self._retold(*held, merged) for held in self.closing)

    def next_round(self) -> bytes:
        """Drops the held events. Gives the words that came with them."""
        self.closing, self.intact = [], False
        return b""

    def give_up(self) -> bytes:
        """The held events as they came, for a stream that goes on without the merger."""
        return b"".join(sent for _, sent in self.closing)


class NumberingMerger(Merger):
    """For a format that numbers a reply's items. The client's numbers skip hidden calls, and run on across rounds."""

    counts_every_event = True

    def __init__(self, withheld: Withheld) -> None:
        super().__init__(withheld)
        self._count = 0
        self._indexes: dict[Hashable, int | None] = {}
        """By each key that events know an item by. None hides it."""
        self._calls: list[Sequence[Hashable]] = []
        """The keys of this round's calls."""

    def next_round(self) -> bytes:
        self._indexes, self._calls = {}, []
        return super().next_round()

    def _begin_item(self, keys: Sequence[Hashable], call: str | None) -> None:
        if call is not None:
            self._calls.append(keys)
        if call is not None and self.withheld.hides(call, len(self._calls) - 1):
            self._indexes |= dict.fromkeys(keys)
            self.intact = False
        else:
            self._indexes |= dict.fromkeys(keys, self._count)
            self._count += 1
