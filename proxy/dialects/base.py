"""What a wire format provides. A dialect takes values and returns values: no socket, clock or store."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Raw

from injectors.served import ToolSpec
from proxy.dialects.parts import Message, Part, as_parts
from proxy.dialects.streams import Merger, Watcher, Withheld
from proxy.wire.content import Content
from proxy.wire.draft import Draft
from proxy.wire.slices import (
    Json,
    UnreadableError,
    as_object,
    as_string,
    decode,
    decode_object,
    opens_with,
    raw,
    slice_array,
    slice_list,
    write,
)
from proxy.wire.sse import EventSplitter, data_of, frame

Fields = dict[str, Raw]
"""A request body, opened one level."""
Purpose = Literal["generate", "count", "compact", "relay"]
THREAD_NOT_FOUND = "thread_not_found"
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ContentIndex(NamedTuple):
    """Where a part is on the wire: its item, and its index in that item's content."""

    item: int
    content_index: int


class ServerHistory(NamedTuple):
    """Names a history that the server holds."""

    id: str
    grows: bool = False
    """The id stays the same, and every request adds to what it names."""


class CallAnswer(NamedTuple):
    """Our answer, with the call that it is to."""

    call: Part
    number: int
    """How many calls of the reply, ours or the client's, come before that one."""
    text: str
    refused: bool


