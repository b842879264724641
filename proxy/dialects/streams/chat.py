"""Chat Completions' streams."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from proxy.dialects.parts import as_parts, parse_arguments, without
from proxy.dialects.streams import BegunCall, Merger, Watcher, Withheld
from proxy.dialects.usage import USAGE_FIELDS
from proxy.wire.slices import Json, as_object, as_objects, as_string, write
from proxy.wire.sse import frame

_ESCAPE = re.compile(r"\\.", re.S)
REASONING_FIELDS = ("reasoning_content", "reasoning")
_TEXT_FIELDS = ("content", "refusal", *REASONING_FIELDS)
_KEPT_FIELDS = frozenset(("id", "created", "model", "error", *USAGE_FIELDS))
_GROWING_FIELD = {"text": "text", "thinking": "thinking", "reasoning.text": "text", "reasoning.summary": "summary"}
"""By the type of an entry. Entries of other types come whole."""


def first_choice(body: Json) -> Json:
    choices = body.get("choices")
    for choice in choices if isinstance(choices, list) else ():
        if isinstance(choice, dict) and not choice.get("index"):
            return choice
    return {}


def separator(before: str, after: str) -> str:
    """What keeps the texts of two rounds from running together."""
    return "\n\n" if before[-1:].strip() and after[:1].strip() else ""


@dataclass(slots=True, eq=False)
class _Call:
    number: int
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    rest: Json = field(default_factory=dict)
    _scanned: int = 0
    _depth: int = 0
    _in_string: bool = False

    def is_followed_by(self, call_id: str, name: str, arguments: str) -> bool:
        """A delta with these begins another call. Providers leave out the index, always send 0, or repeat one id."""
        has_other_id = bool(call_id and self.id and call_id != self.id)
        starts_over = bool(self.name) and "".join(self.arguments[-1:]).endswith("}") and arguments.startswith("{")
        return bool(name) and (has_other_id or starts_over)

    def add(self, call_id: str, name: str, arguments: str, rest: Json) -> None:
        self.id = self.id or call_id
        self.name += "" if name == self.name else name
        if arguments:
            self.arguments.append(arguments)
        if rest:
            self.rest |= {key: value for key, value in rest.items() if value}

    def has_closed_its_arguments(self) -> bool:
        """Nothing in this format says that a call is over, but a JSON object is over at its last brace."""
        if self.rest.get("type") == "custom" or not "".join(self.arguments[-2:]).rstrip().endswith("}"):
            return False
        if self.arguments[-1].rstrip().endswith("}"):  # So no escape is cut in two.
            pieces = _ESCAPE.sub("", "".join(self.arguments[self._scanned :])).split('"')
            outside = "".join(pieces[self._in_string :: 2])
            self._scanned, self._in_string = len(self.arguments), self._in_string == bool(len(pieces) % 2)
            self._depth += outside.count("{") - outside.count("}")
        return not self._depth and isinstance(parse_arguments("".join(self.arguments)), dict)

    def whole(self) -> Json:
        if self.rest.get("type") == "custom":
            return self.rest | {"id": self.id, "custom": {"name": self.name, "input": "".join(self.arguments)}}
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {"id": self.id, "type": "function"} | self.rest | {"function": function}


class ChatWatcher(Watcher):
    _calls: list[_Call]

    def __init__(self) -> None:
        super().__init__()
        self.touched: list[tuple[_Call, Json]] = []
        """The last event's tool-call deltas, each with the call that it belongs to."""
        self.last_texts: dict[str, str] = {}
        """By field, the last piece that was not empty."""
        self._message: Json = {}
        self._texts: dict[str, list[str]] = {}
        self._lists: dict[str, list[Any]] = {}
        self._latest: dict[str, _Call] = {}
        """By index. A delta without one belongs to the last call."""
        self._finish_reason: object = None
        self._is_finishing = False

    @property
    def is_whole(self) -> bool:
        return self.ended or self._finish_reason is not None  # Some servers send no [DONE].

    def see(self, event: Json) -> None:
        self.touched = []
        for key in _KEPT_FIELDS.intersection(event):
            if event[key]:
                self._body[key] = event[key]
        choice = first_choice(event)
        if usage := choice.get("usage") or as_object(event.get("x_groq")).get("usage"):
            self._body["usage"] = event.get("usage") or usage
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        self._is_finishing = bool(choice.get("finish_reason"))
        self._add_delta(as_object(choice.get("delta")))

    def _see_text(self, data: bytes) -> None:
        self.touched = []
        self.ended = self.ended or data == b"[DONE]"

    def body(self) -> Json:
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        message = self._message | texts
        for key, fragments in self._lists.items():
            message[key] = _join_fragments([*fragments, *as_parts(texts.get(key) or None)])
        if self._calls:
            message["tool_calls"] = [call.whole() for call in self._calls]
        return self._body | {"choices": [{"index": 0, "message": message, "finish_reason": self._finish_reason}]}

    def call(self, number: int) -> BegunCall:
        call, is_over = self._calls[number], self._is_finishing or self.ended
        return BegunCall(call.name, is_over or call.has_closed_its_arguments(), not (call.arguments or is_over))

    def whole_call(self, number: int) -> Json:
        return {"role": "assistant", "tool_calls": [self._calls[number].whole()]}

    def _add_delta(self, delta: Json) -> None:
        for key, value in delta.items():
            if isinstance(value, str) and key in _TEXT_FIELDS:
                self._texts.setdefault(key, []).append(value)
                if value:
                    self.last_texts[key] = value
            elif key == "tool_calls":
                self.touched = [(self._add_to_call(piece), piece) for piece in as_objects(value)]
            elif key == "function_call" and value:
                self._add_to_call({"function": value})
            elif isinstance(value, list) and value:
                # A content can come as strings and as lists by turns. The strings so far keep their place.
                text = "".join(self._texts.pop(key, ()))
                self._lists.setdefault(key, []).extend([*as_parts(text or None), *value])
            elif value:
                self._message[key] = value

    def _add_to_call(self, delta: Json) -> _Call:
        """Adds a delta to the call that it belongs to, which may be a new one, and gives that call."""
        called = as_object(delta.get("function") or delta.get("custom"))
        index, call_id, name = delta.get("index"), as_string(delta.get("id")), as_string(called.get("name"))
        arguments = called.get("arguments") or called.get("input") or ""
        text = arguments if isinstance(arguments, str) else write(arguments).decode()
        call = self._latest.get(str(index))
        if call is None or call.is_followed_by(call_id, name, text):
            self._calls.append(call := _Call(self.call_count))
            self._latest[str(index)] = self._latest[str(None)] = call
        elif name and name != call.name:
            self.has_revised = True
        call.add(call_id, name, text, without(delta, "index", "id", "function", "custom"))
        return call


