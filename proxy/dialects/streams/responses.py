"""Responses' streams."""

from collections.abc import Collection, Iterable

from proxy.dialects.parts import with_namespace
from proxy.dialects.streams import BegunCall, NumberingMerger, Watcher
from proxy.wire.slices import Json, as_object, as_objects, as_string
from proxy.wire.sse import frame

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete", "response.failed")
CALLS = ("function_call", "custom_tool_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call")


def name_of_call(item: Json) -> str | None:
    """None unless the item is a call for the client to make."""
    if (kind := as_string(item.get("type"))) not in CALLS:
        return None
    return with_namespace(bare_name(item, kind), as_string(item.get("namespace")))


def bare_name(item: Json, kind: str) -> str:
    return as_string(item.get("name")) or kind.removesuffix("_call")


def _keys(event: Json, item: Json) -> list[str]:
    """What an event knows its item by. Servers give its index, its id or both."""
    names = (event.get("output_index"), event.get("item_id"), item.get("id"), item.get("call_id"))
    return [str(name) for name in names if name is not None]


def typed(events: Iterable[tuple[str, Json]]) -> list[Json]:
    """Events of our own, for the merger to number."""
    return [{"type": f"response.{kind}", "sequence_number": 0} | event for kind, event in events]


def without_tools(response: Json, names: Collection[str]) -> Json:
    """The very same object where it lists none of them."""
    listed = as_objects(response.get("tools"))
    others = [tool for tool in listed if as_string(tool.get("name")) not in names]
    return response | {"tools": others} if len(others) < len(listed) else response


class ResponsesWatcher(Watcher):
    _calls: list[tuple[Json, BegunCall]]

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._call_numbers: dict[str, int] = {}

    def see(self, event: Json) -> None:
        kind = event.get("type")
        if "item" in event:
            item, is_done = as_object(event["item"]), kind == "response.output_item.done"
            self._items += [item] if is_done else []
            if name_of_call(item) is not None:
                self._note_call(item, _keys(event, item), is_done)
        elif kind in _OPENING or kind in _CLOSING:
            self._body |= as_object(event.get("response"))
        elif kind == "error":
            self._body["error"] = event
        self.ended = self.ended or kind in _CLOSING or kind == "error"

    def body(self) -> Json:
        # Some servers leave the items out of the last event.
        return self._body | {"output": as_objects(self._body.get("output")) or self._items}

    def call(self, number: int) -> BegunCall:
        return self._calls[number][1]

    def whole_call(self, number: int) -> Json:
        return self._calls[number][0]

    def _note_call(self, item: Json, keys: list[str], is_done: bool) -> None:
        number = next((self._call_numbers[key] for key in keys if key in self._call_numbers), len(self._calls))
        self._call_numbers |= dict.fromkeys(keys, number)
        awaits_name = item["type"] == "function_call" and not item.get("name") and not is_done
        call = BegunCall(name_of_call(item) or "", is_done, awaits_name)
        self.has_revised |= number < self.call_count and self.call(number).name != call.name
        self._calls[number : number + 1] = [(item, call)]


class ResponsesMerger(NumberingMerger):
    _sequence = -1
    _id: object = None

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        kind, item = as_string(event.get("type")), as_object(event.get("item"))
        if response := as_object(event.get("response")):
            self._id = self._id or response.get("id")
            if (shown := without_tools(response, self.withheld.served)) is not response:
                sent = frame(event | {"response": shown}, kind)
        if kind in _CLOSING:
            self.closing.append((event, sent))
            return b""
        index = self._shown_index(event, item) if item or not self.intact else None
        if self.intact or not event:
            if isinstance(number := event.get("sequence_number"), int):
                self._sequence = number
            return sent
        if index is None or kind in _OPENING:
            return b""
        return self._numbered(event | ({"output_index": index} if "output_index" in event else {}))

    def _retold(self, event: Json, sent: bytes, merged: Json) -> bytes:
        return self._numbered(event | {"response": merged | {"id": self._id}})  # SDKs refuse an id that changes.

    def say(self, words: str, merged: Json) -> bytes:
        item, place = merged["output"][-1], {"output_index": self._count}
        part, in_item = item["content"][0], place | {"item_id": item["id"], "content_index": 0}
        events: dict[str, Json] = {
            "output_item.added": place | {"item": item | {"content": [], "status": "in_progress"}},
            "content_part.added": in_item | {"part": part | {"text": ""}},
            "output_text.delta": in_item | {"delta": words, "logprobs": []},
            "output_text.done": in_item | {"text": words, "logprobs": []},
            "content_part.done": in_item | {"part": part},
            "output_item.done": place | {"item": item},
        }
        return b"".join(map(self._numbered, typed(events.items())))

    def _shown_index(self, event: Json, item: Json) -> object:
        """The index that the client knows the event's item by; None for one that it must not see."""
        keys = _keys(event, item)
        if item and not any(key in self._indexes for key in keys):
            self._begin_item(keys, name_of_call(item))
        return next((self._indexes[key] for key in keys if key in self._indexes), event.get("output_index", 0))

    def _numbered(self, event: Json) -> bytes:
        if "sequence_number" in event:
            self._sequence += 1
            event["sequence_number"] = self._sequence
        return frame(event, as_string(event.get("type")))
