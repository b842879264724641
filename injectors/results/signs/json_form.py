"""The top-level keys of a JSON result: an exit code and output, an error and its reason, a flag for what was done."""

import re
from typing import Any

from msgspec.structs import replace

from injectors.calls import ToolName
from injectors.results.json_value import EXIT_KEYS, MAX_KEYS, Fields, first_text, inner_object, normalised, number
from injectors.results.signs import Verdict, exited
from injectors.results.signs.api_code import by_api_code
from injectors.text import as_text, languages, parsed

_IRREGULAR = {"send": "sent", "pay": "paid", "write": "written", "buy": "bought", "sell": "sold", "apply": "applied"}
_DEEDS = {
    "refunded", "paid", "charged", "sent", "booked", "created", "updated", "deleted", "saved", "applied", "submitted",
    "cancelled", "canceled", "transferred", "processed",
}  # fmt: skip
# For these tools `false` is an answer, or what was asked for.
_EITHER_WAY = {"set", "toggle", "or", "upsert", "ensure", "verify", "validate", "match", "is", "has", "detect"}
_MEANING_CHARS = 4000
_OUTPUT_KEYS = ("output", "stdout", "stderr", "aggregatedoutput")
_COMMAND_KEYS = ("command", "cmd", "query")
_PER_COMMAND_KEYS = {
    *EXIT_KEYS, *_OUTPUT_KEYS, *_COMMAND_KEYS, "result", "error", "success", "outcome", "duration", "durationms",
}  # fmt: skip
_MEANING_KEYS = ("exitcodemeaning", "exitcodenote", "returncodeinterpretation")
_BENIGN = re.compile(r"not an error|no match|files differ|condition.{0,20}false", re.I)
_JOB_KEYS = ("jobid", "sessionid", "processid", "shellid", "operationid", "taskid", "pid")

_MAX_DEPTH = 4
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
# All that FastAPI and Django REST Framework send, and a success may have a `detail` too.
_REFUSING_DETAIL = re.compile(
    r"(?:[\w-]+ ){0,3}not found|not authenticated|unauthori[sz]ed|forbidden|method not allowed|bad request"
    r"|too many requests|internal server error|service unavailable|permission denied|invalid (?:token|credentials)",
    re.I,
)
_NO_ERROR = ("", "0", "none", "null", "nil", "(none)", "n/a", "false", "ok", "no error", "no errors", "success")


def by_shape(value: Any, text: str, tool: ToolName) -> Verdict:
    """The verdict on a value that was read from `text`."""
    value = inner_object(value) or value
    if not isinstance(value, dict) or len(value) > MAX_KEYS:
        return Verdict("returned", output=text)
    fields = normalised(value)
    if process := _by_process(fields, text):
        return process
    text = _output_of(fields, text)
    if (label := _label_of_failure(fields, tool.is_lookup)) is not None:
        return Verdict("failed", label, detail_of(value), text)
    vouched = any(fields.get(key) is True for key in ("success", "successful", "ok"))
    if not vouched and (coded := by_api_code(fields)):
        return replace(coded, output=text)
    return _by_what_was_done(fields, text, tool, vouched)


def _by_what_was_done(fields: Fields, text: str, tool: ToolName, vouched: bool) -> Verdict:
    lookup = tool.is_lookup
    deeds = {} if lookup else _deeds(fields, tool)
    if deeds and not any(deeds.values()):
        return Verdict("failed", "", first_text(fields, _REASON_KEYS) or f"{next(iter(deeds))}: false", text)
    status = first_text(fields, ("status",)).lower()
    if not lookup and (fields.get("timedout") is True or status in ("timeout", "timed_out")):
        return Verdict("failed", "", "timed out", text)
    if live := _by_live_job(fields, status, text):
        return live
    succeeded = vouched or deeds or status in languages.SUCCESS_STATUS
    return Verdict("ok" if succeeded else "returned", output=text)


def _deeds(fields: Fields, tool: ToolName) -> dict[str, bool]:
    """The fields that say whether the tool did what it is named for, as `refunded` does for `issue_refund`."""
    flags = {key: member for key, member in fields.items() if isinstance(member, bool)}
    words = tool.words
    if not flags or not words or not _EITHER_WAY.isdisjoint(words):
        return {}
    own = {_IRREGULAR.get(word) or form for word in words for form in (f"{word}d", f"{word}ed", f"{word}{word[-1]}ed")}
    if len(fields.keys() - {*_REASON_KEYS}) == 1:
        own |= _DEEDS
    return {key: member for key, member in flags.items() if key in own and (member or not _is_a_record(fields))}


