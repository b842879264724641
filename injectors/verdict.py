"""Decides whether a tool result is a failure.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Unknown is not failed.
"""

import ast
import re
import warnings
from typing import Any, NamedTuple

from injectors.options import ToolOptions
from injectors.values import as_text, parsed

_EDGE = 600  # Characters read at each end.
_MAX_LITERAL = 4000  # `ast` is slow, and error objects are short.


class Verdict(NamedTuple):
    failed: bool
    label: str = ""
    detail: str = ""
    """The part of the result that explains the failure."""


_SUCCESS = Verdict(False)

_CODE_WORDS = r"(?:exit[ _-]?(?:code|status)|return[ _-]?code)"
_EXIT_LINE = re.compile(
    rf"[\[(<]?(?:(?:error: )?(?:the )?(?:last )?(?:command|process|script|program)\b.{{0,200}}?\b)?"
    rf"(?:(?:(?:finished|failed|completed|exited|terminated|ended) with |returned )?(?:a )?(?:non-zero )?{_CODE_WORDS}"
    r"|(?:exited|failed) with(?: code| status)?|exited|rc(?==)|exit(?=[:=]))"
    r"[\s:=>]*\(?(-?\d{1,10})\)?(?:</\w+>|[.\])]{1,2}|:.*|\s*[(,].{0,60})?",
    re.I,
)
# Lines that some clients put before the exit code.
_PREAMBLE = re.compile(
    r"(?:chunk id|wall time|command|directory|cwd|duration|status|pid)\b[^:]{0,12}:|\$ |<\w+>$", re.I
)
# Lines that some clients put after it.
_POSTAMBLE = re.compile(
    r"(?:signal|background pids|process group pgid|wall time|duration|stderr|stdout)\b[^:]{0,12}:|</\w+>$|```$", re.I
)
_HTTP_STATUS = re.compile(
    r"(?:error:? )?(?:HTTP(?:/[\d.]+)?(?: error| status)?(?: code)?|status[ _]?(?:code)?|error code"
    r"|request failed with status(?: code)?|(?:client|server) error)[\s:='\"]+([1-5]\d\d)\b(?![.,]\d)"
    r"|([45]\d\d)[ :-]+(?:client error|server error|bad request|unauthori[sz]ed|payment required|forbidden|not found"
    r"|method not allowed|request timeout|conflict|gone|unprocessable|too many requests|internal server error"
    r"|not implemented|bad gateway|service unavailable|gateway time)",
    re.I,
)
_EXCEPTION = r"(?:[\w$]+\.)*[A-Z]\w*(?:Error|Exception|Timeout|Expired|Interrupt)"
_LEADING_FORMS = re.compile(
    rf"(?:Uncaught |Unhandled )?{_EXCEPTION}(?: \[\w+\])?(?::|\(|$)|E[A-Z]{{3,12}}: [a-z]|\[(?:Errno|WinError) -?\d+\]"
    r"|(?i:(?:tool |mcp |api |execution |runtime |validation |fatal |script )?(?:error|exception)"
    r"(?: ?\[\w+\]| \([\w -]+\)| -?\d+| TS\d+)?(?::|!| - )(?!\s*\(?(?:none|null|nil|false|no errors?|n/a|0)\)?\.?\s*$)"
    r"|\[(?:tool[ _])?error\]|<(?:tool_use_error|tool_error|error)>(?!\s*</)|(?:fatal|panic|failed|failure): (?!0\b)"
    r"|error (?:(?!handling|logging|reporting|tracking|monitoring|checking |correcting)\w+ing|while|during"
    r"|occurred|in (?:tool|call|function)|from)\b|an? (?:unexpected |internal )?(?:error|exception) (?:has )?occurred"
    r"|traceback \(most recent call last\)|exception in thread |thread '[^']*'.{0,12} panicked at|npm (?:err!|error) "
    r"|failed to \w|(?:unable to|could not|couldn't|cannot) (?:open|read|write|connect|parse|access|execute|run|load)\b"
    r"|(?:tool|function|command)(?: call| execution)?(?: ['\"`][^'\"`]{1,80}['\"`])? (?:failed|timed out|not found)\b"
    r"|(?:request|operation|execution|connection) (?:failed|timed out|refused)\b|timed out after |script failed$"
    r"|(?:file|directory|path) (?:not found|does not exist)(?:[:.]|$)|no such file or directory|task not found$"
    r"|(?:permission|access) denied(?:[:.]|$)|rate limit (?:exceeded|reached)|segmentation fault|unknown tool\b"
    r"|invalid (?:arguments?|parameters?|input|json|tool)\b(?::| for | passed| name)|\d+ validation errors?\b"
    r"|apply_patch verification failed|unsupported call: |params(?:/\S+)? must |the arguments provided to the tool are"
    r"|the \S+ tool was called with invalid arguments|tool \"[^\"]+\" (?:is a built-in tool that is disabled|not found)"
    r"|the user (?:doesn't want to proceed with|rejected permission to use) this|curl: \(\d+\) )",
    re.M,
)
_KILLED = re.compile(r"The last command <command>.*</command> timed out and has been killed", re.S)
_SHELL_COMPLAINT = re.compile(
    r"[\w./-]+: (?:.*: )?(?:\[Errno \d+\] )?(?:No such file or directory|Permission denied|command not found"
    r"|Is a directory|Not a directory|Operation not permitted)(?:: \S+)?|(?:/bin/)?sh: \d+: \S+: not found",
    re.I,
)
_EXCEPTION_LINE = re.compile(rf"(?:{_EXCEPTION}|Exception|Error|(?:\w+\.)+[A-Z]\w+)(?::.*)?")
_SCRIPT_FRAME = re.compile(r"at .+:\d+(?::\d+)?\)?|Node\.js v[\d.]+")
_LOG_LINE = re.compile(r"^\W?(?:INFO|DEBUG)\b", re.M)

_EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "returnCode", "exit_status", "exitStatus")
_HTTP_KEYS = ("status_code", "statusCode", "http_status", "httpStatus", "status", "code")
_DETAIL_KEYS = (
    "error",
    "errors",
    "error_message",
    "stderr",
    "message",
    "detail",
    "output",
    "stdout",
    "content",
    "body",
)
# An object with other keys is a record that the tool found, and its "failed" is about that record.
_ENVELOPE_KEYS = {*_HTTP_KEYS, *_DETAIL_KEYS, "data", "result", "reason", "type", "title", "details", "extensions"}
_NO_ERROR = ("", "0", "none", "null", "nil", "(none)", "false", "ok", "no error", "success")


def judge(text: str, is_error: bool | None, options: ToolOptions) -> Verdict:
    if any(pattern.search(text) for pattern in options.success_patterns):
        return _SUCCESS
    text = text.strip()
    verdict = _by_shape(text) if text.startswith(("{", "[")) else None
    verdict = verdict or _by_exit_code(text)
    if is_error is False and text != "Task not found" and not (verdict and verdict.label.startswith("exit")):
        verdict = _SUCCESS  # The client vouches for it, so what looks like an error is the tool's output.
    verdict = verdict or _by_form(text) or _SUCCESS
    if not verdict.failed and (is_error or any(pattern.search(text) for pattern in options.failure_patterns)):
        return Verdict(True, "", text)
    return verdict


def _exit(code: int, detail: str) -> Verdict:
    return Verdict(code != 0, f"exit {code}", detail)


def _by_exit_code(text: str) -> Verdict | None:
    first_lines, last_lines = text[:_EDGE].splitlines()[:6], text[-_EDGE:].splitlines()[:-7:-1]
    for lines, framing in ((first_lines, _PREAMBLE), (last_lines, _POSTAMBLE)):
        for line in filter(None, map(str.strip, lines)):
            if found := _EXIT_LINE.fullmatch(line):
                detail = text.partition("\nOutput:")[2] or text
                return _exit(int(found[1]), detail if len(line) > 40 else detail.replace(line, "", 1))
            if not framing.match(line):
                break
    return None


