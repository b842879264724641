"""Counts the stubs of pruned results, and brings such a result back from the client's own request.

What we store of a recall holds a placeholder where its text was. The text is put in each time that it is sent, until
the result gets a second stub. From then on the placeholder itself is sent, and it reads as a stub.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.structs import replace

from injectors.served import RECALL, BadCallError, ServedResult, wanted_part
from injectors.text import excerpt
from proxy.dialects.parts import Part
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Addition, Recalled
from proxy.planning.rewrite import Located, without_thinking
from proxy.wire.slices import slice_array, write

_ID_BYTES = 5


class StubTally(NamedTuple):
    """Sums over a history's stubs. A long thread has hundreds, so each request adds to the last one's sums."""

    by_result: Mapping[bytes, Addition]
    """Under the chain of the result that each stands for."""
    spared_recallably: int
    """Characters."""
    spared_for_good: int
    alters_turns: bool = False
    """There is a recall to fill in, or thinking to drop. Most threads have neither, and their stubs need no scan."""

    def then(self, more: Sequence[Located], history: History) -> "StubTally":
        """The tally with further additions. A result's second stub spares nothing more."""
        stubs = [each for each in more if each[1].kind == "stub"]
        alters_turns = self.alters_turns or any(each.recalled or each.kind == "no_thinking" for _, each in more)
        if not stubs:
            return self._replace(alters_turns=alters_turns)
        by_result, recallably, for_good = dict(self.by_result), self.spared_recallably, self.spared_for_good
        for part_index, stub in stubs:
            if stub.anchor.chain in by_result:
                continue
            by_result[stub.anchor.chain] = stub
            spared = history.part(part_index).size - len(stub.text)
            if stub.recallable:
                recallably += spared
            else:
                for_good += spared
        return StubTally(by_result, recallably, for_good, alters_turns)


NO_STUBS = StubTally({}, 0, 0)


def result_id(chain: bytes) -> str:
    """The id that a stub gives the model. It follows from the history, so no replica needs the store for it."""
    return chain[:_ID_BYTES].hex()


def find_result(history: History, wanted: str) -> PartIndex | None:
    results = history.indexes_of("result")
    return next((each for each in results if result_id(history.part(each).chain or b"") == wanted), None)


def result_at(history: History, part_index: PartIndex) -> Part | None:
    """The result as the client sent it. One that it wrote as a user's text is not found."""
    results = (part for part in history.unrefined(part_index.item).parts if part.kind == "result")
    return next((part for part in results if part.content_index == history.part(part_index).content_index), None)


def placeholder(recalled: Recalled) -> str:
    wanted = result_id(recalled.result.chain)
    return f"[pruned again: characters {recalled.start} to {recalled.end} of {wanted}; {RECALL} returns them]"


def recalled_in(items: str, recalls: Iterable[Recalled]) -> tuple[Recalled, ...]:
    """The recalls whose placeholders stand in this JSON."""
    return tuple(each for each in recalls if _in_json(placeholder(each)) in items)


def filled(items: str, recalls: Iterable[Recalled], history: History) -> str:
    """This JSON with the recalled texts in the place of their placeholders."""
    for each in recalls:
        if (part_index := history.find(each.result)) and (result := result_at(history, part_index)):
            is_whole = each.start == 0 and each.end >= len(result.text)
            heading = "" if is_whole else f"[characters {each.start} to {each.end} of {len(result.text)}]\n"
            items = items.replace(_in_json(placeholder(each)), _in_json(heading + result.text[each.start : each.end]))
    return items


def live_recalls(located: Sequence[Located], tally: StubTally) -> dict[int, list[Recalled]]:
    """By index in `located`, the recalls whose text is still sent: no stub for their result has followed them."""
    if not tally.alters_turns:
        return {}
    live, stubbed_later = {}, set()
    for index in reversed(range(len(located))):
        addition = located[index][1]
        if addition.recallable:
            stubbed_later.add(addition.anchor.chain)
        elif addition.recalled:
            live[index] = [each for each in addition.recalled if each.result.chain not in stubbed_later]
    return live


def as_sent(located: Sequence[Located], tally: StubTally, history: History, *, has_stubs: bool) -> list[Located]:
    """The kept additions as a request carries them. Without `has_stubs`, pruned results go whole."""
    sent = list(located)
    for index, recalls in live_recalls(located, tally).items():
        part_index, addition = located[index]
        sent[index] = part_index, replace(addition, text=filled(addition.text, recalls, history))
    drops = (index for index, each in enumerate(sent) if each[1].kind == "no_thinking")
    last_drop = max(drops, default=0) if tally.alters_turns else 0
    for index in range(last_drop):
        if sent[index][1].kind in ("turn", "before_turn"):
            part_index, addition = sent[index]
            sent[index] = part_index, replace(addition, text=without_thinking(addition.text, history.dialect))
    return sent if has_stubs else [each for each in sent if not each[1].recallable]


def characters_spared(located: Sequence[Located], tally: StubTally, *, has_stubs: bool) -> int:
    """The characters that stubs keep out of a request, less those recalled. `tally` is that of `located`."""
    spared = tally.spared_for_good + (tally.spared_recallably if has_stubs else 0)
    recalled = sum(each.end - each.start for recalls in live_recalls(located, tally).values() for each in recalls)
    return max(0, spared - recalled)


def _in_json(text: str) -> str:
    """The start of a member's value, which nothing inside a string can look like. A block may follow the text."""
    return ":" + write(text).decode()[:-1]


class Recaller:
    """Answers one attempt's `recall_result` calls with placeholders, which are stored. `fill` puts the text in."""

    def __init__(self, history: History) -> None:
        self.recalled: list[Recalled] = []
        self._history = history
        self._characters = 0

    def answer(self, arguments: Any) -> ServedResult:
        try:
            recalled = self._find(*wanted_part(arguments))
        except BadCallError as refusal:
            return ServedResult(f"Error: {refusal}.", True)
        if recalled not in self.recalled:
            self.recalled.append(recalled)
        return ServedResult(placeholder(recalled), False)

    def fill(self, items: list[Raw]) -> list[Raw]:
        if not self.recalled:
            return items
        return slice_array(filled(write(items).decode(), self.recalled, self._history).encode())

    def _find(self, wanted: str, offset: int, length: int | None) -> Recalled:
        history = self._history
        if not (part_index := find_result(history, wanted)) or not (result := result_at(history, part_index)):
            raise BadCallError(
                f"no result in this conversation has the id {excerpt(wanted, 40)!r}; "
                "copy the id from a [pruned: …] note, or make the original call again"
            )
        size = len(result.text)
        if offset >= size:
            raise BadCallError(f"the offset is past the end; the result has {size} characters")
        end = min(size, offset + length) if length else size
        # A model that repeats its call must not make us build a request many times as large as the client's.
        if self._characters + end - offset > 2 * sum(map(len, history.items.spliced())):
            raise BadCallError("you have just recalled more than the whole conversation holds; use what is above")
        self._characters += end - offset
        return Recalled(history.anchor(part_index), offset, end)
