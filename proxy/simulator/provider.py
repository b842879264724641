"""The simulated provider, as an httpx transport. It refuses no request."""

import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import httpx

from proxy.simulator import gemini, replies
from proxy.simulator.caches import PrefixCache, PromptCache, Tokens
from proxy.simulator.prompt import BodyReader, Renderer, Segment, history_blocks, history_of
from proxy.simulator.replies import Say
from proxy.wire.slices import Json, as_object, as_string, write

_COUNTING = ("/count_tokens", "/input_tokens", "/count-tokens:rawPredict", ":countTokens")


@dataclass(slots=True)
class Seen:
    """A request as it arrived."""

    path: str
    headers: Mapping[str, str]
    body: Json
    dialect: str
    blocks: list[Segment]
    """The whole prompt, with any history that the simulator holds."""
    tokens: Tokens | None = None
    refusal: str = ""
    query: str = ""

    @property
    def model(self) -> str:
        return as_string(self.body.get("model")) or gemini.model_in(self.path)

    @property
    def items(self) -> list[Json]:
        return history_of(self.dialect, self.body)


class Answer(NamedTuple):
    status: int
    content_type: str
    chunks: list[bytes]

    @property
    def headers(self) -> dict[str, str]:
        return {"content-type": self.content_type, "x-simulated": "true"}

    async def stream(self) -> AsyncIterator[bytes]:
        for chunk in self.chunks:
            yield chunk


@dataclass(eq=False)
class SimulatedProvider(httpx.AsyncBaseTransport):
    script: Callable[[Seen], Say] = lambda seen: Say("Done.")
    cache: PromptCache = field(default_factory=PrefixCache)
    clock: Callable[[], float] = time.time
    seen: list[Seen] = field(default_factory=list)
    _held: dict[str, list[Segment]] = field(default_factory=dict)
    _reader: BodyReader = field(default_factory=BodyReader)
    _renderer: Renderer = field(default_factory=Renderer)

    def answer(self, path: str, headers: Mapping[str, str], data: bytes) -> Answer:
        """`path` may have a query."""
        return self.answer_to(path, headers, self._reader.read(data, _dialect_of(path.partition("?")[0])))

    def answer_to(self, path: str, headers: Mapping[str, str], body: Json) -> Answer:
        path, _, query = path.partition("?")
        dialect = _dialect_of(path)
        held_as = as_string(body.get("previous_response_id") or body.get("conversation"))
        held = self._held.get(held_as, [])
        items = history_of(dialect, body)
        history = held + history_blocks(items, held[-1].message + 1) if held else self._renderer.blocks(items)
        blocks = gemini.blocks(body) if dialect == "gemini" else self._renderer.preamble(body) + history
        self.seen.append(seen := Seen(path, headers, body, dialect, blocks, query=query))
        if as_object(body.get("cache_control")) and seen.blocks:
            seen.blocks[-1] = seen.blocks[-1]._replace(marker=body["cache_control"])
        return self._answer(seen, history)

    def _answer(self, seen: Seen, history: list[Segment]) -> Answer:
        dialect, body = seen.dialect, seen.body
        if seen.path.endswith(_COUNTING):
            name = "totalTokens" if dialect == "gemini" else "input_tokens"
            return Answer(200, "application/json", [write({name: sum(block.tokens for block in seen.blocks)})])
        say = self._complete(self.script(seen), seen)
        if say.status != 200:
            return refuse(seen, say.status, say.text)
        seen.tokens = self.cache.use(seen.model, seen.blocks, self.clock())
        if dialect == "gemini":
            return _gemini_answer(seen, gemini.whole(say, seen.tokens))
        reply = replies.whole(dialect, say, seen.tokens)
        if dialect == "responses":
            self._hold(body, history, reply)
        if not body.get("stream"):
            return Answer(200, "application/json", [write(reply)])
        with_usage = bool(as_object(body.get("stream_options")).get("include_usage"))
        return Answer(200, "text/event-stream", replies.stream(dialect, reply, with_usage))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        answer = self.answer(f"{request.url.path}?{request.url.query.decode()}", request.headers, await request.aread())
        return httpx.Response(answer.status, headers=answer.headers, content=answer.stream())

    def _hold(self, body: Json, history: list[Segment], reply: Json) -> None:
        """Keeps a history with its reply, for a later request to name."""
        if body.get("store") is not False:
            longer = history + history_blocks(reply["output"], history[-1].message + 1 if history else 0)
            self._held |= dict.fromkeys(filter(None, [reply["id"], as_string(body.get("conversation"))]), longer)

    def _complete(self, say: Say, seen: Seen) -> Say:
        in_words = seen.body.get("tool_choice") in ("none", {"type": "none"}) or gemini.forbids_calls(seen.body)
        calls = [
            call if call.id is not None else call._replace(id=f"call_{secrets.token_hex(12)}") for call in say.calls
        ]
        return replace(
            say,
            text=say.text or ("I will stop here." if in_words else ""),
            calls=[] if in_words else calls,
            id=say.id or f"sim_{secrets.token_hex(8)}",
            model=say.model or seen.model,
        )


def _dialect_of(path: str) -> str:
    if path.endswith(gemini.VERBS):
        return "gemini"
    if "/messages" in path or "/publishers/anthropic/" in path:
        return "messages"
    return "responses" if "/responses" in path else "chat"


def _gemini_answer(seen: Seen, reply: Json) -> Answer:
    if not seen.path.endswith(":streamGenerateContent"):
        return Answer(200, "application/json", [write(reply)])
    as_events = "alt=sse" in seen.query.split("&")
    return Answer(200, "text/event-stream" if as_events else "application/json", gemini.stream(reply, as_events))


def refuse(seen: Seen, status: int, message: str) -> Answer:
    seen.refusal = message
    body: Json = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    if seen.dialect == "gemini":
        body = {"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}
    return Answer(status, "application/json", [write(body)])
