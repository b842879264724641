"""An upstream's reply: its headers, its bytes, and the relaying of one that we do not read."""

from collections.abc import AsyncIterator
from typing import cast

import httpx

from proxy.transport.client import Client, Headers, RefusalError, end_to_end, is_our_header
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import UnreadableError

MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.
SNIFFED_STREAM = "agentbar.stream"  # Among a response's extensions: it holds events, whatever its headers say.


def header(response: httpx.Response, name: bytes) -> str:
    """One header's value. httpx's own lookup first decodes every header, to find their encoding."""
    return next((value.decode("latin-1") for key, value in response.headers.raw if key.lower() == name), "")


def is_stream(response: httpx.Response) -> bool:
    is_labelled = "text/event-stream" in header(response, b"content-type").lower()
    return 200 <= response.status_code < 300 and (is_labelled or SNIFFED_STREAM in response.extensions)


def reply_headers(response: httpx.Response, *dropped: bytes) -> Headers:
    headers = [each for each in end_to_end(response.headers.raw, *dropped) if not is_our_header(each[0])]
    if is_stream(response) and not header(response, b"x-accel-buffering"):
        headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
    return headers


def raw_chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    return aiter(cast(httpx.AsyncByteStream, response.stream))


def decoded(response: httpx.Response, data: bytes) -> bytes:
    try:
        return decompress(data, header(response, b"content-encoding"), MAX_REPLY_BYTES)
    except (UnreadableError, TooLargeError):
        return b""


async def whole_body(response: httpx.Response) -> bytes:
    data = bytearray()
    async for chunk in raw_chunks(response):
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise RefusalError(502, "reply_too_large", f"the upstream's reply is larger than {MAX_REPLY_BYTES} bytes")
    return bytes(data)


async def relay_untouched(client: Client, response: httpx.Response) -> None:
    await client.start(response.status_code, reply_headers(response))
    async for chunk in raw_chunks(response):
        await client.send(chunk)
    await client.finish()
