"""What a thread keeps: the additions that go back into every later request, stored as a linked list of cells."""

from collections.abc import Sequence
from typing import NamedTuple

from proxy.history import canonical
from proxy.ledger.compression import compressed
from proxy.ledger.records import BLOCK_KINDS, Addition, Cell

_ADDITION_BYTES = 200  # What Python spends on one, apart from its text.


class Kept(NamedTuple):
    """Everything that goes back into a history, oldest first."""

    cell: str = ""
    additions: tuple[Addition, ...] = ()
    size: int = 0
    conversation: str = ""
    """Whose scope holds the cell."""
    block_chars: int = 0

    def then(self, cell: str, additions: Sequence[Addition], conversation: str) -> "Kept":
        size = self.size + sum(_ADDITION_BYTES + len(addition.text) for addition in additions)
        block_chars = self.block_chars + sum(len(each.text) for each in additions if each.kind in BLOCK_KINDS)
        return Kept(cell, (*self.additions, *additions), size, conversation, block_chars)


def extended(kept: Kept, additions: Sequence[Addition], conversation: str) -> tuple[Kept, dict[str, bytes]]:
    """`kept` with more in it, and the record of the cell that says so, if a new one is needed."""
    if kept.additions and (kept.conversation != conversation or not kept.cell):
        kept, additions = Kept(), [*kept.additions, *additions]  # A scope must not need another to outlast it.
    if not additions:
        return kept, {}
    stored = compressed(Cell(list(additions), kept.cell))
    cell = canonical.digest(conversation, stored).hex()[:20]
    return kept.then(cell, additions, conversation), {f"kept/{cell}": stored}