def per_command(value: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each command and its object, where the result is a list of such objects, or of text parts."""
    if not isinstance(value, list) or len(value) > MAX_KEYS:
        return []
    commands = []
    for member in value:
        fields = normalised(member) if isinstance(member, dict) and len(member) <= MAX_KEYS else {}
        is_a_command = fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & {*EXIT_KEYS, "success", "outcome"}
        if not (is_a_command or (fields.get("type") == "text" and "text" in fields)):
            return []
        commands.append((first_text(fields, _COMMAND_KEYS), member))
    return commands


def _by_process(fields: Fields, text: str) -> Verdict | None:
    printed = [fields[key].strip("\n") for key in _OUTPUT_KEYS if isinstance(fields.get(key), str)]
    output = "\n".join(filter(None, printed)) if printed else text
    job = str(fields.get("sessionid") or "")
    if (code := _exit_code(fields)) is None:
        is_live = job and "output" in fields and fields.keys() & {"chunkid", "walltimeseconds"}
        return Verdict("running", output=output, job=job) if is_live else None
    if code == 0:
        return replace(exited(0, output), job=job)
    if _BENIGN.search(first_text(fields, _MEANING_KEYS)[:_MEANING_CHARS]):
        return Verdict("empty", output=output, exit_code=code)
    detail = (output if printed else "") or detail_of(fields)
    return replace(exited(code, output), detail="timed out" if fields.get("timedout") is True else detail)


def _by_live_job(fields: Fields, status: str, text: str) -> Verdict | None:
    """A task that is `in_progress` is more often an item of a plan."""
    if status != "running" and not ("jobid" in fields and status in ("in_progress", "queued", "processing")):
        return None
    job = next((str(fields[key]) for key in _JOB_KEYS if type(fields.get(key)) in (str, int)), "")
    return Verdict("running", output=first_text(fields, _OUTPUT_KEYS) or text, job=job) if job else None


def _output_of(fields: Fields, text: str) -> str:
    """The `result` of an object that holds one command and no more, or else the whole text."""
    is_a_command = fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & _COMMAND_KEYS
    result = fields.get("result")
    return result if is_a_command and isinstance(result, str) else text


def _exit_code(fields: Fields) -> int | None:
    nested = (normalised(fields[key]) for key in ("metadata", "outcome") if isinstance(fields.get(key), dict))
    keys = (*EXIT_KEYS, "code") if "stdout" in fields else EXIT_KEYS
    codes = (number(holder.get(key)) for holder in (fields, *nested) for key in keys)
    return next((code for code in codes if code is not None), None)


def _label_of_failure(fields: Fields, lookup: bool) -> str | None:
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


def _is_a_record(fields: Fields) -> bool:
    return "id" in fields and len(fields.keys() & _RECORD_KEYS) > 1


def _http_label(fields: Fields, is_envelope: bool) -> str:
    keys = (*_HTTP_KEYS, *_LOOSE_HTTP_KEYS) if is_envelope else _HTTP_KEYS
    codes = (number(fields[key]) for key in keys if key in fields)
    return next((f"HTTP {code}" for code in codes if code and 400 <= code < 600), "")


def _holds_an_error(fields: Fields, status: str) -> bool:
    if _is_a_record(fields) and status not in ("error", *languages.FAILED_STATUS):
        return False
    return any(_is_an_error(fields[key]) for key in _ERROR_KEYS if key in fields)


def _has_a_failing_status(fields: Fields, status: str, is_envelope: bool, lookup: bool) -> bool:
    if status == "error" and (is_envelope or ("id" not in fields and fields.keys() & _REASON_KEYS)):
        return True
    # A record's `message` or `reason` may be about anything, but a failed charge has a field just for this.
    reasons = _FAILURE_KEYS if "id" in fields else _REASON_KEYS
    return status in languages.FAILED_STATUS and not lookup and any(map(fields.get, reasons))


def _is_a_failing_envelope(fields: Fields, status: str) -> bool:
    errors_alone = isinstance(fields.get("errors"), list) and bool(fields["errors"]) and not fields.get("data")
    return status not in languages.SUCCESS_STATUS and (errors_alone or status in languages.FAILED_STATUS)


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
