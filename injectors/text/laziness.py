"""Two ways to put work off. Most of what could be said of a long history is never asked for."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, get_args, overload

import msgspec

T = TypeVar("T")
_MAX_DEPTH = 32  # Of values that wait for each other, since working them out recurses.


class lazy(Generic[T]):
    """As `functools.cached_property`, which before Python 3.12 takes a lock that all instances share."""

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work, self._name = work, work.__name__

    @overload
    def __get__(self, owner: None, kind: type) -> Self: ...
    @overload
    def __get__(self, owner: object, kind: type) -> T: ...
    def __get__(self, owner: object, kind: type) -> T | Self:
        if owner is None:
            return self
        setattr(owner, self._name, value := self._work(owner))
        return value


class Deferred(Generic[T]):
    """A value in a section's state that is worked out only if it is read, compared or stored.

    Its work runs later in the same request, so it must read nothing that the fold goes on to change.
    """

    _depth = 0

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work

    @classmethod
    def known(cls, value: T) -> Self:
        """One that needs no work. Only such a one may be shared by threads, as a field's default is."""
        known = cls.__new__(cls)
        known.value = value
        return known

    def then(self, work: Callable[["Deferred[T]"], T]) -> "Deferred[T]":
        """The next value, from this one. That is never worked out unless `work` reads it."""
        later = Deferred(lambda: work(self))
        later._depth = self._depth + 1
        return later if later._depth < _MAX_DEPTH else Deferred.known(later.value)

    @lazy
    def value(self) -> T:
        value = self._work()
        del self._work  # It may hold the state that holds us, and so keep a whole request until the collector comes.
        return value

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Deferred) and self.value == other.value)


def encode_deferred(deferred: object) -> Any:
    """msgspec's `enc_hook`: it is stored as its value."""
    if not isinstance(deferred, Deferred):
        raise TypeError(f"a {type(deferred).__name__} cannot be stored")
    return deferred.value


def decode_deferred(kind: type, stored: Any) -> Deferred[Any]:
    """msgspec's `dec_hook`."""
    is_plain = isinstance(stored, (str, int))
    return Deferred.known(stored if is_plain else msgspec.convert(stored, get_args(kind)[0]))
