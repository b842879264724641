"""Gemini's generateContent, on Google's own API and on Vertex. The model, and whether to stream, are in the URL."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw

from injectors.served import ToolSpec
from proxy.dialects import gemini_tools, tool_removal
from proxy.dialects.base import CallAnswer, ContentIndex, Dialect, Fields, LooselyNamed
from proxy.dialects.gemini_parts import (
    Parts,
    edited,
    first_candidate,
    is_response,
    listed,
    member,
    parse_part,
    parts_of,
    spelled,
    with_parts,
)
from proxy.dialects.gemini_stream import GeminiMerger, GeminiWatcher, Sieve, after_words
from proxy.dialects.gemini_tools import calling, setting
from proxy.dialects.parts import Message
from proxy.dialects.usage import with_summed_gemini_output
from proxy.dialects.withheld import Withheld
from proxy.wire.content import Content
from proxy.wire.draft import Draft
from proxy.wire.slices import (
    Json,
    UnreadableError,
    as_objects,
    as_string,
    decode,
    decode_object,
    opens_with,
    raw,
    slice_array,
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
        return _one_spelling(decode(token)) if token else ""

    def resume_token_in(self, reply: Json) -> str:
        return _one_spelling(member(first_candidate(reply), "continuationToken"))

    def without_resume_token(self, fields: Fields) -> Fields:
        return {name: value for name, value in fields.items() if name != spelled(fields, "continuationToken")}

    def wants_reasoning(self, fields: Fields) -> bool:
        return bool(member(member(setting(fields, "generationConfig"), "thinkingConfig"), "thinkingBudget") != 0)

    def each_tool(self, listed: Any) -> Any:
        return gemini_tools.each_tool(listed)

    def tool(self, spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "parametersJsonSchema": spec.parameters}

    def with_tools(self, fields: Fields, specs: Sequence[ToolSpec]) -> Fields:
        return gemini_tools.with_functions(fields, [self.tool(spec) for spec in specs])

    def takes_served_tools(self, fields: Fields) -> bool:
        return self.takes_guards(fields) and not self.hides_history(fields) and gemini_tools.may_add_functions(fields)

    def takes_guards(self, fields: Fields) -> bool:
        has_one_candidate = member(setting(fields, "generationConfig"), "candidateCount") in (None, 0, 1)
        return has_one_candidate and not member(calling(fields), "streamFunctionCallArguments")

    def without_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        return tool_removal.without_declared(fields, names)

    def forbidding_calls(self, fields: Fields) -> Fields:
        return gemini_tools.forbidding_calls(fields)

    def demands_call(self, fields: Fields) -> bool:
        return as_string(calling(fields).get("mode")).upper() == "ANY"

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
        sieve, parts = Sieve(), []
        for body, hidden in withheld.by_round(bodies):
            parts += sieve.sift(parts_of(body), hidden)
            sieve.next_round()
        merged = with_parts(bodies[-1], parts) if parts or first_candidate(bodies[-1]) else bodies[-1]
        return merged | ({"usageMetadata": usage} if (usage := with_summed_gemini_output(bodies)) else {})

    def with_words(self, body: Json, words: str) -> Json:
        parts = [part for part in parts_of(body) if part != {"text": ""}]
        return with_parts(body, [*parts, {"text": after_words(parts, words)}])

    def was_cut_short(self, body: Json) -> bool:
        return first_candidate(body).get("finishReason") not in (None, "STOP")

    def results(self, answers: Sequence[tuple[str, CallAnswer]]) -> list[Json]:
        """A call of the client's that comes before one of ours has null in its place, for `add_results` to fill."""
        by_number = {answer.number: {"functionResponse": _response(answer)} for _, answer in answers}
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

    def add_user_text(self, draft: Draft, place: ContentIndex, text: str) -> None:
        """The text joins the user's content, since a new content would begin a turn and end the model's reasoning."""
        content = draft.content(place.item)
        if not content.by_index:
            content.by_index.append([])
        content.by_index[min(place.content_index, len(content.by_index) - 1)].append(content.text_part(text))

    add_system_text = add_user_text  # A content has no such role.

    def edit_text(self, draft: Draft, place: ContentIndex, edit: Callable[[Content], None]) -> None:
        content = draft.content(place.item)
        if place.content_index < len(content.by_index) and (parts := content.by_index[place.content_index]):
            parts[0] = edited(parts[0], edit)

    def error(self, status: int, code: str, message: str) -> Json:
        kind = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code.upper(), "domain": "agentbar"}
        return {"error": {"code": status, "message": message, "status": kind, "details": [detail]}}


def _one_spelling(token: Any) -> str:
    """Google's SDK decodes a token, and sends it back in URL-safe base64."""
    return as_string(token).replace("+", "-").replace("/", "_").rstrip("=")


def _is_array(data: bytes) -> bool:
    return data[:64].lstrip().startswith(b"[")


def _response(answer: CallAnswer) -> Json:
    call = answer.call
    named = {"id": call.given_id} if isinstance(call, LooselyNamed) and call.given_id else {}
    return named | {"name": call.name, "response": {"error" if answer.refused else "output": answer.text}}
