"""Messages streams."""

from collections.abc import Collection

from proxy.dialects.base import Merger, Watcher
from proxy.dialects.parts import parse_arguments
from proxy.wire.slices import Json, as_object, as_objects, as_string
from proxy.wire.sse import frame

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json", "content")


def is_call_to(block: Json, names: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and as_string(block.get("name")) in names


def _index(event: Json) -> int:
    return index if isinstance(index := event.get("index"), int) else 0


class MessagesWatcher(Watcher):
    def __init__(self) -> None:
        self._body: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def see(self, event: Json) -> None:
        kind, delta = event.get("type"), as_object(event.get("delta"))
        if kind == "content_block_delta":
            for key in _GROWING_FIELDS:
                if isinstance(piece := delta.get(key), str):
                    self._pieces.setdefault((_index(event), key), []).append(piece)
            if "citation" in delta and (block := self._blocks.get(_index(event))):
                block["citations"] = [*as_objects(block.get("citations")), delta["citation"]]
        elif kind == "content_block_start":
            self._blocks[_index(event)] = dict(as_object(event.get("content_block")))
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
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), pieces in self._pieces.items():
            block, text = blocks.get(index, {}), "".join(pieces)
            if key != "partial_json":
                block[key] = as_string(block.get(key)) + text
            elif text:
                block["input"] = parse_arguments(text)
        return self._body | {"content": list(blocks.values()), "usage": self._usage}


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
        if kind == "content_block_start":
            if is_call_to(as_object(event.get("content_block")), self.ours):
                self.intact = False
            else:
                self._indexes[_index(event)] = self._count
                self._count += 1
        if self.intact:
            return sent
        if kind.startswith("content_block_"):
            index = self._indexes.get(_index(event))
            return b"" if index is None else frame(event | {"index": index}, kind)
        return b"" if kind == "message_start" else sent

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
