"""Precision and recall."""

from collections import Counter


class Verdicts:
    """Calls, by whether their label says that they failed and whether we found so."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[bool, bool]] = Counter()

    def add(self, *, labelled: bool, found: bool) -> None:
        self._counts[labelled, found] += 1

    @property
    def precision(self) -> float:
        return self._counts[True, True] / max(1, self._counts[True, True] + self._counts[False, True])

    @property
    def recall(self) -> float:
        return self._counts[True, True] / max(1, self._counts[True, True] + self._counts[True, False])

    def __str__(self) -> str:
        counts = self._counts
        return (
            f"precision {self.precision:.1%}, recall {self.recall:.1%}, on {counts.total()} labelled calls "
            f"({counts[True, True]} found, {counts[True, False]} missed, {counts[False, True]} false)"
        )
