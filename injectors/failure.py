"""Reads the class, the message and the innermost frame out of a failed result."""

import re

from injectors.events import Failure
from injectors.quoting import excerpt
from injectors.verdict import Verdict

MESSAGE_CHARS = 160
_EDGE = 4000  # The cause is near the start or the end of a long output.

_RAISED = re.compile(r"(?<![\w.])(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Expired))(?: \[\w+\])?: ?(.*)")
_TELLING_LINE = re.compile(r"\b(?:error|fatal|failed|denied|not found|no such|cannot|invalid|timed out)\b", re.I)
_WRAPPING = re.compile(r"</?(?:output|output_head|output_tail|tool_use_error|error)>|<warning>.*?</warning>", re.S)
_NOISE = re.compile(
    r"\W*$|(?:Error|Signal|Background PIDs): \(none\)|Process Group PGID|Script (?:failed|error)|Wall t"
)
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)(?:, in (\S+))?')
_PYTEST_FRAME = re.compile(r"^(\S+\.py):(\d+): (?:in (\S+)|\w+)$", re.M)
_SCRIPT_FRAME = re.compile(r"^[ \t]+at (?:async )?(.+:\d+\)?)$", re.M)


def describe(verdict: Verdict) -> Failure:
    text = verdict.detail
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    text = _WRAPPING.sub("", text)
    label = verdict.label
    if raised := _RAISED.findall(text):
        label, message = raised[-1]
    else:
        lines = [line for line in text.splitlines() if not _NOISE.match(line) and line not in ("Output:", "Error:")]
        if label.startswith("exit"):  # A command says last what went wrong; a tool says it first.
            lines = [line for line in lines if _TELLING_LINE.search(line)][-1:] or lines[-1:]
        message = " ".join(lines[:3]).removeprefix("Error: ").lstrip(":- ")
    return Failure(label, excerpt(message, MESSAGE_CHARS), excerpt(_innermost_frame(text), MESSAGE_CHARS))


def _innermost_frame(text: str) -> str:
    if frames := _PYTHON_FRAME.findall(text) or _PYTEST_FRAME.findall(text):
        path, line, function = frames[-1]
        return f"{path}:{line}" + (f" in {function}" if function and function != "<module>" else "")
    found = _SCRIPT_FRAME.search(text)
    return found[1] if found else ""
