"""What the stubs in a history come to. A long thread has hundreds, so the sums are carried on and not made anew."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from proxy.history.history import History
from proxy.ledger.records import Addition
from proxy.planning.rewrite import Located


class StubTally(NamedTuple):
    by_result: Mapping[bytes, Addition]
    """Under the chain of the result that each stands for."""
    spared_recallably: int
    """Characters."""
    spared_for_good: int

    def then(self, more: Iterable[Located], history: History) -> "StubTally":
        """The tally with further additions. A result's second stub spares nothing more."""
        stubs = [each for each in more if each[1].kind == "stub"]
        if not stubs:
            return self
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
        return StubTally(by_result, recallably, for_good)


NO_STUBS = StubTally({}, 0, 0)
