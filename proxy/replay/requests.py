"""Logs of requests, where each entry repeats the history of the one before."""

import math
import time
from collections.abc import Iterator
from itertools import accumulate, takewhile
from typing import Any

from xxhash import xxh3_128_digest

from proxy.dialects import CHAT, GEMINI
from proxy.dialects.base import Dialect
from proxy.dialects.parts import fingerprint
from proxy.dialects.usage import usage_of
from proxy.history.clocks import readings_in
from proxy.replay.sizes import with_small_images
from proxy.replay.steps import SCORE_KEYS, UNNAMED_MODEL, Step, say_of
from proxy.replay.trajectories import dialect_shown, is_message, messages_in, path_for
from proxy.replay.wrappers import Exchange
from proxy.wire.slices import Json, as_object, as_objects, as_string, write

_SHARED_LISTS = ("messages", "contents", "input", "tools")
_SHARED_VALUES = ("system", "instructions", "systemInstruction")
_ONLY_IN_REQUESTS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "stream", "previous_response_id")


class RequestLog:
    """A file's exchanges. A message is kept once, however many requests hold it."""

    def __init__(self) -> None:
        self._exchanges: list[Exchange] = []
        self._kept: dict[bytes, Any] = {}
        self._gists: dict[int, tuple[str, str]] = {}
        self._usual_dialects: dict[str, Dialect] = {}

    def add(self, exchange: Exchange) -> None:
        body = exchange.body
        body |= {key: [*map(self._shared, body[key])] for key in _SHARED_LISTS if isinstance(body.get(key), list)}
        body |= {key: self._shared(body[key]) for key in _SHARED_VALUES if key in body}
        exchange.dialect = exchange.route.dialect if exchange.route else dialect_shown(body)
        if exchange.dialect:
            self._usual_dialects[as_string(body.get("model"))] = exchange.dialect
        self._exchanges.append(exchange)

    def sorted_out(self) -> tuple[list[Step], list[Exchange]]:
        """The entries that are requests, as steps, and the others, each of which is a whole conversation."""
        replies, growing = self._continuations()
        steps, whole = [], []
        for index, exchange in enumerate(self._exchanges):
            is_scored = not exchange.body.keys().isdisjoint(SCORE_KEYS)
            if not exchange.is_bare or (not is_scored and (index in growing or self._looks_sent(exchange))):
                steps.append(self._step(exchange, replies.get(index, [])))
            else:
                whole.append(exchange)
        if all(step.at for step in steps):  # Gateways often export the newest first.
            steps.sort(key=lambda step: step.at or 0)
        elif not any(step.at for step in steps):
            steps[0] = steps[0]._replace(at=_clock_in_prompt(steps[0].body, steps[-1].body))
        return steps, whole

    def _shared(self, value: Any) -> Any:
        if (key := xxh3_128_digest(write(value))) not in self._kept:
            self._kept[key] = with_small_images(value)
        return self._kept[key]

    def _continuations(self) -> tuple[dict[int, list[Json]], set[int]]:
        """By entry, the reply that a longer one shows; and the entries that continue another or are continued."""
        ending_at: dict[int, list[int]] = {}
        for index, exchange in enumerate(self._exchanges):
            ending_at.setdefault(self._prefixes(exchange)[1][-1], []).append(index)
        replies: dict[int, list[Json]] = {}
        growing: set[int] = set()
        for index, exchange in enumerate(self._exchanges):
            items, prefixes = self._prefixes(exchange)
            if length := next((at for at in range(len(items) - 1, 0, -1) if prefixes[at] in ending_at), 0):
                shorter = ending_at[prefixes[length]]
                growing.update([index, *shorter])
                # Conversations may open alike, so each longer entry answers only one.
                asker = next((each for each in shorter if each not in replies), shorter[0])
                replies.setdefault(asker, self._by_model(items[length:], self._dialect(exchange)))
        return replies, growing

    def _prefixes(self, exchange: Exchange) -> tuple[list[Json], list[int]]:
        """Its messages, and a hash of the first n. The system prompt is left out, since it may hold a clock."""
        dialect = self._dialect(exchange)
        items = [item for item in messages_in(exchange.body) if self._gist(item, dialect)[0] != "system"]
        return items, list(accumulate(items, lambda before, item: hash((before, self._gist(item, dialect))), initial=0))

    def _gist(self, item: Json, dialect: Dialect) -> tuple[str, str]:
        """Its role and a hash of what it says, which a cache marker that moves on does not change."""
        if id(item) not in self._gists:
            message = dialect.parse_item(item)
            said = fingerprint([[part.kind, part.text, part.id, part.name] for part in message.parts])
            self._gists[id(item)] = message.role, said
            self._kept[b"%d" % id(item)] = item  # So that nothing else takes its id.
        return self._gists[id(item)]

    def _by_model(self, items: list[Json], dialect: Dialect) -> list[Json]:
        return list(takewhile(lambda item: self._gist(item, dialect)[0] == "model", items))

    def _looks_sent(self, exchange: Exchange) -> bool:
        if len(self._exchanges) == 1 or self._by_model(messages_in(exchange.body)[-1:], self._dialect(exchange)):
            return False
        return any(key in exchange.body for key in _ONLY_IN_REQUESTS)

    def _dialect(self, exchange: Exchange) -> Dialect:
        """A conversation's first request may not show it, and then has that of the model's other requests."""
        usual = self._usual_dialects.get(as_string(exchange.body.get("model")))
        return exchange.dialect or (usual if usual and usual.history_field == "messages" else CHAT)

    def _step(self, exchange: Exchange, reply_items: list[Json]) -> Step:
        dialect, route, body = self._dialect(exchange), exchange.route, exchange.body
        messages = messages_in(body)
        if exchange.is_bare and (own := self._by_model(messages[::-1], dialect)):  # Logged with its reply appended.
            body, reply_items = body | {dialect.history_field: messages[: -len(own)]}, own[::-1]
        reply = _assembled(dialect, exchange.response)
        is_only_message = dialect is CHAT and is_message(reply)
        say = say_of(dialect, [reply] if is_only_message else dialect.reply_items(reply) if reply else reply_items)
        say.id, say.status = dialect.reply_id(reply), exchange.status
        if route and route.is_googles:  # Google's paths name the model, and say whether to stream.
            path = route.written + ("?alt=sse" if route.streams else "")
        else:
            path = path_for(dialect, as_string(body.get("model")))
            body = body if dialect is GEMINI else {"model": UNNAMED_MODEL} | body
        usage = usage_of(reply if reply.get("usage") or not exchange.body.get("usage") else exchange.body)
        return Step(path, exchange.headers, body, say, exchange.at, exchange.replied_at, usage if usage.input else None)


def _assembled(dialect: Dialect, response: Any) -> Json:
    if isinstance(response, list) and dialect is not GEMINI:  # The events of a stream, each already parsed.
        response = "".join(f"data: {write(event).decode()}\n\n" for event in as_objects(response))
    if not response:
        return {}
    data = response.encode() if isinstance(response, str) else write(response)
    return as_object(dialect.read_reply(data) or dialect.reply_in_stream(data + b"\n\n"))


def _clock_in_prompt(first: Json, last: Json) -> float | None:
    """When a log without times began, if its system prompt has a date and time that later change."""
    later = _moments_in_prompt(last, now := int(time.time()))
    return next((moment for moment in _moments_in_prompt(first, now) if moment not in later), None)


def _moments_in_prompt(body: Json, now: int) -> list[float]:
    leading = takewhile(lambda each: each.get("role") in ("system", "developer"), messages_in(body))
    lines = "\n".join(_strings([*map(body.get, _SHARED_VALUES), *leading])).split("\n")
    ages = (reading.time.age(now) for reading in readings_in(lines))
    return [now - age for age in ages if age is not None and math.isfinite(age)]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
