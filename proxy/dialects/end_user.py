"""Where each format lets a request name its end user."""

from proxy.dialects.base import Dialect, Fields
from proxy.wire.slices import UnreadableError, as_object, decode, decode_object

_OPENAI = (("user",), ("safety_identifier",))
_PATHS = {
    "chat": _OPENAI,
    "responses": _OPENAI,
    "messages": (("metadata", "user_id"),),
    "gemini": (("labels", "user"),),
}
_MAX_FIELD_BYTES = 16_384


def end_user(dialect: Dialect, fields: Fields) -> str:
    """Empty where the request names none."""
    for field, *inner in _PATHS.get(dialect.name, ()):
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
