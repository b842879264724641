"""Places under a limit that are taken by calls which a guard has released, and which no history holds yet.

Invariant: a released call is either held or counted, never both and never neither.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace


class Hold(Struct, frozen=True, kw_only=True):
    id: str
    attempt: str
    thread: str
    """Empty once that thread has gone back past the call, which may have run all the same."""
    position: bytes
    """Of the request whose reply made the call."""
    tool: str
    value: str
    digest: str


class NoPlaceError(Exception):
    pass


def with_hold(holds: list[Hold], new: Hold, free: int, retried: Collection[str]) -> list[Hold]:
    """Takes one of `free` places, or that of a call in a reply which is being retried. Raises NoPlaceError."""
    rivals = [hold for hold in holds if (hold.tool, hold.value) == (new.tool, new.value)]
    replaced = next((hold for hold in rivals if hold.id in retried), None)
    if len(rivals) - bool(replaced) >= free:
        raise NoPlaceError
    return [*(hold for hold in holds if hold is not replaced), new]


def without_answered(holds: list[Hold], attempt: str, newly_counted: Iterable[str]) -> list[Hold]:
    """Lets go of the calls of the attempt that a request answers, and of any other that its history has brought."""
    brought = Counter(newly_counted) - Counter(hold.digest for hold in holds if hold.attempt == attempt)
    left = []
    for hold in (hold for hold in holds if hold.attempt != attempt):
        if brought[hold.digest] > 0:
            brought[hold.digest] -= 1
        else:
            left.append(hold)
    return left


def disowned(holds: list[Hold], thread: str) -> list[Hold]:
    return [replace(hold, thread="") if hold.thread == thread else hold for hold in holds]
