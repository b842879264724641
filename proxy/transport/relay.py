"""An upstream's reply: its headers, its bytes, and the relaying of one that we do not read."""

from collections.abc import AsyncIterator

import aiohttp

from proxy.transport.client import Client, Headers, RefusalError, end_to_end, is_our_header
from proxy.transport.response import Response
from proxy.wire.compression import Decompressor, TooLargeError, decompress
from proxy.wire.slices import UnreadableError

MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.


def reply_headers(response: Response, *dropped: bytes) -> Headers:
    headers = [each for each in end_to_end(response.headers, *dropped) if not is_our_header(each[0])]
    if response.is_stream and not response.header(b"x-accel-buffering"):
        headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
    return headers


def decoded_chunks(response: Response) -> AsyncIterator[bytes]:
    """For a stream. We ask for one without compression, so this is rarely more than the chunks themselves."""
    encoding = response.header(b"content-encoding").lower()
    return response.chunks if encoding in ("", "identity") else _decompressed(response.chunks, encoding)


async def _decompressed(chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    try:
        decompressor = Decompressor(encoding)
        async for chunk in chunks:
            if plain := decompressor.feed(chunk, MAX_REPLY_BYTES):
                yield plain
        decompressor.finish()
    except (UnreadableError, TooLargeError) as error:
        raise aiohttp.ClientPayloadError("the compressed stream is damaged") from error


def decoded(response: Response, data: bytes) -> bytes:
    try:
        return decompress(data, response.header(b"content-encoding"), MAX_REPLY_BYTES)
    except (UnreadableError, TooLargeError):
        return b""


async def whole_body(response: Response) -> bytes:
    data = bytearray()
    async for chunk in response.chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise RefusalError(502, "reply_too_large", f"the upstream's reply is larger than {MAX_REPLY_BYTES} bytes")
    return bytes(data)


async def relay_untouched(client: Client, response: Response) -> None:
    await client.start(response.status, reply_headers(response))
    async for chunk in response.chunks:
        await client.send(chunk)
    await client.finish()
