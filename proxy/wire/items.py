"""The items of a history, as raw JSON."""

from array import array

from msgspec import Raw


class Items:
    """Items that repeat an earlier request byte for byte are *known*: they are kept as offsets, and not parsed."""

    def __init__(self, sliced: list[Raw], body: bytes = b"", bounds: "array[int] | None" = None) -> None:
        """`bounds` holds each known item's start and end in turn. `sliced` are the items after those."""
        self._sliced = sliced
        self._body = memoryview(body)
        self._bounds = bounds or array("q")
        self.known = len(self._bounds) // 2
        """How many came in the very bytes of an earlier request."""

    def __len__(self) -> int:
        return self.known + len(self._sliced)

    def __getitem__(self, index: int) -> Raw:
        return self._run(index, index + 1) if index < self.known else self._sliced[index - self.known]

    def spliced(self, start: int = 0, stop: int | None = None) -> list[Raw]:
        """A range of items to be written into an array. Known ones come as one element, with their commas."""
        stop = len(self) if stop is None else stop
        known = [self._run(start, min(stop, self.known))] if start < min(stop, self.known) else []
        return known + self._sliced[max(0, start - self.known) : max(0, stop - self.known)]

    def _run(self, start: int, stop: int) -> Raw:
        return Raw(self._body[self._bounds[2 * start] : self._bounds[2 * stop - 1]])
