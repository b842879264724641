"""Messages streams."""

from collections.abc import Collection
from dataclasses import dataclass, field

from proxy.dialects.base import Merger, Watcher
from proxy.dialects.parts import parse_arguments
from proxy.wire.slices import Json, as_object, as_objects, as_string
from proxy.wire.sse import frame

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def is_call_to(block: Json, names: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and as_string(block.get("name")) in names


def _index(event: Json) -> int:
    return index if isinstance(index := event.get("index"), int) else 0


def _is_withdrawn(event: Json) -> bool:
    """The event ends a block that was never finished. It is no part of the reply, and the next block has its index."""
    return event.get("type") == "content_block_stop" and bool(event.get("incomplete"))


@dataclass(slots=True)
class _Block:
    fields: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def add(self, delta: Json) -> None:
        if "citation" in delta:
            self.fields["citations"] = [*as_objects(self.fields.get("citations")), delta["citation"]]
            return
        for key, value in delta.items():
            if key in _GROWING_FIELDS:
                self.pieces.setdefault(key, []).append(as_string(value))
            elif key != "type" and value is not None:  # As a compaction's fields do, it comes whole.
                self.fields[key] = value

    def whole(self) -> Json:
        block = dict(self.fields)
        for key, pieces in self.pieces.items():
            text = "".join(pieces)
            if key != "partial_json":
                block[key] = as_string(block.get(key)) + text
            elif text:
                block["input"] = parse_arguments(text)
        return block


class MessagesWatcher(Watcher):
    def __init__(self) -> None:
        self._body: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, _Block] = {}

    def see(self, event: Json) -> None:
        kind, delta = event.get("type"), as_object(event.get("delta"))
        if kind == "content_block_delta":
            if block := self._blocks.get(_index(event)):
                block.add(delta)
        elif kind == "content_block_start":
            self._start_block(_index(event), as_object(event.get("content_block")))
        elif _is_withdrawn(event):
            self._blocks.pop(_index(event), None)
        elif kind == "message_start":
            self._body = dict(as_object(event.get("message")))
            self._usage = dict(as_object(self._body.get("usage")))
        elif kind == "message_delta":
            self._body |= delta
            # The counts are cumulative, and null where they have not changed.
            self._usage |= {key: count for key, count in as_object(event.get("usage")).items() if count is not None}
        elif kind == "error":
            self._body["error"] = event.get("error") or True
        self.ended = self.ended or kind in ("message_stop", "error")

    def body(self) -> Json:
        return self._body | {"content": [block.whole() for block in self._blocks.values()], "usage": self._usage}

    def _start_block(self, index: int, block: Json) -> None:
        self._blocks[index] = _Block(dict(block))
        if block.get("type") == "fallback" and (model := as_object(block.get("to")).get("model")):
            self._body["model"] = model


class MessagesMerger(Merger):
    def __init__(self, ours: Collection[str]) -> None:
        super().__init__(ours)
        self._count = 0
        self._indexes: dict[int, int] = {}

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        kind = as_string(event.get("type"))
        if kind in ("message_delta", "message_stop"):
            self.closing.append((event, sent))
            return b""
        if not kind.startswith("content_block_"):
            return b"" if kind == "message_start" and not self.intact else sent
        index = self._shown_index(event)
        if self.intact:
            return sent
        return b"" if index is None else frame(event | {"index": index}, kind)

    def close(self, merged: Json) -> bytes:
        frames = []
        for event, sent in self.closing:
            if not self.intact and event["type"] == "message_delta":
                delta = as_object(event.get("delta")) | {"stop_reason": merged.get("stop_reason")}
                sent = frame(event | {"delta": delta, "usage": merged.get("usage") or {}}, "message_delta")
            frames.append(sent)
        return b"".join(frames)

    def next_round(self) -> None:
        super().next_round()
        self._indexes = {}

    def _shown_index(self, event: Json) -> int | None:
        """The index that the client knows the event's block by; None for one that it must not see."""
        if event["type"] == "content_block_start":
            if is_call_to(as_object(event.get("content_block")), self.ours):
                self.intact = False
            else:
                self._indexes[_index(event)] = self._count
                self._count += 1
        elif _is_withdrawn(event) and _index(event) in self._indexes:
            self._count -= 1
            return self._indexes.pop(_index(event))
        return self._indexes.get(_index(event))
