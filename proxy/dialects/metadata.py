"""What a request wants beyond a reply, whose it is, and how a reply ended. Gateways carry these across dialects."""

from proxy.dialects.base import Dialect, Fields
from proxy.dialects.gemini_parts import first_candidate
from proxy.dialects.streams.chat import first_choice
from proxy.wire.slices import Json, UnreadableError, as_object, decode, decode_object, opens_with

_OPENAI_USER = (("user",), ("safety_identifier",))
_USER_FIELDS = {
    "chat": _OPENAI_USER,
    "responses": _OPENAI_USER,
    "messages": (("metadata", "user_id"),),
    "gemini": (("labels", "user"),),
}
_MAX_FIELD_BYTES = 16_384


def asks_for_compaction(fields: Fields) -> bool:
    """The reply will be a summary of the history, and nothing else."""
    return opens_with(fields.get("compaction"), b"{")


def only_warms_cache(fields: Fields) -> bool:
    """No model will answer, and what is cached must be the start of a later request."""
    if opens_with(fields.get("max_tokens"), b"0") or opens_with(fields.get("generate"), b"f"):
        return True
    return "prompt_cache_options" in fields and decode_object(fields["prompt_cache_options"]).get("prewarm") is True


def keeps_one_turns_reasoning(fields: Fields) -> bool:
    """Whatever the model's default, reasoning from before the last user message is dropped."""
    return "reasoning" in fields and decode_object(fields["reasoning"]).get("context") == "current_turn"


def ended_by_choice(body: Json, dialect: str) -> bool:
    """The model ended its turn, and no limit, stop sequence or error did."""
    return _ending(body, dialect) in ("end_turn", "stop", "completed", "STOP") and not body.get("error")


def ran_out_of_tokens(body: Json, dialect: str) -> bool:
    reason = as_object(body.get("incomplete_details")).get("reason") or _ending(body, dialect)
    return reason in ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS")


def _ending(body: Json, dialect: str) -> object:
    endings = {"chat": first_choice(body).get("finish_reason"), "responses": body.get("status")}
    return endings.get(dialect, body.get("stop_reason") or first_candidate(body).get("finishReason"))


def end_user(dialect: Dialect, fields: Fields) -> str:
    """The end user that the request names, or empty."""
    for field, *inner in _USER_FIELDS.get(dialect.name, ()):
        try:
            value = decode(fields[field]) if field in fields and len(fields[field]) <= _MAX_FIELD_BYTES else None
        except UnreadableError:
            continue
        for name in inner:
            value = as_object(value).get(name)
        if type(value) in (str, int) and value != "":
            return _person(str(value))
    return ""


def _person(given: str) -> str:
    """Some clients send a JSON object that names the session too, which would make each session a user."""
    parts = decode_object(given.encode(errors="replace")) if given.startswith("{") else {}
    return str(parts.get("account_uuid") or parts.get("device_id") or given)
