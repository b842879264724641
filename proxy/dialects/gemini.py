"""Gemini's generateContent, on Google's own API and on Vertex. The model, and whether to stream, are in the URL."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw

from injectors.served import ToolSpec
from proxy.dialects.base import CallAnswer, ContentIndex, Dialect, Fields, mentions, tool_name
from proxy.dialects.gemini_parts import (
    Parts,
    called,
    edited,
    first_candidate,
    is_response,
    is_words,
    listed,
    member,
    parse_part,
    parts_of,
    spelled,
    url_safe,
    with_parts,
)
from proxy.dialects.parts import Message, without
from proxy.dialects.streams import Withheld
from proxy.dialects.streams.gemini import CallFilter, GeminiMerger, GeminiWatcher
from proxy.dialects.usage import with_summed_gemini_output
from proxy.wire.content import Content
from proxy.wire.draft import Draft
from proxy.wire.slices import (
    Json,
    UnreadableError,
    as_object,
    as_objects,
    as_string,
    decode,
    decode_object,
    opens_with,
    raw,
    slice_array,
    slice_list,
    slice_object,
    write,
)
from proxy.wire.sse import even_if_escaped

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Dialect):
    name = "gemini"
    paths = {":generateContent": "generate", ":streamGenerateContent": "generate", ":countTokens": "count"}
    history_field = "contents"
    key_header = "x-goog-api-key"
    joins_user_turns = True
    takes_markers = False
    takes_cache_key = False
    has_call_ids = False
    counts_tools = False
    notable = re.compile(rb'"finishReason"|"error"')
    beyond_words = even_if_escaped(rb'function_?[cC]all|finish_?[rR]eason|"error"')
    watcher = GeminiWatcher
    merger = GeminiMerger

    def items(self, fields: Fields) -> list[Raw]:
        return [fields["contents"]] if opens_with(fields.get("contents"), b"{") else super().items(fields)

    def parse_item(self, item: Json) -> Message:
        parts = [parse_part(part, index) for index, part in enumerate(listed(item.get("parts")))]
        return Message("model" if item.get("role") in ("model", "assistant") else "user", parts)

    def system_key(self, fields: Fields) -> str:
        """An explicit cache holds the system prompt, so its name stands for one."""
        return spelled(fields, "cachedContent" if self.hides_history(fields) else "systemInstruction")

    def system_parts(self, system: Any) -> list[Any]:
        texts = [system] if isinstance(system, str) else [member(p, "text") for p in listed(member(system, "parts"))]
        return [{"type": "text", "text": text} for text in texts if isinstance(text, str)]

    def hides_history(self, fields: Fields) -> bool:
        return opens_with(member(fields, "cachedContent"), b'"')

    def resume_token(self, fields: Fields) -> str:
        token = member(fields, "continuationToken")
        return url_safe(decode(token)) if token else ""

    def resume_token_in(self, reply: Json) -> str:
        return url_safe(member(first_candidate(reply), "continuationToken"))

    def without_resume_token(self, fields: Fields) -> Fields:
        return {name: value for name, value in fields.items() if name != spelled(fields, "continuationToken")}

    def wants_reasoning(self, fields: Fields) -> bool:
        return bool(member(member(_setting(fields, "generationConfig"), "thinkingConfig"), "thinkingBudget") != 0)

    def each_tool(self, tools: Any) -> list[Json]:
        """Each function, and each of the provider's own tools under its key as a name."""
        found = []
        for tool in as_objects(listed(tools)):
            own = without(tool, spelled(tool, "functionDeclarations"))
            found += as_objects(listed(member(tool, "functionDeclarations")))
            found += ({"name": name, "settings": value} for name, value in own.items() if value is not None)
        return found

    def tool(self, spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "parametersJsonSchema": spec.parameters}

    def with_tools(self, fields: Fields, specs: Sequence[ToolSpec]) -> Fields:
        """They join the client's first list of functions, since Vertex refuses a second one for some models."""
        tools, ours = slice_list(fields.get("tools")), [self.tool(spec) for spec in specs]
        if (at := _first_with_functions(tools)) is None:
            return {"tools": raw([{"functionDeclarations": ours}, *tools])}
        tool = slice_object(tools[at])
        key = spelled(tool, "functionDeclarations")
        tools[at] = raw(tool | {key: [*ours, *slice_list(tool[key])]})
        return {"tools": raw(tools)}

    def takes_served_tools(self, fields: Fields) -> bool:
        return self.takes_guards(fields) and not self.hides_history(fields) and _may_add_functions(fields)

    def takes_guards(self, fields: Fields) -> bool:
        has_one_candidate = member(_setting(fields, "generationConfig"), "candidateCount") in (None, 0, 1)
        return has_one_candidate and not member(_calling(fields), "streamFunctionCallArguments")

    def unremovable_calls(self, reply: Json) -> Sequence[str]:
        first = first_candidate(reply)
        others = (each for each in as_objects(reply.get("candidates")) if each is not first)
        parts = (part for each in others for part in as_objects(as_object(each.get("content")).get("parts")))
        return [name for part in parts if (name := called(part))]

    def without_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        tools, functions_left = [], 0
        for tool in map(slice_object, slice_list(fields.get("tools"))):
            key = spelled(tool, "functionDeclarations")
            left = [each for each in slice_list(tool.pop(key, None)) if tool_name(decode_object(each)) not in names]
            functions_left += len(left)
            tools.append(tool | ({key: raw(left)} if left else {}))
        is_possible = functions_left and not mentions(fields.get(spelled(fields, "toolConfig")), names)
        return {"tools": raw(list(filter(None, tools)))} if is_possible else {}

    def forbidding_calls(self, fields: Fields) -> Fields:
        return _with_calling(fields, {"mode": "NONE"})

    def forbids_calls(self, fields: Fields) -> bool:
        return as_string(_calling(fields).get("mode")).upper() == "NONE"

    def forcing_call(self, fields: Fields, tool: str) -> Fields:
        return _with_calling(fields, {"mode": "ANY", "allowedFunctionNames": [tool]})

    def demands_call(self, fields: Fields) -> bool:
        return as_string(_calling(fields).get("mode")).upper() == "ANY"

    def read_reply(self, data: bytes) -> Json:
        """Without `alt=sse`, a stream is an array of its events."""
        if not _is_array(data):
            return decode_object(data)
        watcher = GeminiWatcher()
        with suppress(UnreadableError):
            for event in as_objects(decode(data)):
                watcher.see(event)
        return watcher.body()

    def write_reply(self, merged: Json, came: bytes) -> bytes:
        return write([merged] if _is_array(came) else merged)

    def reply_id(self, body: Json) -> str:
        return as_string(body.get("responseId"))

    def reply_model(self, body: Json) -> str:
        return as_string(body.get("modelVersion"))

    def reply_items(self, body: Json, fields: Fields | None = None) -> list[Json]:
        parts = [part for part in parts_of(body) if fields is None or part != {"text": ""}]
        return [{"role": "model", "parts": parts}] if parts else []

    def merge(self, bodies: list[Json], withheld: Withheld) -> Json:
        calls, parts = CallFilter(), []
        for body, hidden in withheld.by_round(bodies):
            parts += calls.shown(parts_of(body), hidden)
            calls.next_round()
        merged = with_parts(bodies[-1], parts) if parts or first_candidate(bodies[-1]) else bodies[-1]
        return merged | ({"usageMetadata": usage} if (usage := with_summed_gemini_output(bodies)) else {})

    def with_words(self, body: Json, words: str) -> Json:
        parts = [part for part in parts_of(body) if part != {"text": ""}]
        # Clients join the texts of a reply's parts with nothing between them.
        return with_parts(body, [*parts, {"text": f"\n\n{words}" if any(map(is_words, parts)) else words}])

    def was_cut_short(self, body: Json) -> bool:
        return first_candidate(body).get("finishReason") not in (None, "STOP")

    def results(self, answers: Sequence[CallAnswer]) -> list[Json]:
        """A call of the client's that comes before one of ours has null in its place, for `add_results` to fill."""
        by_number = {answer.number: {"functionResponse": _response(answer)} for answer in answers}
        return [{"role": "user", "parts": [by_number.get(number) for number in range(max(by_number) + 1)]}]

    def add_results(self, draft: Draft, turn_end: int, items: list[Raw]) -> None:
        """All the responses to one turn must share one content, in the order of the calls."""
        places = slice_array(slice_object(items[0])["parts"])
        content = draft.content(turn_end + 1) if draft.has(turn_end + 1) else None
        theirs = [run for run in content.by_index if run and is_response(run[0])] if content else []
        if not content or not theirs:
            draft.insert_after(turn_end, raw({"role": "user", "parts": list(filter(is_response, places))}))
            return
        run, following = content.leading, iter(theirs)
        for part in places:
            if is_response(part):
                run.append(part)
            else:
                run = next(following, run)

    def open_content(self, item: Raw) -> Content:
        return Parts(item)

    def user_item(self, text: str) -> Raw:
        return raw({"role": "user", "parts": [{"text": text}]})

    def model_item(self, text: str) -> Json:
        return {"role": "model", "parts": [{"text": text}]}

    add_system_text = Dialect.add_user_text  # A content has no such role.

    def edit_text(self, draft: Draft, place: ContentIndex, edit: Callable[[Content], None]) -> None:
        content = draft.content(place.item)
        if place.content_index < len(content.by_index) and (parts := content.by_index[place.content_index]):
            parts[0] = edited(parts[0], edit)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code.upper(), "domain": "agentbar"}
        return {"error": {"code": status, "message": message, "status": kind, "details": [detail]}}