def _by_shape(text: str) -> Verdict | None:
    value = parsed(text)
    if value is None and text.startswith("{'") and len(text) < _MAX_LITERAL:
        value = _python_literal(text)
    if isinstance(value, dict):
        return _by_keys(value) or _SUCCESS
    return None if value is None else _SUCCESS


def _python_literal(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return parsed(as_text(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _by_keys(value: dict[str, Any]) -> Verdict | None:
    def failure(label: str = "") -> Verdict:
        return Verdict(True, label, _detail_of(value))

    for holder in (value, value.get("metadata")):
        for key in _EXIT_KEYS if isinstance(holder, dict) else ():
            if holder and type(code := holder.get(key)) is int:
                return failure(f"exit {code}") if code else _SUCCESS
    for key, bad in (("isError", True), ("is_error", True), ("success", False), ("ok", False)):
        if isinstance(value.get(key), bool):
            return failure() if value[key] is bad else _SUCCESS
    envelope = value.keys() <= _ENVELOPE_KEYS
    for key in _HTTP_KEYS:
        if type(code := value.get(key)) is int and 400 <= code < 600 and (envelope or key != "code"):
            return failure(f"HTTP {code}")
    for key in ("error", "error_message", "errorMessage", "exception"):
        error = value.get(key)
        if error and (error is True or isinstance(error, str | dict | list)) and not _says_no_error(error):
            return failure()
    status = str(value.get("status") or value.get("type")).lower()
    if status == "error" and ("status" in value or envelope):
        return failure()
    errors_alone = isinstance(value.get("errors"), list) and value["errors"] and not value.get("data")
    return failure() if envelope and (errors_alone or status in ("failed", "failure", "fail")) else None


def _says_no_error(error: Any) -> bool:
    if isinstance(error, dict):
        return all(not member or _says_no_error(member) for member in error.values())
    return isinstance(error, str) and error.strip().lower() in _NO_ERROR


def _detail_of(value: Any, depth: int = 0) -> str:
    if depth < 4 and isinstance(value, list) and len(value) == 1:
        return _detail_of(value[0], depth + 1)
    if depth < 4 and isinstance(value, dict):
        for key in (*_DETAIL_KEYS, "text"):
            if value.get(key) and value[key] is not True:
                return _detail_of(value[key], depth + 1)
    return as_text(value)


def _by_form(text: str) -> Verdict | None:
    head = text[:_EDGE]
    if head.startswith("Script completed\n"):
        return _by_script_output(text.partition("Output:\n")[2].strip())
    lines = text[-_EDGE * 2 :].splitlines()
    for edge in (head, *lines[-1:]):
        if found := _HTTP_STATUS.match(edge):
            code = int(found[1] or found[2])
            return Verdict(code >= 400, f"HTTP {code}", text[found.end() :] if edge is head and found[1] else edge)
    if _KILLED.match(text):
        return Verdict(True, "", "timed out and was killed")
    failed = (
        (_LEADING_FORMS.match(head.lstrip("❌⚠️ ")) and not _LOG_LINE.search(head))
        or (0 < len(lines) <= 3 and len(text) <= _EDGE and all(map(_SHELL_COMPLAINT.fullmatch, lines)))
        or _ends_in_a_stack_trace(text, lines)
        or (lines and lines[-1].startswith("MCP error -"))
    )
    return Verdict(True, "", text) if failed else None


def _by_script_output(output: str) -> Verdict | None:
    """A script that ran to its end may still print the outcome of a command that failed."""
    verdicts = (_by_shape(line) for line in output.splitlines()[:50] if line.startswith('{"chunk_id"'))
    return next((verdict for verdict in verdicts if verdict and verdict.failed), None) or (
        Verdict(True, "", output) if len(output) <= _EDGE and _SHELL_COMPLAINT.fullmatch(output) else None
    )


def _ends_in_a_stack_trace(text: str, lines: list[str]) -> bool:
    if len(lines) < 2:
        return False
    if _EXCEPTION_LINE.fullmatch(lines[-1]):
        return lines[-2].startswith("  ") and '  File "' in text[-_EDGE * 4 :]
    return bool(_SCRIPT_FRAME.fullmatch(lines[-1].strip())) and any(map(_EXCEPTION_LINE.fullmatch, lines))
