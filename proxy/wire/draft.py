"""A history under edit. Items keep the indexes that they had in the client's request."""

from collections.abc import Callable, Sequence

from msgspec import Raw

from proxy.wire.content import Content
from proxy.wire.items import Items


class Draft:
    def __init__(self, items: Items, open_content: Callable[[Raw], Content]) -> None:
        self._items = items
        self._open_content = open_content
        self._opened: dict[int, Content] = {}
        self._replaced: dict[int, Sequence[Raw]] = {}
        self._after: dict[int, list[Raw]] = {}

    @property
    def changed(self) -> bool:
        return bool(self._opened or self._replaced or self._after)

    def has(self, index: int) -> bool:
        return index < len(self._items)

    def content(self, index: int) -> Content:
        if index not in self._opened:
            self._opened[index] = self._open_content(self._items[index])
        return self._opened[index]

    def replace(self, index: int, items: Sequence[Raw]) -> None:
        self._replaced[index] = items

    def insert_after(self, index: int, *items: Raw) -> None:
        """An index of -1 is the place before the first item."""
        self._after.setdefault(index, []).extend(items)

    def mark_end_of(self, index: int, marker: Raw) -> None:
        """Put a cache marker on the last part of an item, or of what was inserted after it."""
        if inserted := self._after.get(index):
            (content := self._open_content(inserted[-1])).mark(marker)
            inserted[-1] = content.close()
        else:
            self.content(index).mark(marker)

    def finish(self) -> list[Raw]:
        """The edited items. They are fit only to be written, since one element may stand for a run of them."""
        items, done = list(self._after.get(-1, ())), 0
        for index in sorted({*self._opened, *self._replaced, *self._after} - {-1}):
            items += self._items.spliced(done, index)
            if index in self._replaced:
                items += self._replaced[index]
            elif index not in self._opened:
                items.append(self._items[index])
            elif not self._opened[index].is_empty:
                items.append(self._opened[index].close())
            items += self._after.get(index, ())
            done = index + 1
        return [*items, *self._items.spliced(done)]