class Dialect(ABC):
    name: ClassVar[str]
    paths: ClassVar[dict[str, Purpose]]
    """The POST routes whose bodies it reads, without `/v1`; or the verbs, after a colon, that end them."""
    history_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = ""
    key_header: ClassVar[str] = "authorization"
    no_tools: ClassVar[Raw] = raw("none")
    """The `tool_choice` that makes the model answer in words."""
    joins_user_turns: ClassVar[bool] = False
    """Results and text share one user message, and only the client's system messages may follow it."""
    takes_markers: ClassVar[bool] = True
    caches_by_markers: ClassVar[bool] = False
    """The format's own vendor caches only up to a marker. Servers that imitate it may differ."""
    takes_cache_key: ClassVar[bool] = True
    thread_field: ClassVar[str] = ""
    """The field that asks for a message thread. See `planning/message_threads.py`."""
    has_call_ids: ClassVar[bool] = True
    """Without them a reply that repeats an earlier call differs from it only in its signature."""
    counts_tools: ClassVar[bool] = True
    """A request to count tokens may hold tools wherever it is sent."""
    notable: ClassVar[re.Pattern[bytes]]
    """Found in every event that ends a reply, or that `is_usage_only`. Other events need not be read at once."""
    beyond_words: ClassVar[re.Pattern[bytes]]
    """Found in those too, and in every event that a guard must see or that an intact merger may hold or change."""
    keep_alive: ClassVar[bytes] = b""
    """Tells a client that the stream is alive, and nothing else."""
    watcher: ClassVar[type[Watcher]]
    merger: ClassVar[type[Merger]]

    def items(self, fields: Fields) -> list[Raw]:
        if not opens_with(fields.get(self.history_field), b"["):
            raise UnreadableError(f"{self.history_field} is not a list")
        return slice_array(fields[self.history_field])

    def model(self, fields: Fields) -> str:
        """Empty where only the path names it."""
        return as_string(decode(fields["model"])) if "model" in fields else ""

    def streams(self, fields: Fields) -> bool:
        """False where only the path says so."""
        return opens_with(fields.get("stream"), b"t")

    def system_key(self, fields: Fields) -> str:
        """The name of this request's field for the system prompt."""
        return self.system_field

    def system_parts(self, system: Any) -> list[Any]:
        """That field's value as parts with a `type`."""
        return as_parts(system)

    def listed_tools(self, fields: Fields) -> Raw | None:
        return fields.get("tools") or fields.get("functions")

    def each_tool(self, tools: Any) -> Any:
        """The value of `listed_tools`, as a list with one entry for each tool."""
        return tools

    def with_tools(self, fields: Fields, specs: Sequence[ToolSpec]) -> Fields:
        """The changes that add our tools. They go first: clients add to the end, and put their cache marker there."""
        theirs = slice_array(fields["tools"]) if "tools" in fields and bytes(fields["tools"]) != b"null" else []
        return {"tools": raw([*map(self.tool, specs), *theirs])}

    def without_our_tools(self, fields: Fields) -> Fields:
        """The changes that undo `with_tools`, given the client's own fields. Empty where it has no tools."""
        return {"tools": fields["tools"]} if "tools" in fields else {}

    def forbidding_calls(self, fields: Fields) -> Fields:
        """The changes that make the model answer in words."""
        return {"tool_choice": self.no_tools}

    def forbids_calls(self, fields: Fields) -> bool:
        return "tool_choice" in fields and decode(fields["tool_choice"]) in ("none", {"type": "none"})

    @abstractmethod
    def forcing_call(self, fields: Fields, tool: str) -> Fields:
        """The changes that make the model call this tool. Empty where the request allows none."""

    def asking_arguments(self, tool: str, schema: Json) -> Fields:
        """The changes that hold a reply's words to a tool's schema. Empty where there is no way."""
        return {}

    def with_call(self, body: Json, call: Part) -> Json:
        """A reply to `asking_arguments`, with the call in place of its words."""
        raise NotImplementedError

    def as_stream(self, body: Json) -> bytes:
        """The events of a later round that add up to what `with_call` gave."""
        raise NotImplementedError

    def without_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        """The changes that take these tools out of the request. Empty where it would then not be valid."""
        tools = slice_list(fields.get("tools"))
        left = [tool for tool in tools if tool_name(decode_object(tool)) not in names]
        is_possible = 0 < len(left) < len(tools) and not mentions(fields.get("tool_choice"), names)
        return {"tools": raw(left)} if is_possible else {}

    def forbidding_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        """The changes that leave these tools listed, and keep the model from them. Empty where there is no way."""
        return {}

    def _allowed_tools(self, fields: Fields, names: Collection[str]) -> Json:
        """OpenAI's list of the tools that may be called, which leaves the prompt as it was."""
        left = self.without_tools(fields, names)
        if not left or decode_object(fields.get("tool_choice")):  # The client has a list of its own, or names one tool.
            return {}
        tools = [_as_allowed(decode_object(each)) for each in slice_array(left["tools"])]
        return {"mode": "required" if self.demands_call(fields) else "auto", "tools": tools}

    def demands_call(self, fields: Fields) -> bool:
        choice = decode(fields["tool_choice"]) if "tool_choice" in fields else None
        if isinstance(choice, dict):
            allowed = as_object(choice.get("allowed_tools"))
            choice = allowed.get("mode") or choice.get("mode") or choice.get("type", "tool")
        return choice not in (None, "auto", "none")

    def read_reply(self, data: bytes) -> Json:
        """A reply that is no stream of events. Empty where it cannot be read."""
        return decode_object(data)

    def write_reply(self, merged: Json, came: bytes) -> bytes:
        """`merged`, in the form in which the last round `came`."""
        return write(merged)

    def reply_id(self, body: Json) -> str:
        return as_string(body.get("id"))

    def reply_model(self, body: Json) -> str:
        return as_string(body.get("model"))

    @abstractmethod
    def parse_item(self, item: Json) -> Message: ...

    @abstractmethod
    def reply_items(self, body: Json, fields: Fields | None = None) -> list[Json]:
        """A reply as items of history; given the request's `fields`, as items that can be sent back with them."""

    @abstractmethod
    def merge(self, bodies: list[Json], withheld: Withheld) -> Json:
        """One reply made of several rounds, without the calls that are withheld."""

    @abstractmethod
    def with_words(self, body: Json, words: str) -> Json:
        """The reply with words of ours at its end."""

    def parts_in(self, body: Json) -> Iterator[Part]:
        return (part for item in self.reply_items(body) for part in self.parse_item(item).parts)

    def calls_in(self, body: Json) -> list[Part]:
        return [part for part in self.parts_in(body) if part.kind == "call"]

    @abstractmethod
    def was_cut_short(self, body: Json) -> bool:
        """The model ran out of room or was stopped, so its last call may be incomplete."""

    def has_failed(self, body: Json) -> bool:
        """The reply came with status 200, and is an error all the same."""
        return bool(body.get("error"))

    def reply_in_stream(self, stream: bytes) -> Json:
        """The reply that a finished stream adds up to."""
        watcher = self.watcher()
        for event in EventSplitter().feed(stream):
            watcher.see_data(data_of(event))
        return watcher.body()

    def shows_tools(self, body: Json, ours: Collection[str]) -> bool:
        """The reply repeats the request's tools, ours among them."""
        return False

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json: ...

    @abstractmethod
    def results(self, answers: Sequence[CallAnswer]) -> list[Json]:
        """The items that answer these calls."""

    def wants_reasoning(self, fields: Fields) -> bool:
        return decode_object(fields.get("thinking")).get("type") not in (None, "disabled")

    def stores_reply(self, fields: Fields) -> bool:
        """A later request may name the reply by its id, instead of sending the history."""
        return False

    def server_history(self, fields: Fields) -> ServerHistory | None:
        return None

    def hides_history(self, fields: Fields) -> bool:
        """The history follows a stored prefix that we cannot see, such as Gemini's `cachedContent`."""
        return False

    def continuing(self, fields: Fields, reply_id: str) -> Fields:
        """The changes that make a request continue another of the server's replies."""
        return {}

    def ends_in_prefill(self, fields: Fields) -> bool:
        """The request says so, whatever its last item is."""
        return False

    def resume_token(self, fields: Fields) -> str:
        """The token that it redeems, which is good only with the very prompt of the request that got it."""
        return ""

    def resume_token_in(self, reply: Json) -> str:
        """The token with which a client can ask for the rest of this reply."""
        return ""

    def without_resume_token(self, fields: Fields) -> Fields:
        return fields

    def takes_served_tools(self, fields: Fields) -> bool:
        return True

    def takes_guards(self, fields: Fields) -> bool:
        """A call can be taken out of the reply, and answered in a round of our own."""
        return self.takes_served_tools(fields)

    def unremovable_calls(self, reply: Json) -> Sequence[str]:
        """The names of the calls, in a reply or one of its events, that stand where `merge` cannot take them out."""
        return ()

    def asking_usage(self, fields: Fields) -> Fields:
        """The changes without which the reply would report no usage."""
        return {}

    def is_usage_only(self, event: Json) -> bool:
        return False

    def dropping_unbound_thinking(self, fields: Fields) -> tuple[Fields, dict[str, str]] | None:
        """The changes, and the values to add to headers, that ask for mismatched thinking to be dropped."""
        return None

    def open_content(self, item: Raw) -> Content:
        return Content(item)

    def user_item(self, text: str) -> Raw:
        return raw({"role": "user", "content": text})

    def model_item(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def add_user_text(self, draft: Draft, place: ContentIndex, text: str) -> None:
        if self.joins_user_turns:  # In Gemini a new content would begin a turn, and end the model's reasoning.
            content = draft.content(place.item)
            if not content.by_index:
                content.by_index.append([])
            content.by_index[min(place.content_index, len(content.by_index) - 1)].append(content.text_part(text))
        else:
            draft.insert_after(place.item, self.user_item(text))

    def add_system_text(self, draft: Draft, place: ContentIndex, text: str) -> None:
        draft.insert_after(place.item, raw({"role": "system", "content": text}))

    def add_results(self, draft: Draft, turn_end: int, items: list[Raw]) -> None:
        """Add our answers to the client's own, after the model's turn."""
        draft.insert_after(turn_end, *items)

    def edit_text(self, draft: Draft, place: ContentIndex, edit: Callable[[Content], None]) -> None:
        edit(draft.content(place.item))

    def error(self, status: int, code: str, message: str) -> Json:
        kind = ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_event(self, status: int, code: str, message: str) -> bytes:
        return frame(self.error(status, code, message))


def tool_name(tool: Json) -> str:
    kind = as_string(tool.get("type"))
    return as_string(as_object(tool.get(kind)).get("name") or tool.get("name")) or kind


def mentions(choice: Raw | None, names: Collection[str]) -> bool:
    return choice is not None and any(bytes(raw(name)) in bytes(choice) for name in names)


def _as_allowed(tool: Json) -> Json:
    if (kind := tool.get("type")) in ("function", "custom") and kind in tool:
        return {"type": kind, kind: {"name": tool_name(tool)}}
    return {key: tool[key] for key in ("type", "name", "server_label") if key in tool}
