"""A history's items as raw JSON, and edits to them. Items keep the indexes that they had in the client's request."""

from array import array
from collections.abc import Callable, Sequence

from msgspec import Raw

from proxy.wire.content import Content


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


class Draft:
    def __init__(self, items: Items, open_content: Callable[[Raw], Content]) -> None:
        self._items = items
        self._open_content = open_content
        self._opened: dict[int, Content] = {}
        self._replaced: dict[int, Sequence[Raw]] = {}
        self._after: dict[int, list[Raw]] = {}
        self._done = range(0)
        self._done_text = Raw()
        self._redo: Callable[[Draft], None] = lambda draft: None

    @property
    def changed(self) -> bool:
        return bool(self._opened or self._replaced or self._after or self._done)

    @property
    def touched(self) -> range:
        """From the first item that was edited or added to, to the last. There must be one."""
        indexes = {*self._opened, *self._replaced, *self._after, *self._done[:1], *self._done[-1:]}
        return range(min(indexes), max(indexes) + 1)

    def take_as_done(self, items: range, text: Raw, redo: Callable[["Draft"], None]) -> None:
        """Lets `text` stand for a run of items. Before any edit within it, `redo` makes the edits that it stood for."""
        self._done, self._done_text, self._redo = items, text, redo

    def has(self, index: int) -> bool:
        return index < len(self._items)

    def content(self, index: int) -> Content:
        self._reach(index)
        if index not in self._opened:
            self._opened[index] = self._open_content(self._items[index])
        return self._opened[index]

    def replace(self, index: int, items: Sequence[Raw]) -> None:
        self._reach(index)
        self._replaced[index] = items

    def insert_after(self, index: int, *items: Raw) -> None:
        """An index of -1 is the place before the first item."""
        self._reach(index)
        self._after.setdefault(index, []).extend(items)

    def mark_end_of(self, index: int, marker: Raw) -> None:
        """Put a cache marker on the last part of an item, or of what was inserted after it."""
        self._reach(index)
        if inserted := self._after.get(index):
            (content := self._open_content(inserted[-1])).mark(marker)
            inserted[-1] = content.close()
        else:
            self.content(index).mark(marker)

    def finish(self, part: range | None = None) -> list[Raw]:
        """The edited items, or a part that has every edit. One element may stand for a run, so only write them."""
        items, next_index = list(self._after.get(-1, ())), part.start if part else 0
        for index in sorted({*self._opened, *self._replaced, *self._after, *self._done[:1]} - {-1}):
            items += self._items.spliced(next_index, index)
            is_done = index in self._done
            items += [self._done_text] if is_done else self._edited(index)
            next_index = self._done.stop if is_done else index + 1
        return [*items, *self._items.spliced(next_index, part.stop if part else None)]

    def _edited(self, index: int) -> list[Raw]:
        """What an item has become, and what was put after it."""
        if index in self._replaced:
            items = list(self._replaced[index])
        elif index not in self._opened:
            items = [self._items[index]]
        else:
            items = [] if self._opened[index].is_empty else [self._opened[index].close()]
        return items + self._after.get(index, [])

    def _reach(self, index: int) -> None:
        if index in self._done:
            self._done = range(0)
            self._redo(self)