class ChatMerger(Merger):
    holds_errors = True

    def __init__(self, withheld: Withheld) -> None:
        super().__init__(withheld)
        self._id: object = None
        self._shown: dict[_Call, int] = {}
        self._waiting: list[_Call] = []
        """A call whose name may yet grow into one of ours, and those after it, so that their order holds."""
        self._envelope: Json = {}
        self._last_texts: dict[str, str] = {}
        self._starting: set[str] = set()
        self._held_words = b""

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        assert isinstance(watcher, ChatWatcher)
        choice = first_choice(event)
        self._id = self._id or event.get("id")
        if self.intact:
            self._last_texts |= watcher.last_texts
        is_closing = watcher.ended or self._closes(event, choice)
        delta, calls = as_object(choice.get("delta")), self._visible_calls(watcher.touched, is_closing)
        if choice and (self._waiting or not self._envelope):
            self._envelope = without(event, "usage")
        if self.intact and not is_closing:
            return sent
        delta = self._visible(delta, calls)
        if is_closing:
            self.closing.append((event, sent))
            # What rides on the held event goes ahead of it, since another round may follow.
            event = without(event, "usage") if choice else self._envelope
            choice = without(choice or {"index": 0}, "usage") | {"finish_reason": None}
        elif not choice:
            return sent
        passed = frame(event | {"id": self._id, "choices": [choice | {"delta": delta}]}) if delta else b""
        if self.intact:  # Unless another round follows, the held event goes as it came.
            self._held_words += passed
            return b""
        return passed

    def _retold(self, event: Json, sent: bytes, merged: Json) -> bytes:
        if not event or event.keys() == {"error"}:
            return sent
        whole = {"finish_reason": first_choice(merged).get("finish_reason"), "usage": merged.get("usage")}
        choices: list[Json] = [
            choice | {key: value for key, value in whole.items() if choice.get(key)} | {"delta": {}}
            for choice in as_objects(event.get("choices"))
        ]
        usage = {"usage": whole["usage"]} if event.get("usage") else {}
        return frame(event | {"id": self._id, "choices": choices} | usage)

    def say(self, words: str, merged: Json) -> bytes:
        delta = {"content": separator(self._last_texts.get("content", ""), words) + words}
        return frame(
            self._envelope | {"id": self._id, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        )

    def next_round(self) -> bytes:
        self._starting = {"role", *self._last_texts}
        words, self._held_words = self._held_words, b""
        return super().next_round() + words

    def _closes(self, event: Json, choice: Json) -> bool:
        is_last = choice.get("finish_reason") or event.get("error") or (event.get("usage") and not choice)
        return bool(is_last or self.closing)

    def _visible(self, delta: Json, calls: list[Json]) -> Json:
        visible = {key: value for key, value in without(delta, "tool_calls").items() if value or self.intact}
        if "role" in self._starting:
            visible.pop("role", None)
        for key in _TEXT_FIELDS:
            if text := as_string(visible.get(key)):
                if key in self._starting:
                    self._starting.remove(key)
                    visible[key] = separator(self._last_texts[key], text) + text
                self._last_texts[key] = text
        if calls:
            visible["tool_calls"] = calls
        return visible if any(visible.values()) else {}

    def _visible_calls(self, touched: list[tuple[_Call, Json]], is_closing: bool) -> list[Json]:
        calls = []
        for call, piece in touched:
            if call in self._shown:
                calls.append(piece | {"index": self._shown[call]})
            elif self.intact and not self.withheld.hides(call.name, call.number) and not self._may_become_ours(call):
                calls.append(self._show(call, piece))
            else:
                self.intact = False
                if call not in self._waiting:
                    self._waiting.append(call)
        return calls + self._released(is_closing)

    def _released(self, is_closing: bool) -> list[Json]:
        """The waiting calls that have turned out to be the client's. When the round closes, every name is whole."""
        calls = []
        while self._waiting and (is_closing or not self._may_become_ours(self._waiting[0])):
            call = self._waiting.pop(0)
            if not self.withheld.hides(call.name, call.number):
                calls.append(self._show(call, call.whole()))
        return calls

    def _may_become_ours(self, call: _Call) -> bool:
        is_open = not call.arguments and call.number not in self.withheld.is_released
        return is_open and any(name.startswith(call.name) for name in self.withheld.served)

    def _show(self, call: _Call, piece: Json) -> Json:
        return piece | {"index": self._shown.setdefault(call, len(self._shown))}


def _join_fragments(fragments: Iterable[Any]) -> list[Any]:
    """Reasoning details or content parts as an unstreamed reply has them: a signature needs all of its text."""
    runs: list[list[Any]] = []
    for fragment in fragments:
        if runs and _continues(as_object(fragment), as_object(runs[-1][-1])):
            runs[-1].append(fragment)
        else:
            runs.append([fragment])
    return [_whole(run) if len(run) > 1 else run[0] for run in runs]


def _continues(fragment: Json, before: Json) -> bool:
    kind = as_string(fragment.get("type"))
    if kind not in _GROWING_FIELD or kind != before.get("type"):
        return False
    is_other = any(fragment.get(key) != before[key] for key in _names(fragment) & _names(before))
    return not is_other and not (before.get("signature") and fragment.get(_GROWING_FIELD[kind]))


def _names(fragment: Json) -> set[str]:
    """The fields by which it says which entry it is part of."""
    return {key for key in ("index", "id") if fragment.get(key) is not None}


def _whole(run: list[Json]) -> Json:
    key = _GROWING_FIELD[run[0]["type"]]
    entry = run[0] | {name: value for fragment in run for name, value in fragment.items() if value}
    pieces = [fragment.get(key) for fragment in run]
    if any(isinstance(piece, list) for piece in pieces):  # Mistral's thinking is itself a list of parts.
        return entry | {key: _join_fragments(part for piece in pieces if isinstance(piece, list) for part in piece)}
    return entry | {key: "".join(map(as_string, pieces))}
