"""Decompression that stops at a limit, so that a small body cannot fill the memory."""

import math
import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from proxy.wire.slices import UnreadableError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_STEP_BYTES = 4 << 10  # Each gzip member costs a copy of the input that follows it, so input goes in short steps.
_MAX_MEMBERS = 1000  # In a body that is decoded all at once. Each takes time, even an empty one.


class TooLargeError(Exception):
    pass


class _Brotli:
    """With the interface that the decoders of zlib and zstd share."""

    unused_data = b""

    def __init__(self) -> None:
        self._decoder = brotli.Decompressor()
        self.eof = False

    def decompress(self, data: bytes, max_length: int) -> bytes:
        plain: bytes = self._decoder.process(data, output_buffer_limit=max_length)
        self.eof = self._decoder.is_finished()
        return plain


def _inflater(first_byte: int) -> Any:
    """Some servers send `deflate` without zlib's wrapper. Only zlib's and gzip's first byte can end in 8 or F."""
    return zlib.decompressobj(zlib.MAX_WBITS | 32 if first_byte & 0xF in (0x8, 0xF) else -zlib.MAX_WBITS)


_DECODERS: dict[str, Callable[[int], Any]] = {
    **dict.fromkeys(("gzip", "x-gzip"), lambda first_byte: zlib.decompressobj(zlib.MAX_WBITS | 32)),
    "deflate": _inflater,
    "br": lambda first_byte: _Brotli(),
    "zstd": lambda first_byte: zstd.ZstdDecompressor(),
}


class Decompressor:
    """Decodes one body as it comes. It may have several members, as gzip and zstd allow."""

    def __init__(self, name: str, max_members: float = math.inf) -> None:
        if name not in _DECODERS:
            raise UnreadableError(f"unknown content encoding {name}")
        self._name, self._members_left = name, max_members
        self._member: Any = None

    def feed(self, data: bytes, limit: int) -> bytes:
        """What these bytes decode to. Raises TooLargeError if that is more than `limit`."""
        pieces = []
        try:
            for start in range(0, len(data), _STEP_BYTES):
                rest = data[start : start + _STEP_BYTES]
                while rest:
                    if not self._member:
                        self._begin_member(rest[0])
                    elif self._member.eof:
                        if not (rest := rest.lstrip(b"\0")):  # Padding, which gzip allows.
                            break
                        self._begin_member(rest[0])
                    pieces.append(self._member.decompress(rest, limit + 1))
                    limit -= len(pieces[-1])
                    if limit < 0:
                        raise TooLargeError
                    rest = self._member.unused_data
        except (zlib.error, zstd.ZstdError, brotli.error) as error:
            raise UnreadableError(f"the body is not valid {self._name}") from error
        return b"".join(pieces)

    def finish(self) -> None:
        if not (self._member and self._member.eof):
            raise UnreadableError("the compressed body does not end")

    def _begin_member(self, first_byte: int) -> None:
        self._members_left -= 1
        if self._members_left < 0:
            raise UnreadableError("the compressed body has too many members")
        self._member = _DECODERS[self._name](first_byte)


def decompress(data: bytes, encoding: str, limit: int) -> bytes:
    """`encoding` is a Content-Encoding header."""
    for name in reversed(encoding.lower().replace(",", " ").split()):
        if name != "identity":
            decompressor = Decompressor(name, _MAX_MEMBERS)
            data = decompressor.feed(data, limit)
            decompressor.finish()
    return data


def can_decode(encoding: str) -> bool:
    return encoding.partition(";")[0].strip().lower() in (*_DECODERS, "identity")
