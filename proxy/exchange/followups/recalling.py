"""Answers `recall_result` from the request's own history. It needs neither the store nor the thread's state."""

from typing import Any

from msgspec import Raw

from injectors.quoting import excerpt
from injectors.served.recall import wanted_part
from injectors.served.specs import Answer, RefusalError
from proxy.history.history import History
from proxy.ledger.records import Recalled
from proxy.planning.recall import filled, find_result, placeholder, result_at
from proxy.wire.slices import slice_array, write


class Recalling:
    """One attempt's recalls. Its answers are placeholders, fit to be stored, and `fill` makes them fit to be sent."""

    def __init__(self, history: History) -> None:
        self.recalled: list[Recalled] = []
        self._history = history
        self._characters = 0

    def answer(self, arguments: Any) -> Answer:
        try:
            recalled = self._find(*wanted_part(arguments))
        except RefusalError as refusal:
            return Answer(f"Error: {refusal}.", True)
        if recalled not in self.recalled:
            self.recalled.append(recalled)
        return Answer(placeholder(recalled), False)

    def fill(self, items: list[Raw]) -> list[Raw]:
        if not self.recalled:
            return items
        return slice_array(filled(write(items).decode(), self.recalled, self._history).encode())

    def _find(self, wanted: str, offset: int, length: int | None) -> Recalled:
        history = self._history
        if not (part_index := find_result(history, wanted)) or not (result := result_at(history, part_index)):
            raise RefusalError(
                f"no result in this conversation has the id {excerpt(wanted, 40)!r}; "
                "copy the id from a [pruned: …] note, or make the original call again"
            )
        size = len(result.text)
        if offset >= size:
            raise RefusalError(f"the offset is past the end; the result has {size} characters")
        end = min(size, offset + length) if length else size
        # A model that repeats its call must not make us build a request many times as large as the client's.
        if self._characters + end - offset > 2 * sum(map(len, history.items.spliced())):
            raise RefusalError("you have just recalled more than the whole conversation holds; use what is above")
        self._characters += end - offset
        return Recalled(history.anchor(part_index), offset, end)
