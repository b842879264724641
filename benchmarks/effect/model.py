"""The way to the model, which every arm takes: it remembers replies, and can reword the block on its way."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import httpx

from benchmarks.proxy_process import TIMEOUT_SECONDS
from injectors.block import OPEN
from proxy.wire.slices import Json

Rewording = tuple[re.Pattern[str], str]

_UNPARSED = re.compile("output that does not match the expected|Failed to parse (?:input|tool call arguments)")


def is_unparsed(response: httpx.Response) -> bool:
    """llama.cpp answers 500 where the model wrote a call that it cannot read. That is the model's doing."""
    return response.status_code == 500 and bool(_UNPARSED.search(response.text))


class Model(httpx.AsyncBaseTransport):
    """A request that was answered before gets that answer again, so arms differ only from where their requests do."""

    def __init__(self, client: httpx.AsyncClient, memo: Path, rewordings: Sequence[Rewording] = ()) -> None:
        self._client = client
        self._memo = memo
        self._rewordings = rewordings
        self._scripted: Json | None = None
        self.asked = 0
        self.remembered = 0

    @property
    def requests(self) -> int:
        return self.asked + self.remembered

    @contextmanager
    def saying(self, message: Json) -> Iterator[None]:
        """Meanwhile every request gets `message`, and the model is not asked."""
        self._scripted = message
        try:
            yield
        finally:
            self._scripted = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._scripted:
            reason = "tool_calls" if "tool_calls" in self._scripted else "stop"
            choice = {"index": 0, "message": self._scripted, "finish_reason": reason}
            return _response(200, json.dumps({"object": "chat.completion", "choices": [choice]}))
        body = json.loads(await request.aread())
        return await self.post("chat/completions", body | {"messages": reworded(body["messages"], self._rewordings)})

    async def post(self, path: str, body: Json) -> httpx.Response:
        # Keys are not sorted: the order of a tool's fields is part of the prompt.
        file = self._memo / f"{sha256(json.dumps(body).encode()).hexdigest()}.json"
        if file.exists():
            self.remembered += 1
            kept = json.loads(file.read_bytes())
            return _response(kept["status"], kept["reply"])
        self.asked += 1
        response = await self._client.post(path, json=body, timeout=TIMEOUT_SECONDS)
        if response.is_success or is_unparsed(response):
            partial = file.with_suffix(".partial")  # A run can be stopped at any moment.
            partial.write_text(json.dumps({"request": body, "status": response.status_code, "reply": response.text}))
            partial.replace(file)
        return _response(response.status_code, response.text)


def reworded(messages: list[Json], rewordings: Sequence[Rewording]) -> list[Json]:
    """Only blocks are changed. A message of which nothing is left is dropped."""
    result = []
    for message in messages:
        content = message.get("content")
        if rewordings and isinstance(content, str) and OPEN in content:
            start = content.index(OPEN)
            block = content[start:]
            for pattern, replacement in rewordings:
                block = pattern.sub(replacement, block)
            message = message | {"content": (content[:start] + block).rstrip()}
            if not message["content"]:
                continue
        result.append(message)
    return result


def _response(status: int, text: str) -> httpx.Response:
    return httpx.Response(status, headers={"content-type": "application/json"}, stream=httpx.ByteStream(text.encode()))
