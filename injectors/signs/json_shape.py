"""The top-level keys of a result that is a JSON object, or a Python dict printed as it is."""

import ast
import json
import re
import warnings
from typing import Any

from injectors.call_kinds import is_lookup, name_words
from injectors.signs import Verdict, exited, languages
from injectors.signs.api_code import by_api_code
from injectors.signs.fields import Fields, first_text, normalised, number
from injectors.values import as_text, parsed

_MAX_LITERAL = 4000  # `ast` is slow, and error objects are short.
_MAX_DEPTH = 4
_MAX_NOTED_CHARS = 200_000
_MAX_KEYS = 40

# Keys are compared in lower case and without separators.
_EXIT_KEYS = ("exitcode", "returncode", "exitstatus")
_FLAGS = (("iserror", True), ("success", False), ("successful", False), ("ok", False))
_HTTP_KEYS = ("statuscode", "httpstatus", "httpstatuscode", "httpcode")
_LOOSE_HTTP_KEYS = ("status", "code", "errorcode")
_ERROR_KEYS = ("error", "errormessage", "errormsg", "errordetails", "exception")
_FAILURE_KEYS = ("failuremessage", "failurereason", "failreason")
_REASON_KEYS = (*_ERROR_KEYS, *_FAILURE_KEYS, "errors", "stderr", "message", "msg", "detail", "reason")
_DETAIL_KEYS = (*_REASON_KEYS, "output", "stdout", "content", "body", "text")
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
_OUTPUT_KEYS = ("output", "stdout", "stderr", "aggregatedoutput")
_COMMAND_KEYS = ("command", "cmd", "query")
_PER_COMMAND_KEYS = {
    *_EXIT_KEYS, *_OUTPUT_KEYS, *_COMMAND_KEYS, "result", "error", "success", "outcome", "duration", "durationms",
}  # fmt: skip
_MEANING_KEYS = ("exitcodemeaning", "exitcodenote", "returncodeinterpretation")
_BENIGN = re.compile(r"not an error|no match|files differ|condition.{0,20}false", re.I)
_JOB_KEYS = ("jobid", "sessionid", "processid", "shellid", "operationid", "taskid", "pid")
_IRREGULAR = {"send": "sent", "pay": "paid", "write": "written", "buy": "bought", "sell": "sold", "apply": "applied"}
_DEEDS = {
    "refunded", "paid", "charged", "sent", "booked", "created", "updated", "deleted", "saved", "applied", "submitted",
    "cancelled", "canceled", "transferred", "processed",
}  # fmt: skip
# For these tools `false` is an answer, or what was asked for.
_EITHER_WAY = {"set", "toggle", "or", "upsert", "ensure", "verify", "validate", "match", "is", "has", "detect"}


