"""An upstream that costs next to nothing: every reply is one tool call. Run as a process of its own."""

import asyncio
import json
import sys
import time
from collections import Counter

import uvloop
from aiohttp import web

from benchmarks.speed.shapes import SHAPES, next_call
from proxy.wire.sse import frame

CHUNKS = 200
CHUNK_SECONDS = 0.002
PACED_CHUNKS_A_SECOND = 50
PACED_SECONDS = 5
_SLOW_CHUNKS = 20
_CHAT = SHAPES["chat"]  # The only one that is streamed.
_ENVELOPE = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4.1"}


class Upstream:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._released = asyncio.Event()

    async def complete(self, request: web.Request) -> web.StreamResponse:
        # The block and the flags are near an end, and parsing the rest would take the CPU from the gateway.
        body = await request.content.read()
        edges = body[:300] + body[-12_000:]
        del body
        self._counts.update(requests=1, with_block=b"</agent_status>" in edges)
        shape = next((each for each in SHAPES.values() if request.path.endswith(each.path.rpartition("/")[2])), _CHAT)
        reply = next_call(shape, self._counts["requests"])
        if b'"stream":true' not in edges.replace(b" ", b""):
            return web.json_response(reply)
        call, usage = reply["choices"][0]["message"]["tool_calls"][0] | {"index": 0}, reply["usage"]
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        if b"paced-stream" in edges:
            await _write_paced(response)
        else:
            await self._write_words(response, slow=b"slow-stream" in edges)
        await response.write(_chunk({"tool_calls": [call]}) + _chunk({}, "tool_calls"))
        if b"include_usage" in edges:
            await response.write(frame(_ENVELOPE | {"object": "chat.completion.chunk", "choices": [], "usage": usage}))
        await response.write_eof(b"data: [DONE]\n\n")
        return response

    async def _write_words(self, response: web.StreamResponse, *, slow: bool) -> None:
        for number in range(_SLOW_CHUNKS if slow else CHUNKS):
            await response.write(_chunk({"content": f"word{number} "}))
            await asyncio.sleep(0.25 if slow else CHUNK_SECONDS)
            if slow and not number:
                await self._released.wait()

    async def take_counts(self, request: web.Request) -> web.Response:
        counts, self._counts = self._counts, Counter()
        return web.Response(text=json.dumps(counts))

    async def gate(self, request: web.Request) -> web.Response:
        """Slow streams wait after their first chunk until released, so that all are open at once."""
        self._released.set() if request.match_info["position"] == "open" else self._released.clear()
        return web.Response()


async def _write_paced(response: web.StreamResponse) -> None:
    """Each chunk says when it was sent, by a clock that all processes share."""
    started = time.monotonic()
    for number in range(1, PACED_CHUNKS_A_SECOND * PACED_SECONDS + 1):
        await response.write(_chunk({"content": f"at {time.monotonic():.5f} "}))
        await asyncio.sleep(started + number / PACED_CHUNKS_A_SECOND - time.monotonic())


def _chunk(delta: dict[str, object], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return frame(_ENVELOPE | {"object": "chat.completion.chunk", "choices": [choice]})


if __name__ == "__main__":
    upstream, app = Upstream(), web.Application()
    app.router.add_post("/{path:.+}", upstream.complete)
    app.router.add_get("/counts", upstream.take_counts)
    app.router.add_get("/gate/{position}", upstream.gate)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        access_log=None,
        print=None,
        backlog=4096,
        loop=uvloop.new_event_loop(),
    )
