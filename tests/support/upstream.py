"""An upstream on a bare socket, for what no web framework lets a test do."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass

COMPLETION = {"id": "r1", "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}}]}
SSE = {"content-type": "text/event-stream"}


@dataclass
class Connection:
    target: str
    headers: dict
    body: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def start(self, status=200, headers=()):
        pairs = list(headers.items() if isinstance(headers, dict) else headers)
        if "content-length" not in dict(pairs):
            pairs.append(("transfer-encoding", "chunked"))
        lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in pairs), "connection: close", "", ""]
        self.writer.write("\r\n".join(lines).encode())

    async def chunk(self, data):
        """An empty one ends the body."""
        self.writer.write(b"%x\r\n%b\r\n" % (len(data), data))
        await self.writer.drain()

    async def answer(self, body=COMPLETION, status=200, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        await self.start(status, [*headers, ("content-type", "application/json"), ("content-length", len(data))])
        self.writer.write(data)


class RawUpstream:
    def __init__(self):
        self.handler = Connection.answer
        self.received = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        with suppress(asyncio.CancelledError, asyncio.IncompleteReadError, ConnectionError):  # The test has ended.
            await self._answer(reader, writer)
        writer.close()

    async def _answer(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        while "transfer-encoding" in headers and (size := int(await reader.readline(), 16)):
            body += (await reader.readexactly(size + 2))[:-2]
        self.received.append(connection := Connection(first.rpartition(" ")[0], headers, body, reader, writer))
        await self.handler(connection)
