"""Brings a pruned result back from the client's own request.

What we store of a recall holds a placeholder where its text was. The text is put in each time that it is sent, until
the result gets a second stub. From then on the placeholder itself is sent, and it reads as a stub.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from injectors.served.recall import RECALL
from proxy.dialects.parts import Part
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Recalled
from proxy.planning.rewrite import Located
from proxy.planning.stub_tally import StubTally
from proxy.wire.slices import write

_ID_BYTES = 5


def result_id(chain: bytes) -> str:
    """It follows from the history alone, so every replica knows it without the store."""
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
    """Those whose placeholders stand in this JSON."""
    return tuple(each for each in recalls if _in_json(placeholder(each)) in items)


def filled(items: str, recalls: Iterable[Recalled], history: History) -> str:
    """This JSON with the recalled texts in the place of their placeholders."""
    for each in recalls:
        if (part_index := history.find(each.result)) and (result := result_at(history, part_index)):
            is_whole = each.start == 0 and each.end >= len(result.text)
            heading = "" if is_whole else f"[characters {each.start} to {each.end} of {len(result.text)}]\n"
            items = items.replace(_in_json(placeholder(each)), _in_json(heading + result.text[each.start : each.end]))
    return items


def live_recalls(located: Sequence[Located]) -> dict[int, list[Recalled]]:
    """By index in `located`, the recalls whose text is still sent: no stub for their result has followed them."""
    if not any(map(attrgetter("recalled"), map(itemgetter(1), located))):  # Most threads have none, and many stubs.
        return {}
    live, stubbed_later = {}, set()
    for index in reversed(range(len(located))):
        addition = located[index][1]
        if addition.recallable:
            stubbed_later.add(addition.anchor.chain)
        elif addition.recalled:
            live[index] = [each for each in addition.recalled if each.result.chain not in stubbed_later]
    return live


def as_sent(located: Sequence[Located], history: History, *, has_stubs: bool) -> list[Located]:
    """The kept additions as a request carries them. Without `has_stubs`, pruned results go whole."""
    sent = list(located)
    for index, recalls in live_recalls(located).items():
        part_index, addition = located[index]
        sent[index] = part_index, replace(addition, text=filled(addition.text, recalls, history))
    return sent if has_stubs else [each for each in sent if not each[1].recallable]


def characters_spared(located: Sequence[Located], tally: StubTally, *, has_stubs: bool) -> int:
    """By stubs of either kind, less what has been recalled. `tally` is that of `located`."""
    spared = tally.spared_for_good + (tally.spared_recallably if has_stubs else 0)
    recalled = sum(each.end - each.start for recalls in live_recalls(located).values() for each in recalls)
    return max(0, spared - recalled)


def _in_json(text: str) -> str:
    """The start of a member's value, which nothing inside a string can look like. A block may follow the text."""
    return ":" + write(text).decode()[:-1]