def _is_array(data: bytes) -> bool:
    return data[:64].lstrip().startswith(b"[")


def _response(answer: CallAnswer) -> Json:
    call = answer.call
    named = {"id": call.given_id} if call.given_id else {}
    return named | {"name": call.name, "response": {"error" if answer.refused else "output": answer.text}}


def _setting(fields: Fields, name: str) -> Json:
    return decode_object(fields.get(spelled(fields, name)))


def _calling(fields: Fields) -> Json:
    return as_object(member(_setting(fields, "toolConfig"), "functionCallingConfig"))


def _with_calling(fields: Fields, calling: Json) -> Fields:
    config = _setting(fields, "toolConfig")
    config[spelled(config, "functionCallingConfig")] = calling
    return {spelled(fields, "toolConfig"): raw(config)}


def _may_add_functions(fields: Fields) -> bool:
    """Older models refuse functions beside their own tools or a JSON reply, so there the client must have some."""
    if (
        member(_setting(fields, "generationConfig"), "responseMimeType") in (None, "text/plain")
        and "tools" not in fields
    ):
        return True
    return _first_with_functions(slice_list(fields.get("tools"))) is not None


def _first_with_functions(tools: list[Raw]) -> int | None:
    opened = (slice_object(tool) if opens_with(tool, b"{") else {} for tool in tools)
    return next((at for at, tool in enumerate(opened) if slice_list(member(tool, "functionDeclarations"))), None)
