"""Logs of requests, bare or as a capture, a gateway or a batch file wraps them. Each repeats an earlier history."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any

import httpx
from xxhash import xxh3_128_digest

from proxy.admission.routes import ApiRoute, route_of
from proxy.dialects import CHAT, GEMINI
from proxy.dialects.base import Dialect
from proxy.dialects.parts import fingerprint
from proxy.dialects.usage import usage_of
from proxy.history.clocks import readings_in
from proxy.replay.steps import PATHS, SCORE_KEYS, UNNAMED_MODEL, Step, moment_of, say_of, with_small_images
from proxy.replay.trajectories import dialect_shown, is_message, messages_in, path_for
from proxy.wire.slices import Json, as_object, as_objects, as_string, decode_object, write

# LiteLLM's spend log has the body under `proxy_server_request`, and a HAR file under `postData` and `text`.
_REQUEST_KEYS = ("body", "request", "request_body", "params", "input", "proxy_server_request", "postData", "text")
_REPLY_KEYS = ("response", "response_body", "responseBody", "output", "outputs")
_REPLY_BODY_KEYS = ("body", "body_raw", "content", "text", "json")
_REPLY_FIELDS = ("choices", "candidates", "role", "output", "usage")
_STATUS_KEYS = ("status", "status_code", "statusCode", "response_status")
_TIME_KEYS = (
    *("timestamp", "startTime", "start_time", "startedDateTime", "request_created_at", "created_at", "createdAt"),
    *("created", "time", "ts", "@timestamp"),
)
_END_KEYS = ("endTime", "end_time", "response_created_at")
_OPTION_KEYS = ("model_parameters", "modelParameters", "optional_params")
_TRANSPORT_HEADERS = ("host", "content-length", "content-encoding", "transfer-encoding", "accept-encoding")
_DROPPED_HEADERS = (*_TRANSPORT_HEADERS, "x-agentbar-mode")  # The mode is what a replay varies.
_DEPTH = 3
_SHARED_LISTS = ("messages", "contents", "input", "tools")
_SHARED_VALUES = ("system", "instructions", "systemInstruction")
_ONLY_IN_REQUESTS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "stream", "previous_response_id")


@dataclass(slots=True)
class Exchange:
    place: str
    body: Json
    is_bare: bool = False
    """Nothing around it says that it is one request. It may be a whole conversation."""
    route: ApiRoute | None = None
    dialect: Dialect | None = None
    headers: dict[str, str] = field(default_factory=dict)
    response: Any = None
    status: int = 200
    at: float | None = None
    replied_at: float | None = None


def entries_in(entry: Json) -> list[Json]:
    """Those of a HAR file or of a page of an export. Empty for anything else."""
    return as_objects(as_object(entry.get("log")).get("entries") or entry.get("data") or entry.get("requests"))


def is_other_traffic(entry: Json) -> bool:
    """It asks for no reply from a model, as when it lists the models or counts tokens."""
    route = _route([entry, as_object(entry.get("request"))])
    return route is not None and route.purpose != "generate"


def exchange_in(entry: Json, place: str) -> Exchange | None:
    route = _route([entry, as_object(entry.get("request"))])
    layers = [entry, body] if route and (body := _opened(entry.get("body"))) else _down_to_request(entry, _DEPTH)
    if not layers:
        return None
    around, body = layers[:-1] or layers, layers[-1]
    replies = _down_to_reply(_first([entry], _REPLY_KEYS))
    objects = [each for each in replies if isinstance(each, dict)]
    reply = as_object(replies[-1])
    return Exchange(
        place=place,
        body=body if route and route.is_googles else _completed(body, entry, reply),
        is_bare=body is entry and reply.keys().isdisjoint(_REPLY_FIELDS),
        route=route,
        headers=_headers(_first(around, ("headers", "request_headers"))),
        response=replies[-1],
        status=_status([entry, *objects]),
        at=_moment([*around, *objects], _TIME_KEYS),
        replied_at=_moment([entry], _END_KEYS) or _moment(objects[:1], ("timestamp",)),
    )


def _down_to_request(holder: Json, depth: int) -> list[Json]:
    """The objects from `holder` down to a request's body. Empty if there is none."""
    for key in _REQUEST_KEYS if depth else ():
        if (inner := _opened(holder.get(key))) and (layers := _down_to_request(inner, depth - 1)):
            return [holder, *layers]
    listed, given = holder.get("messages", holder.get("contents")), holder.get("input")
    if isinstance(listed, list):
        return [holder] if listed and all(map(is_message, listed)) else []
    is_input = isinstance(given, str) or any(map(is_message, as_objects(given)))
    goes_on = "previous_response_id" in holder or "conversation" in holder
    return [holder] if (is_input or goes_on) and ("model" in holder or depth < _DEPTH) else []


