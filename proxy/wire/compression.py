"""Decompression that stops at a limit, so that a small body cannot fill the memory."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from proxy.wire.slices import UnreadableError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAX_MEMBERS = 1000  # Each costs a copy of what follows it.


class TooLargeError(Exception):
    pass


def decompress(data: bytes, encoding: str, limit: int) -> bytes:
    """`encoding` is a Content-Encoding header."""
    for name in reversed(encoding.lower().replace(",", " ").split()):
        if name == "identity":
            continue
        if name not in _DECODERS:
            raise UnreadableError(f"unknown content encoding {name}")
        try:
            data = _DECODERS[name](data, limit)
        except (zlib.error, zstd.ZstdError, brotli.error) as error:
            raise UnreadableError(f"the body is not valid {name}") from error
    return data


def can_decode(encoding: str) -> bool:
    return encoding.partition(";")[0].strip().lower() in (*_DECODERS, "identity")


def _members(data: bytes, limit: int, new_decoder: Callable[[], Any]) -> bytes:
    pieces = []
    for _ in range(_MAX_MEMBERS):
        decoder = new_decoder()
        pieces.append(decoder.decompress(data, limit + 1))
        limit -= len(pieces[-1])
        if limit < 0:
            raise TooLargeError
        if not decoder.eof:
            break
        if not (data := decoder.unused_data):
            return b"".join(pieces)
    raise UnreadableError("the compressed body does not end")


def _zlib(data: bytes, limit: int) -> bytes:
    return _members(data, limit, lambda: zlib.decompressobj(zlib.MAX_WBITS | 32))


def _brotli(data: bytes, limit: int) -> bytes:
    decoder = brotli.Decompressor()
    plain: bytes = decoder.process(data, output_buffer_limit=limit + 1)
    if len(plain) > limit:
        raise TooLargeError
    if not decoder.is_finished():
        raise UnreadableError("the compressed body does not end")
    return plain


_DECODERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _zlib,
    "x-gzip": _zlib,
    "deflate": _zlib,
    "br": _brotli,
    "zstd": lambda data, limit: _members(data, limit, zstd.ZstdDecompressor),
}