def value_of(text: str) -> Any:
    value = parsed(text)
    if value is None and text.startswith(("{'", "[{'")) and len(text) < _MAX_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                return parsed(as_text(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None
    return value


def before_a_note(text: str) -> str | None:
    """The JSON at the start of a text, where a client has put a note on the lines after it."""
    if not text.startswith(('{"', '[{"', "{\n")) or len(text) > _MAX_NOTED_CHARS:
        return None
    try:
        end = json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None
    rest = text[end:].lstrip(" \r")
    return text[:end] if rest.startswith("\n") and not rest.lstrip().startswith(("{", "[{")) else None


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
    is_flagged = is_text and any(value.get(key) for key in ("error", "isError", "is_error"))
    return value["text"] if is_text and not is_flagged else None


def inner_object(value: Any) -> dict[str, Any] | None:
    """The object in `{"result": {...}}` and its like, JSON-RPC's included."""
    if isinstance(value, dict) and len(value) == (3 if "jsonrpc" in value else 2 if "sign" in value else 1):
        for key, member in value.items():
            wraps = key.lower() in ("result", "output", "response") or key.endswith("_response")
            if wraps and isinstance(member, dict):
                return member
    return None


def per_command(value: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each command and its object, where the result is a list of such objects, or of text parts."""
    if not isinstance(value, list) or len(value) > _MAX_KEYS:
        return []
    commands = []
    for member in value:
        fields = normalised(member) if isinstance(member, dict) and len(member) <= _MAX_KEYS else {}
        is_a_command = fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & {*_EXIT_KEYS, "success", "outcome"}
        if not (is_a_command or (fields.get("type") == "text" and "text" in fields)):
            return []
        commands.append((first_text(fields, _COMMAND_KEYS), member))
    return commands


def by_shape(value: Any, text: str, tool: str = "") -> Verdict:
    """The verdict on a value that was read from `text`."""
    value = inner_object(value) or value
    if not isinstance(value, dict) or len(value) > _MAX_KEYS:
        return Verdict("returned", output=text)
    fields = normalised(value)
    if process := _by_process(fields, text):
        return process
    if fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & _COMMAND_KEYS and isinstance(fields.get("result"), str):
        text = fields["result"]
    lookup = is_lookup(tool)
    if (label := _label_of_failure(fields, lookup)) is not None:
        return Verdict("failed", label, detail_of(value), text)
    vouched = any(fields.get(key) is True for key in ("success", "successful", "ok"))
    if not vouched and (coded := by_api_code(fields)):
        return coded._replace(output=text)
    deeds = {} if lookup else _deeds(fields, tool)
    if deeds and not any(deeds.values()):
        return Verdict("failed", "", first_text(fields, _REASON_KEYS) or f"{next(iter(deeds))}: false", text)
    status = first_text(fields, ("status",)).lower()
    if not lookup and (fields.get("timedout") is True or status in ("timeout", "timed_out")):
        return Verdict("failed", "", "timed out", text)
    if job := _live_job(fields, status):
        return Verdict("running", output=first_text(fields, _OUTPUT_KEYS) or text, job=job)
    succeeded = vouched or deeds or status in languages.SUCCESS_STATUS
    return Verdict("ok" if succeeded else "returned", output=text)


def _by_process(fields: Fields, text: str) -> Verdict | None:
    printed = [fields[key].strip("\n") for key in _OUTPUT_KEYS if isinstance(fields.get(key), str)]
    output = "\n".join(filter(None, printed)) if printed else text
    job = str(fields.get("sessionid") or "")
    nested = (normalised(fields[key]) for key in ("metadata", "outcome") if isinstance(fields.get(key), dict))
    keys = (*_EXIT_KEYS, "code") if "stdout" in fields else _EXIT_KEYS
    codes = (number(holder.get(key)) for holder in (fields, *nested) for key in keys)
    if (code := next((code for code in codes if code is not None), None)) is None:
        is_live = job and "output" in fields and fields.keys() & {"chunkid", "walltimeseconds"}
        return Verdict("running", output=output, job=job) if is_live else None
    if code and _BENIGN.search(first_text(fields, _MEANING_KEYS)[:_MAX_LITERAL]):
        return Verdict("empty", output=output, exit_code=code)
    if code == 0:
        return exited(0, output)._replace(job=job)
    detail = (output if printed else "") or detail_of(fields)
    return exited(code, output)._replace(detail="timed out" if fields.get("timedout") is True else detail)


def _live_job(fields: Fields, status: str) -> str:
    """A task that is `in_progress` is more often an item of a plan."""
    live = status == "running" or ("jobid" in fields and status in ("in_progress", "queued", "processing"))
    return next((str(fields[key]) for key in _JOB_KEYS if type(fields.get(key)) in (str, int)), "") if live else ""


def _deeds(fields: Fields, tool: str) -> dict[str, bool]:
    """The fields that say whether the tool did what it is named for, as `refunded` does for `issue_refund`."""
    flags = {key: member for key, member in fields.items() if isinstance(member, bool)}
    words = name_words(tool)
    if not flags or not words or not _EITHER_WAY.isdisjoint(words):
        return {}
    own = {_IRREGULAR.get(word) or form for word in words for form in (f"{word}d", f"{word}ed", f"{word}{word[-1]}ed")}
    if len(fields.keys() - {*_REASON_KEYS}) == 1:
        own |= _DEEDS
    is_record = "id" in fields and len(fields.keys() & _RECORD_KEYS) > 1
    return {key: member for key, member in flags.items() if key in own and (member or not is_record)}


def _label_of_failure(fields: Fields, lookup: bool) -> str | None:
    envelope = fields.keys() <= _ENVELOPE_KEYS
    http_keys = (*_HTTP_KEYS, *_LOOSE_HTTP_KEYS) if envelope else _HTTP_KEYS
    codes = (number(fields[key]) for key in http_keys if key in fields)
    http = next((f"HTTP {code}" for code in codes if code and 400 <= code < 600), "")
    for key, bad in _FLAGS:
        if isinstance(fields.get(key), bool):
            return http if fields[key] is bad else None
    status = first_text(fields, ("status", "type", "object") if envelope else ("status",)).lower()
    is_record = "id" in fields and len(fields.keys() & _RECORD_KEYS) > 1 and status not in ("error", *_FAILED)
    if http or (not is_record and any(_is_an_error(fields[key]) for key in _ERROR_KEYS if key in fields)):
        return http
    if status == "error" and ("id" not in fields or envelope) and (envelope or fields.keys() & _REASON_KEYS):
        return ""
    if status in _FAILED and not lookup and _gives_a_reason(fields):
        return ""
    if len(fields) == 1 and _is_a_refusal(fields.get("detail")):
        return ""
    errors_alone = isinstance(fields.get("errors"), list) and fields["errors"] and not fields.get("data")
    succeeded = status in languages.SUCCESS_STATUS
    return "" if envelope and not succeeded and (errors_alone or status in _FAILED) else None


def _gives_a_reason(fields: Fields) -> bool:
    """A record's `message` or `reason` may be about anything, but a failed charge has a field just for this."""
    return any(fields.get(key) for key in (_FAILURE_KEYS if "id" in fields else _REASON_KEYS))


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
        if fields.keys() & _EXIT_KEYS:
            return ""
    return as_text(value)