def _down_to_reply(answer: Any) -> list[Any]:
    """From what a log calls the response down to the reply: an object, or the text of a stream."""
    layers = [answer]
    while holder := _opened(layers[-1]):
        layers[-1] = holder
        if not holder.keys().isdisjoint(_REPLY_FIELDS) or not (inner := _first([holder], _REPLY_BODY_KEYS)):
            break
        layers.append(inner)
    return layers


def _completed(body: Json, entry: Json, reply: Json) -> Json:
    """With what a gateway keeps beside the messages, and without the reply that it keeps there."""
    beside = {key: value for key, value in as_object(_first([entry], _OPTION_KEYS)).items() if key == "tools"}
    model = as_string(_first([body, entry, reply], ("model", "modelVersion")))
    fields = {key: value for key, value in body.items() if body is not entry or key not in _REPLY_KEYS}
    # Tracing tools call the messages of any API `input`, and the message that answers them `output`.
    if body is entry and "role" in reply and as_objects(body.get("input")):
        fields["messages"] = fields.pop("input")
    return beside | fields | ({"model": model} if model else {})


def _route(holders: list[Json]) -> ApiRoute | None:
    address = as_string(_first(holders, ("path", "url")))
    if not address or all(holder.keys().isdisjoint(("method", "body")) for holder in holders):
        return None
    try:
        path = "/" + httpx.URL(address).raw_path.decode().partition("?")[0].lstrip("/")
    except httpx.InvalidURL:
        return None
    method = as_string(_first(holders, ("method",))).upper() or "POST"
    route = route_of(method, path, False)
    if route.purpose == "relay":  # A gateway may have a prefix of its own.
        usual = next((each for each in PATHS.values() if path.endswith(each.removeprefix("/v1"))), None)
        return route_of(method, usual, False) if usual and "/threads/" not in path else route
    return route


def _headers(given: Any) -> dict[str, str]:
    pairs = [*as_object(given).items(), *((each.get("name"), each.get("value")) for each in as_objects(given))]
    named = {as_string(name).lower(): str(value) for name, value in pairs}
    if "budget" in (facts := _opened(named.get("x-agentbar-facts"))):  # A replay is held to none.
        named["x-agentbar-facts"] = json.dumps({key: value for key, value in facts.items() if key != "budget"})
    return {name: value for name, value in named.items() if name not in _DROPPED_HEADERS and name[:1].isalnum()}


def _opened(value: Any) -> Json:
    """Many logs keep a body as the text that was sent."""
    is_text = isinstance(value, str) and value.lstrip().startswith("{")
    return decode_object(value.encode()) if is_text else as_object(value)


def _first(holders: list[Json], keys: tuple[str, ...]) -> Any:
    return next((holder[key] for holder in holders for key in keys if holder.get(key)), None)


def _moment(holders: list[Json], keys: tuple[str, ...]) -> float | None:
    return next(filter(None, (moment_of(holder.get(key)) for holder in holders for key in keys)), None)


def _status(holders: list[Json]) -> int:
    given = [holder.get(key) for holder in holders for key in _STATUS_KEYS]
    codes = (each for each in given if isinstance(each, int) and 200 <= each < 600)
    return next(codes, 500 if "failure" in given else 200)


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
