"""Responses streams."""

from collections.abc import Collection

from proxy.dialects.base import Merger, Watcher
from proxy.wire.slices import Json, as_object, as_objects, as_string
from proxy.wire.sse import frame

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete", "response.failed")


def is_call_to(item: Json, names: Collection[str]) -> bool:
    return item.get("type") == "function_call" and as_string(item.get("name")) in names


def without_tools(response: Json, names: Collection[str]) -> Json:
    """The very same object where it lists none of them."""
    listed = as_objects(response.get("tools"))
    others = [tool for tool in listed if as_string(tool.get("name")) not in names]
    return response | {"tools": others} if len(others) < len(listed) else response


class ResponsesWatcher(Watcher):
    def __init__(self) -> None:
        self._body: Json = {}
        self._items: list[Json] = []

    def see(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(as_object(event.get("item")))
        elif kind in _OPENING or kind in _CLOSING:
            self._body |= as_object(event.get("response"))
        elif kind == "error":
            self._body["error"] = event
        self.ended = self.ended or kind in _CLOSING or kind == "error"

    def body(self) -> Json:
        # Some servers leave the items out of the last event.
        return self._body | {"output": as_objects(self._body.get("output")) or self._items}


class ResponsesMerger(Merger):
    def __init__(self, ours: Collection[str]) -> None:
        super().__init__(ours)
        self._count = 0
        self._sequence = -1
        self._id: object = None
        self._indexes: dict[str, int | None] = {}
        """By each item's index and by its id, since servers give one or the other. None hides it."""

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        kind, item = as_string(event.get("type")), as_object(event.get("item"))
        if response := as_object(event.get("response")):
            self._id = self._id or response.get("id")
            if (shown := without_tools(response, self.ours)) is not response:
                sent = frame(event | {"response": shown}, kind)
        if kind in _CLOSING:
            self.closing.append((event, sent))
            return b""
        index = self._shown_index(event, item)
        if self.intact or not event:
            if isinstance(number := event.get("sequence_number"), int):
                self._sequence = number
            return sent
        if index is None or kind in _OPENING:
            return b""
        return self._numbered(event | ({"output_index": index} if "output_index" in event else {}))

    def close(self, merged: Json) -> bytes:
        reply = {"response": merged | {"id": self._id}}  # SDKs refuse a stream whose id changes.
        return b"".join(sent if self.intact else self._numbered(event | reply) for event, sent in self.closing)

    def next_round(self) -> None:
        super().next_round()
        self._indexes = {}

    def _shown_index(self, event: Json, item: Json) -> object:
        """The index that the client knows the event's item by; None for one that it must not see."""
        names = (event.get("output_index"), event.get("item_id"), item.get("id"), item.get("call_id"))
        keys = [str(name) for name in names if name is not None]
        if item and not any(key in self._indexes for key in keys):
            if is_call_to(item, self.ours):
                self._indexes |= dict.fromkeys(keys)
                self.intact = False
            else:
                self._indexes |= dict.fromkeys(keys, self._count)
                self._count += 1
        return next((self._indexes[key] for key in keys if key in self._indexes), event.get("output_index", 0))

    def _numbered(self, event: Json) -> bytes:
        if "sequence_number" in event:
            self._sequence += 1
            event["sequence_number"] = self._sequence
        return frame(event, as_string(event.get("type")))
