"""The top-level keys of a result that is a JSON object, or a Python dict printed as it is."""

import ast
import re
import warnings
from typing import Any

from injectors.signs import RETURNED, Verdict
from injectors.values import as_text, parsed

_MAX_LITERAL = 4000  # `ast` is slow, and error objects are short.
_MAX_DEPTH = 4
_SEPARATORS = str.maketrans("", "", "_- ")
_MAX_KEYS = 40

# Keys are compared in lower case and without separators.
_EXIT_KEYS = ("exitcode", "returncode", "exitstatus")
_FLAGS = (("iserror", True), ("success", False), ("successful", False), ("ok", False))
_HTTP_KEYS = ("statuscode", "httpstatus", "httpstatuscode", "httpcode")
_LOOSE_HTTP_KEYS = ("status", "code", "errorcode")
_ERROR_KEYS = ("error", "errormessage", "errormsg", "exception")
_REASON_KEYS = (*_ERROR_KEYS, "errors", "stderr", "message", "msg", "detail", "reason")
_DETAIL_KEYS = (*_REASON_KEYS, "output", "stdout", "content", "body", "text")
# An object with other keys is a record that the tool found, and its "failed" is about that record.
_ENVELOPE_KEYS = {
    *_HTTP_KEYS, *_LOOSE_HTTP_KEYS, *_DETAIL_KEYS, "data", "result", "response", "type", "title", "details", "instance",
    "extensions", "headers", "url", "statustext", "documentationurl", "requestid", "timestamp", "feedback",
}  # fmt: skip
_RECORD_KEYS = {
    "title", "name", "subject", "summary", "description", "state", "createdat", "updatedat", "author", "assignee",
}  # fmt: skip
_FAILED = ("failed", "failure", "fail")
# All that FastAPI and Django REST Framework send, and a success may have a `detail` too.
_REFUSING_DETAIL = re.compile(
    r"(?:[\w-]+ ){0,3}not found|not authenticated|unauthori[sz]ed|forbidden|method not allowed|bad request"
    r"|too many requests|internal server error|service unavailable|permission denied|invalid (?:token|credentials)",
    re.I,
)
_NO_ERROR = ("", "0", "none", "null", "nil", "(none)", "n/a", "false", "ok", "no error", "no errors", "success")
_NUMBER = re.compile(r"-?[0-9]{1,10}")


def value_of(text: str) -> Any:
    value = parsed(text)
    if value is None and text.startswith(("{'", "[{'")) and len(text) < _MAX_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                return parsed(as_text(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None
    return value


def wrapped_text(value: Any) -> str | None:
    """The text of a value that only wraps it: MCP's content, `{"output": ...}`, or a JSON string."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and len(value) == 1:
        [(key, member)] = value.items()
        if key in ("output", "result") and isinstance(member, str):
            return member
        value = member if key == "content" else None
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    is_text = isinstance(value, dict) and value.get("type") == "text" and isinstance(value.get("text"), str)
    return value["text"] if is_text else None


def inner_object(value: Any) -> dict[str, Any] | None:
    """The object in `{"result": {...}}` and its like, JSON-RPC's included."""
    if isinstance(value, dict) and len(value) == (3 if "jsonrpc" in value else 1):
        for key in ("result", "output", "response"):
            if isinstance(member := value.get(key), dict):
                return member
    return None


def by_shape(value: Any, lookup: bool = False) -> Verdict:
    value = inner_object(value) or value
    if not isinstance(value, dict) or len(value) > _MAX_KEYS:
        return RETURNED
    fields = _normalised(value)
    label = _label_of_failure(fields, lookup)
    return RETURNED if label is None else Verdict("failed", label, _detail_of(value))


def _normalised(value: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().translate(_SEPARATORS): member for key, member in value.items()}


def _label_of_failure(fields: dict[str, Any], lookup: bool) -> str | None:
    nested = (_normalised(fields[key]) for key in ("metadata", "outcome") if isinstance(fields.get(key), dict))
    for holder in (fields, *nested):
        for key in _EXIT_KEYS:
            if key in holder and (code := _number(holder[key])) is not None:
                return f"exit {code}" if code else None
    envelope = fields.keys() <= _ENVELOPE_KEYS
    http_keys = (*_HTTP_KEYS, *_LOOSE_HTTP_KEYS) if envelope else _HTTP_KEYS
    codes = (_number(fields[key]) for key in http_keys if key in fields)
    http = next((f"HTTP {code}" for code in codes if code and 400 <= code < 600), "")
    for key, bad in _FLAGS:
        if isinstance(fields.get(key), bool):
            return http if fields[key] is bad else None
    status = fields.get("status") or (fields.get("type") if envelope else None)
    status = status.lower() if isinstance(status, str) else ""
    is_record = "id" in fields and len(fields.keys() & _RECORD_KEYS) > 1 and status not in ("error", *_FAILED)
    if http or (not is_record and any(_is_an_error(fields[key]) for key in _ERROR_KEYS if key in fields)):
        return http
    if status == "error" and ("id" not in fields or envelope) and (envelope or fields.keys() & _REASON_KEYS):
        return ""
    if status in _FAILED and not lookup and "id" not in fields and any(fields.get(key) for key in _REASON_KEYS):
        return ""
    if len(fields) == 1 and _is_a_refusal(fields.get("detail")):
        return ""
    errors_alone = isinstance(fields.get("errors"), list) and fields["errors"] and not fields.get("data")
    succeeded = status in ("ok", "success")
    return "" if envelope and not succeeded and (errors_alone or status in _FAILED) else None


def _is_a_refusal(detail: Any) -> bool:
    if isinstance(detail, list) and detail and isinstance(detail[0], dict):
        return detail[0].keys() >= {"loc", "msg"}
    return isinstance(detail, str) and bool(_REFUSING_DETAIL.fullmatch(detail.rstrip(".")))


def _number(value: Any) -> int | None:
    return int(value) if type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value)) else None


def _is_an_error(error: Any, depth: int = 0) -> bool:
    """A number is not one: `{"error": 0.02}` is a measurement."""
    if isinstance(error, dict) and depth < _MAX_DEPTH:
        return bool(_number(error.get("code"))) or any(_is_an_error(member, depth + 1) for member in error.values())
    if isinstance(error, list) and depth < _MAX_DEPTH:
        return any(_is_an_error(member, depth + 1) for member in error)
    return error is True or (isinstance(error, str) and error.strip().lower() not in _NO_ERROR)


def _detail_of(value: Any, depth: int = 0) -> str:
    if depth < _MAX_DEPTH and isinstance(value, list) and len(value) == 1:
        return _detail_of(value[0], depth + 1)
    if depth < _MAX_DEPTH and isinstance(value, dict):
        fields = _normalised(value)
        for key in _DETAIL_KEYS if "loc" not in fields else ():  # A validation error is no use without its place.
            if fields.get(key) and fields[key] is not True:
                return _detail_of(fields[key], depth + 1)
        if fields.keys() & _EXIT_KEYS:
            return ""
    return as_text(value)
