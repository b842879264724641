"""Sends many large requests at once through one worker, and prints its peak memory. Needs Linux."""

import argparse
import asyncio
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.proxy_process import TIMEOUT_SECONDS, serving

_RESULT_BYTES = 50_000
_PIECE_BYTES = 256 << 10
_REPLY = {"id": "r1", "choices": [{"index": 0, "message": {"role": "assistant", "content": "Done"}}]}


def _history(size: int) -> bytes:
    """The end of a request's body: calls and their results."""
    messages: list[object] = []
    for number in range(size // _RESULT_BYTES):
        call = {"id": f"call_{number}", "type": "function", "function": {"name": "read", "arguments": f"[{number}]"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "some text " * (_RESULT_BYTES // 10)})
    return json.dumps(messages).encode()[1:] + b"}"


async def _ask(session: aiohttp.ClientSession, number: int, history: bytes, is_chunked: bool) -> str:
    opening = b'{"model": "m", "messages": [{"role": "user", "content": "Task %d"}, ' % number

    async def pieces() -> AsyncIterator[bytes]:
        yield opening
        for start in range(0, len(history), _PIECE_BYTES):
            yield history[start : start + _PIECE_BYTES]

    headers = {"x-conversation-id": f"c{number}", "content-type": "application/json"}
    headers |= {} if is_chunked else {"content-length": str(len(opening) + len(history))}
    async with session.post("/v1/chat/completions", data=pieces(), headers=headers) as response:
        text = await response.text()
        return "200" if response.status == 200 else f"{response.status} {text}"


def _peak_megabytes(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) // 1024 if found else 0


async def _run(options: argparse.Namespace, folder: str) -> None:
    async def answer(request: web.BaseRequest) -> web.Response:
        async for _ in request.content.iter_any():
            pass
        await asyncio.sleep(options.delay)
        return web.json_response(_REPLY)

    upstream = await asyncio.get_running_loop().create_server(web.Server(answer), "127.0.0.1", 0)
    url, history = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}", _history(options.megabytes * 10**6)
    with serving(upstream=url, store=f"sqlite:///{folder}/state.db", admin_token="unused") as (address, pid):
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(address, connector=connector, timeout=timeout) as session:
            started = time.monotonic()
            asked = (_ask(session, number, history, options.chunked) for number in range(options.requests))
            statuses = dict(Counter(await asyncio.gather(*asked)))
        print(f"statuses {statuses} in {time.monotonic() - started:.0f} s; peak RSS {_peak_megabytes(pid)} MB")
    upstream.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--megabytes", type=int, default=5)
    parser.add_argument("--delay", type=float, default=5, help="seconds that the upstream takes to answer")
    parser.add_argument("--chunked", action="store_true", help="send no Content-Length")
    with tempfile.TemporaryDirectory(prefix="agentbar-benchmark-") as folder:
        asyncio.run(_run(parser.parse_args(), folder))


if __name__ == "__main__":
    main()
