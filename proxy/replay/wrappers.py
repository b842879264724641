"""Finds the request and its reply in a line of a capture, of a gateway's log or of a batch file."""

import json
from dataclasses import dataclass, field
from typing import Any

import httpx

from proxy.admission.routes import ApiRoute, route_of
from proxy.dialects.base import Dialect
from proxy.replay.steps import PATHS, moment_of
from proxy.replay.trajectories import is_message
from proxy.wire.slices import Json, as_object, as_objects, as_string, decode_object

_REQUEST_KEYS = (
    *("body", "request", "request_body", "requestBody", "proxy_server_request", "params", "kwargs", "payload"),
    *("input", "inputs", "postData", "text", "json"),
)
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
