"""The keys by which a JSON object says that the call failed, and why."""

import re
from typing import Any

from injectors.results.json_value import EXIT_KEYS, Fields, first_text, normalised, number
from injectors.text import as_text, languages, parsed

_MAX_DEPTH = 4

# Keys are compared in lower case and without separators.
_FLAGS = (("iserror", True), ("success", False), ("successful", False), ("ok", False))
_HTTP_KEYS = ("statuscode", "httpstatus", "httpstatuscode", "httpcode")
_LOOSE_HTTP_KEYS = ("status", "code", "errorcode")
_ERROR_KEYS = ("error", "errormessage", "errormsg", "errordetails", "exception")
_FAILURE_KEYS = ("failuremessage", "failurereason", "failreason")
REASON_KEYS = (*_ERROR_KEYS, *_FAILURE_KEYS, "errors", "stderr", "message", "msg", "detail", "reason")
_DETAIL_KEYS = (*REASON_KEYS, "output", "stdout", "content", "body", "text")
# An object with other keys is a record that the tool found, and its "failed" is about that record.
_ENVELOPE_KEYS = {
    *_HTTP_KEYS, *_LOOSE_HTTP_KEYS, *_DETAIL_KEYS, "data", "result", "response", "type", "title", "details", "instance",
    "extensions", "headers", "url", "statustext", "documentationurl", "requestid", "timestamp", "feedback",
    "object", "param",
}  # fmt: skip
_RECORD_KEYS = {
    "title", "name", "subject", "summary", "description", "state", "createdat", "updatedat", "author", "assignee",
}  # fmt: skip
_FAILED = languages.FAILED_STATUS
# All that FastAPI and Django REST Framework send, and a success may have a `detail` too.
_REFUSING_DETAIL = re.compile(
    r"(?:[\w-]+ ){0,3}not found|not authenticated|unauthori[sz]ed|forbidden|method not allowed|bad request"
    r"|too many requests|internal server error|service unavailable|permission denied|invalid (?:token|credentials)",
    re.I,
)
_NO_ERROR = ("", "0", "none", "null", "nil", "(none)", "n/a", "false", "ok", "no error", "no errors", "success")


def label_of_failure(fields: Fields, lookup: bool) -> str | None:
    """None where nothing says that it failed. Otherwise its HTTP status, or an empty label."""
    is_envelope = fields.keys() <= _ENVELOPE_KEYS
    http = _http_label(fields, is_envelope)
    for key, bad in _FLAGS:
        if isinstance(fields.get(key), bool):
            return http if fields[key] is bad else None
    status = first_text(fields, ("status", "type", "object") if is_envelope else ("status",)).lower()
    has_failed = (
        http
        or _holds_an_error(fields, status)
        or _has_a_failing_status(fields, status, is_envelope, lookup)
        or (len(fields) == 1 and _is_a_refusal(fields.get("detail")))
        or (is_envelope and _is_a_failing_envelope(fields, status))
    )
    return http if has_failed else None


def is_a_record(fields: Fields) -> bool:
    return "id" in fields and len(fields.keys() & _RECORD_KEYS) > 1


def _http_label(fields: Fields, is_envelope: bool) -> str:
    keys = (*_HTTP_KEYS, *_LOOSE_HTTP_KEYS) if is_envelope else _HTTP_KEYS
    codes = (number(fields[key]) for key in keys if key in fields)
    return next((f"HTTP {code}" for code in codes if code and 400 <= code < 600), "")


def _holds_an_error(fields: Fields, status: str) -> bool:
    if is_a_record(fields) and status not in ("error", *_FAILED):
        return False
    return any(_is_an_error(fields[key]) for key in _ERROR_KEYS if key in fields)


def _has_a_failing_status(fields: Fields, status: str, is_envelope: bool, lookup: bool) -> bool:
    if status == "error" and (is_envelope or ("id" not in fields and fields.keys() & REASON_KEYS)):
        return True
    return status in _FAILED and not lookup and _gives_a_reason(fields)


def _is_a_failing_envelope(fields: Fields, status: str) -> bool:
    errors_alone = isinstance(fields.get("errors"), list) and bool(fields["errors"]) and not fields.get("data")
    return status not in languages.SUCCESS_STATUS and (errors_alone or status in _FAILED)


def _gives_a_reason(fields: Fields) -> bool:
    """A record's `message` or `reason` may be about anything, but a failed charge has a field just for this."""
    return any(fields.get(key) for key in (_FAILURE_KEYS if "id" in fields else REASON_KEYS))


def _is_a_refusal(detail: Any) -> bool:
    if isinstance(detail, list) and detail and isinstance(detail[0], dict):
        return detail[0].keys() >= {"loc", "msg"}
    return isinstance(detail, str) and bool(_REFUSING_DETAIL.fullmatch(detail.rstrip(".")))


def _is_an_error(error: Any, depth: int = 0) -> bool:
    """A number is not one: `{"error": 0.02}` is a measurement."""
    if isinstance(error, dict) and depth < _MAX_DEPTH:
        return bool(number(error.get("code"))) or any(_is_an_error(member, depth + 1) for member in error.values())
    if isinstance(error, list) and depth < _MAX_DEPTH:
        return any(_is_an_error(member, depth + 1) for member in error)
    return error is True or (isinstance(error, str) and error.strip().lower() not in _NO_ERROR)


def detail_of(value: Any, depth: int = 0) -> str:
    if depth < _MAX_DEPTH and isinstance(value, str) and value.startswith('{"') and (inner := parsed(value)):
        return detail_of(inner, depth + 1)
    if depth < _MAX_DEPTH and isinstance(value, list) and len(value) == 1:
        return detail_of(value[0], depth + 1)
    if depth < _MAX_DEPTH and isinstance(value, dict):
        fields = normalised(value)
        for key in _DETAIL_KEYS if "loc" not in fields else ():  # A validation error is no use without its place.
            if fields.get(key) and fields[key] is not True:
                return detail_of(fields[key], depth + 1)
        if fields.keys() & EXIT_KEYS:
            return ""
    return as_text(value)
