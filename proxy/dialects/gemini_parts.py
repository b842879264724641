"""Reads and edits Gemini's parts. They have no `type`: a key tells what each is, in camelCase or in snake_case."""

import json
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from msgspec import Raw

from proxy.dialects.parts import Part
from proxy.wire.content import Content
from proxy.wire.slices import Json, as_object, as_objects, as_string, decode_object, opens_with, raw, slice_object

# Google's own stand-ins for the signature of a call that has none. Some SDKs encode them once more.
UNSIGNED = "skip_thought_signature_validator"
_STAND_INS = frozenset(
    spelling
    for text in (UNSIGNED, "context_engineering_is_the_way_to_go")
    for spelling in (text, urlsafe_b64encode(text.encode()).decode().rstrip("="))
)
_RESULT_KEYS = ("error", "output")
# For a response that has no text. `output` or `error` would change what counts as the result.
_OUR_KEY = "agentbar_note"


def spelled(holder: Mapping[str, Any], name: str) -> str:
    """The spelling of a camelCase name that `holder` uses."""
    return _snake_case(name) if name not in holder and _snake_case(name) in holder else name


def member(holder: Any, name: str) -> Any:
    return holder.get(spelled(holder, name)) if isinstance(holder, dict) else None


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def listed(value: Any) -> list[Any]:
    """The API takes a lone object for a list of one."""
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else []


def first_candidate(body: Json) -> Json:
    return next((each for each in as_objects(body.get("candidates")) if not each.get("index")), {})


def parts_of(body: Json) -> list[Json]:
    return as_objects(as_object(first_candidate(body).get("content")).get("parts"))


def with_parts(body: Json, parts: list[Json]) -> Json:
    """A reply with other parts. SDKs take a content without any for a broken one."""
    return body | {
        "candidates": [first_candidate(body) | {"content": {"role": "model", "parts": parts or [{"text": ""}]}}]
    }


def called(part: Json) -> str:
    return as_string(as_object(member(part, "functionCall")).get("name"))


def is_words(part: Json) -> bool:
    return bool(as_string(part.get("text"))) and not part.get("thought")


def parse_part(part: Any, index: int) -> Part:
    fields = as_object(part)
    if name := called(fields):
        call = member(fields, "functionCall")
        parsed = Part("call", index, id=_pairing(name), name=name, value=call.get("args") or {})
        parsed.given_id, parsed.signature = as_string(call.get("id")), _signature(fields)
        return parsed
    if isinstance(response := member(fields, "functionResponse"), dict):
        return _result(response, index)
    if isinstance(text := fields.get("text"), str):
        return Part("reasoning", index, text) if fields.get("thought") else Part("text", index, text, takes_text=True)
    signature = spelled(fields, "thoughtSignature")
    rest = {key: value for key, value in fields.items() if key != signature and value is not None}
    return Part("other", index, value=rest) if rest else Part("reasoning", index)


def text_key(response: Mapping[str, Any]) -> str:
    """The member of a function's response that is its text; empty where it has none. `result` is the SDKs' wrapping."""
    keys = ("result",) if response.keys() == {"result"} else _RESULT_KEYS
    texts = [key for key in keys if isinstance(response.get(key), str)]
    return next((key for key in texts if response[key]), texts[-1] if texts else "")


def url_safe(token: Any) -> str:
    """One spelling of base64. Google's SDK decodes a token or a signature, and sends it back in the URL-safe one."""
    return as_string(token).replace("+", "-").replace("/", "_").rstrip("=")


def _signature(part: Json) -> str:
    """The model's own signature. A stand-in is the same in every conversation, so it counts as none."""
    signature = url_safe(member(part, "thoughtSignature"))
    return "" if signature in _STAND_INS else signature


def _pairing(name: str) -> str:
    """What stands for an id in the chain. The brackets keep a long name from passing for a random id."""
    return f"{name}()"


def _result(given: Json, index: int) -> Part:
    response = as_object(given.get("response"))
    return Part(
        "result",
        index,
        _text_of(response),
        _pairing(as_string(given.get("name"))),
        value=given.get("parts") or None,
        is_error=True if response.get("error") else None,
        takes_text=isinstance(given.get("response"), dict),
        given_id=as_string(given.get("id")),
    )


def _text_of(response: Json) -> str:
    """Its texts where it has nothing else, and otherwise its JSON."""
    filled = {key: value for key, value in response.items() if value is not None}
    is_wrapping = filled.keys() <= set(_RESULT_KEYS) or filled.keys() == {"result"}
    if is_wrapping and all(isinstance(value, str) for value in filled.values()):
        return "\n".join(filter(None, (filled[key] for key in sorted(filled))))
    return json.dumps(filled["output"] if filled.keys() == {"output"} else response, ensure_ascii=False)


class Parts(Content):
    def __init__(self, holder: Raw) -> None:
        fields = slice_object(holder)
        is_lone = opens_with(fields.get("parts"), b"{")
        super().__init__(raw(fields | {"parts": [fields["parts"]]}) if is_lone else holder, "parts")

    def text_part(self, text: str) -> Raw:
        return raw({"text": text})


class _Response(Content):
    """A function's response, as the one text in it that takes ours."""

    def __init__(self, response: Raw) -> None:
        self.key = text_key(decode_object(response)) or _OUR_KEY
        self.is_replaced = False
        super().__init__(response, self.key)

    def append(self, text: str) -> None:
        super().append(text if self.key in self._fields else text.lstrip())

    def replace(self, text: str) -> None:
        self.is_replaced = True
        super().__init__(raw({}), "output" if self.key == _OUR_KEY else self.key)
        super().replace(text)


def is_response(part: Raw) -> bool:
    fields = slice_object(part) if opens_with(part, b"{") else {}
    return opens_with(fields.get(spelled(fields, "functionResponse")), b"{")


def edited(part: Raw, edit: Callable[[Content], None]) -> Raw:
    """A text part, or a part that holds a function's response, with its text edited."""
    if not is_response(part):
        edit(text := Content(part, "text"))
        return text.close()
    fields = slice_object(part)
    key = spelled(fields, "functionResponse")
    given = slice_object(fields[key])
    edit(response := _Response(given["response"]))
    if response.is_replaced:
        given.pop("parts", None)
    return raw(fields | {key: given | {"response": response.close()}})
