"""Messages' streams."""

from dataclasses import dataclass, field

from proxy.dialects.parts import parse_arguments
from proxy.dialects.streams import BegunCall, NumberingMerger, Watcher
from proxy.wire.slices import Json, as_object, as_objects, as_string
from proxy.wire.sse import frame

_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def name_of_call(block: Json) -> str | None:
    return as_string(block.get("name")) if block.get("type") == "tool_use" else None


def _whole_block_events(index: int, block: Json) -> list[Json]:
    start = {"type": "content_block_start", "index": index, "content_block": block}
    return [start, {"type": "content_block_stop", "index": index}]


def _index(event: Json) -> int:
    return index if isinstance(index := event.get("index"), int) else 0


def _is_withdrawn(event: Json) -> bool:
    """The event ends a block that was never finished. It is no part of the reply, and the next block has its index."""
    return event.get("type") == "content_block_stop" and bool(event.get("incomplete"))


@dataclass(slots=True)
class _Block:
    fields: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)
    has_stopped: bool = False

    def add(self, delta: Json) -> None:
        if "citation" in delta:
            self.fields["citations"] = [*as_objects(self.fields.get("citations")), delta["citation"]]
            return
        for key, value in delta.items():
            if key in _GROWING_FIELDS:
                self.pieces.setdefault(key, []).append(as_string(value))
            elif key != "type" and value is not None:  # Other fields, such as a compaction's, come whole.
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
    _calls: list[_Block]

    def __init__(self) -> None:
        super().__init__()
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
            self._withdraw(_index(event))
        elif kind == "content_block_stop":
            self._blocks.get(_index(event), _Block({})).has_stopped = True
        elif kind == "message_start":
            self._start_message(as_object(event.get("message")))
        elif kind == "message_delta":
            self._body |= delta
            # The counts are cumulative, and null where they have not changed.
            self._usage |= {key: count for key, count in as_object(event.get("usage")).items() if count is not None}
        elif kind == "error":
            self._body["error"] = event.get("error") or True
        self.ended = self.ended or kind in ("message_stop", "error")

    def body(self) -> Json:
        return self._body | {"content": [block.whole() for block in self._blocks.values()], "usage": self._usage}

    def call(self, number: int) -> BegunCall:
        block = self._calls[number]
        return BegunCall(as_string(block.fields.get("name")), block.has_stopped)

    def whole_call(self, number: int) -> Json:
        return {"role": "assistant", "content": [self._calls[number].whole()]}

    def _withdraw(self, index: int) -> None:
        withdrawn = self._blocks.pop(index, None)
        self._calls = [block for block in self._calls if block is not withdrawn]
        self.has_revised = True

    def _start_message(self, message: Json) -> None:
        """A reply that goes on with a running program can have whole blocks here."""
        self._body, self._usage = dict(message), dict(as_object(message.get("usage")))
        for index, block in enumerate(as_objects(message.get("content"))):
            self._start_block(index, block)
            self._blocks[index].has_stopped = True

    def _start_block(self, index: int, block: Json) -> None:
        self._blocks[index] = _Block(dict(block))
        if name_of_call(block) is not None:
            self._calls.append(self._blocks[index])
        if block.get("type") == "fallback" and (model := as_object(block.get("to")).get("model")):
            self._body["model"] = model


class MessagesMerger(NumberingMerger):
    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        kind = as_string(event.get("type"))
        if kind in ("message_delta", "message_stop"):
            self.closing.append((event, sent))
            return b""
        if kind == "message_start":
            return self._start(event, sent)
        if not kind.startswith("content_block_"):
            return sent
        renumbered = self._renumbered(event)
        return sent if self.intact else _framed(renumbered)

    def say(self, words: str, merged: Json) -> bytes:
        start, stop = _whole_block_events(self._count, {"type": "text", "text": ""})
        delta = {"type": "content_block_delta", "index": self._count, "delta": {"type": "text_delta", "text": words}}
        return _framed([start, delta, stop])

    def _retold(self, event: Json, sent: bytes, merged: Json) -> bytes:
        if event["type"] != "message_delta":
            return sent
        delta = as_object(event.get("delta")) | {"stop_reason": merged.get("stop_reason")}
        return _framed([event | {"delta": delta, "usage": merged.get("usage") or {}}])

    def _start(self, event: Json, sent: bytes) -> bytes:
        """Blocks that come with the start go on by themselves, unless the client can have it as it is."""
        is_first_round, message = self.intact, as_object(event.get("message"))
        blocks = enumerate(as_objects(message.get("content")))
        events = [shown for each in blocks for one in _whole_block_events(*each) for shown in self._renumbered(one)]
        if self.intact:
            return sent
        return _framed([event | {"message": message | {"content": []}}, *events] if is_first_round else events)

    def _renumbered(self, event: Json) -> list[Json]:
        """The event under the index that the client knows its block by, unless it must not see that block."""
        index = _index(event)
        if event["type"] == "content_block_start":
            self._begin_item([index], name_of_call(as_object(event.get("content_block"))))
        shown = self._indexes.get(index)
        if _is_withdrawn(event):
            self._calls = [keys for keys in self._calls if index not in keys]
            self._count -= self._indexes.pop(index, None) is not None
        return [] if shown is None else [event | {"index": shown}]


def _framed(events: list[Json]) -> bytes:
    return b"".join(frame(event, event["type"]) for event in events)
