"""Which calls of a reply the client must not see."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import count

from proxy.wire.slices import Json


@dataclass(slots=True)
class Withheld:
    """A call's number is its place among the calls of its round. A guarded call is hidden unless it was released."""

    served: Collection[str] = ()
    guarded: Collection[str] = ()
    is_released: dict[int, bool] = field(default_factory=dict)
    """By number, for the calls of the latest round that a guard has judged."""

    def __bool__(self) -> bool:
        return bool(self.served or self.guarded)

    def hides(self, name: str, number: int) -> bool:
        return not self.is_released.get(number, name not in self.served and name not in self.guarded)

    def shown(self, items: list[Json], name_of_call: Callable[[Json], str | None]) -> list[Json]:
        """One round's items without the hidden calls. An item that is no call has no name."""
        numbers = count()
        return [each for each in items if (name := name_of_call(each)) is None or not self.hides(name, next(numbers))]

    def by_round(self, bodies: list[Json]) -> Iterator[tuple[Json, "Withheld"]]:
        """Each round, and what is hidden in it. Only the last can have released a call."""
        yield from ((body, Withheld(self.served, self.guarded)) for body in bodies[:-1])
        yield bodies[-1], self
