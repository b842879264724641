"""Recognises a long body by its start, so that only what follows has to be scanned.

Most clients send their last request's bytes again, with more items. So we keep a hash of a body up to one of its last
items. A body that starts the same is parsed with a stand-in where those items were.
"""

import re
import secrets
from array import array
from typing import NamedTuple

from msgspec import Raw
from xxhash import xxh3_64_intdigest, xxh3_128_intdigest

from proxy.dialects.base import Dialect, Fields
from proxy.history.outline import Outline, Outlined
from proxy.lru import Lru
from proxy.wire.draft import Items
from proxy.wire.slices import UnreadableError, check_complexity, slice_object

LONG_BYTES = 32 << 10
_UNSETTLED_ITEMS = 4  # Clients move cache markers among the last few.
_STRIDE = 4096  # A prefix is filed under the bytes before its last multiple of this.
_WINDOW = 256
_MAX_STRIDES = 64
_MAX_ITEMS = 60_000
_NOTHING = Outlined([], 0, b"")
_NO_ITEM = re.compile(rb"[\s,]*")
_ARRAY = rb'"%b"\s*:\s*\['


class _Prefix(NamedTuple):
    key: tuple[str, str, int]
    digest: int
    bounds: "array[int]"
    known: Outlined
    client: str
    """Whose phrases the outlines were made with."""


class Recognised(NamedTuple):
    """A body, and the earlier one that it starts with, if any."""

    body: bytes
    dialect: Dialect
    tenant: str
    prefix: _Prefix | None

    @property
    def new_bytes(self) -> int:
        return len(self.body) - (self.prefix.bounds[-1] if self.prefix else 0)


class Opened(NamedTuple):
    body: bytes
    dialect: Dialect
    tenant: str
    fields: Fields
    items: Items
    prefix: _Prefix | None = None

    @property
    def known(self) -> Outlined:
        return self.prefix.known if self.prefix else _NOTHING


class Prefixes:
    def __init__(self) -> None:
        self._prefixes: Lru[tuple[str, str, int], _Prefix] = Lru(_MAX_ITEMS)
        self._seed = secrets.randbits(64)
        self._stand_in = b'"%b"' % secrets.token_hex(16).encode()

    def recognise(self, body: bytes, dialect: Dialect, tenant: str) -> Recognised:
        ends = range(len(body) // _STRIDE * _STRIDE, 0, -_STRIDE)[:_MAX_STRIDES] if len(body) >= LONG_BYTES else ()
        for end in ends:
            prefix = self._prefixes.get(self._key(body, end, dialect, tenant))
            if prefix and prefix.digest == self._digest(body, prefix.bounds[-1]):
                return Recognised(body, dialect, tenant, prefix)
        return Recognised(body, dialect, tenant, None)

    def open(self, seen: Recognised, client: str) -> Opened:
        """Opens a body, skipping the items that it has in common with an earlier one. Raises UnreadableError."""
        body, dialect, tenant, prefix = seen
        if prefix and prefix.client == client and (opened := self._open_after(prefix, body, dialect, tenant)):
            return opened
        check_complexity(body)
        fields = slice_object(body)
        return Opened(body, dialect, tenant, fields, Items(dialect.items(fields)))

    def remember(self, opened: Opened, outlines: list[Outline], client: str) -> None:
        body, known, count = opened.body, opened.known, len(outlines) - _UNSETTLED_ITEMS
        if len(body) < LONG_BYTES or not len(known.outlines) < count <= _MAX_ITEMS:
            return
        bounds = opened.prefix.bounds[:] if opened.prefix else array("q")
        start = None if bounds else re.search(_ARRAY % opened.dialect.history_field.encode(), body)
        at = bounds[-1] if bounds else start.end() if start else 0
        for index in range(len(known.outlines), count):
            item, gap = opened.items[index], _NO_ITEM.match(body, at)
            if not gap or not body.startswith(item, gap.end()):
                return  # The name belonged to some other array.
            at = gap.end() + len(item)
            bounds.extend((gap.end(), at))
        if opened.prefix:
            self._prefixes.discard(opened.prefix.key)
        if end := at // _STRIDE * _STRIDE:
            key = self._key(body, end, opened.dialect, opened.tenant)
            longer = known.then(outlines[len(known.outlines) : count])
            self._prefixes.put(key, _Prefix(key, self._digest(body, at), bounds, longer, client), count + 4)

    def _open_after(self, prefix: _Prefix, body: bytes, dialect: Dialect, tenant: str) -> Opened | None:
        try:
            check_complexity(rest := body[: prefix.bounds[0]] + self._stand_in + body[prefix.bounds[-1] :])
            fields = slice_object(rest)
            sliced = dialect.items(fields)
        except UnreadableError:
            return None
        # Finding the stand-in there proves that the prefix does end inside the history.
        if sliced[:1] != [Raw(self._stand_in)] or dialect.server_history(fields):
            return None
        return Opened(body, dialect, tenant, fields, items=Items(sliced[1:], body, prefix.bounds), prefix=prefix)

    def _key(self, body: bytes, end: int, dialect: Dialect, tenant: str) -> tuple[str, str, int]:
        return tenant, dialect.name, xxh3_64_intdigest(body[end - _WINDOW : end], end)

    def _digest(self, body: bytes, end: int) -> int:
        return xxh3_128_intdigest(memoryview(body)[:end], self._seed)
