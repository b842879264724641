"""Tells whether bringing a thread's state up to date is long work."""

from proxy.conversations.lineage import Lineage
from proxy.history.history import History

_PART_BYTES = 500  # A part costs about as much to fold as this much text.
# About 50 ms. A shorter fold is done on the spot, since each request that waits for the thread holds its whole history.
_LONG_BYTES = 384 << 10


def is_long_fold(history: History, lineage: Lineage) -> bool:
    """Whether much of the history follows what the thread has already seen."""
    if lineage.retry_of and not lineage.parent:
        return False
    after = lineage.parent.after if lineage.parent else None
    weight = 0
    for index in range(after.item + 1 if after else 0, len(history.items)):
        weight += len(history.items[index]) + _PART_BYTES * len(history.outlines[index].parts)
        if weight >= _LONG_BYTES:
            return True
    return False
