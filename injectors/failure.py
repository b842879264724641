"""Reads the class, the message and the innermost frame out of a failed result."""

import re

from injectors.clients import ANY_CLIENT, Phrases
from injectors.events import Failure
from injectors.quoting import excerpt
from injectors.signs import Verdict

MESSAGE_CHARS = 160
_LABEL_CHARS = 60
_EDGE = 4000  # The cause is near the start or the end of a long output.

# A message must follow, which leaves out the `except KeyError:` of a listing. One that ends in a colon runs on.
_RAISED = re.compile(
    r"(?:(?<![\w.])(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Expired))|^(?:[a-z_]\w*\.)+([A-Z][a-z]\w*))"
    r"(?: \[\w+\])?: +([^#\s].*(?:(?<=:)\n.*)?)",
    re.M,
)
_AFTER_FRAMES = re.compile(r'^  File ".*\n(?:    .*\n)*+(?:\w+\.)*+([A-Z]\w*+)(?:: (.*))?$', re.M)
_HANDLER = re.compile(r"^.{0,20}\b(?:except|catch|class) .*", re.M)
_TELLING_LINE = re.compile(r"\b(?:error|fatal|failed|denied|not found|no such|cannot|invalid|timed out)\b", re.I)
_WRAPPING = re.compile(r"</?(?:output|output_head|output_tail|tool_use_error|error)>|<warning>[^<]*</warning>", re.S)
_NOISE = re.compile(r"\W*$|(?:Output|Error|ERROR):$")
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)(?:, in (\S+))?')
_PYTEST_FRAME = re.compile(r"^(\S+\.py):(\d+): (?:in (\S+)|\w+)$", re.M)
_SCRIPT_FRAME = re.compile(r"^[ \t]+at (?:async )?(.+:\d+\)?)$", re.M)


def describe(verdict: Verdict, phrases: Phrases = ANY_CLIENT) -> Failure:
    text = verdict.detail
    if len(text) > 2 * _EDGE:
        text = f"{text[:_EDGE]}\n{text[-_EDGE:]}"
    text = _WRAPPING.sub("", text)
    label = verdict.label
    if raised := _RAISED.findall(_HANDLER.sub("", text)):
        usual, dotted, message = raised[-1]
        label = label if label.startswith("HTTP") else excerpt(usual or dotted, _LABEL_CHARS)
    elif '  File "' in text and (raised := _AFTER_FRAMES.findall(text)):
        label, message = excerpt(raised[-1][0], _LABEL_CHARS), raised[-1][1]
    else:
        lines = [line for line in text.splitlines() if not _NOISE.match(line) and not phrases.framing_lines.match(line)]
        if label.startswith("exit"):  # A command says last what went wrong; a tool says it first.
            lines = [line for line in lines if _TELLING_LINE.search(line)][-1:] or lines[-1:]
        message = " ".join(lines[:3]).removeprefix("Error: ").lstrip(":;,)]> ").removeprefix("- ")
    return Failure(label, excerpt(message, MESSAGE_CHARS), excerpt(_innermost_frame(text), MESSAGE_CHARS))


def _innermost_frame(text: str) -> str:
    if frames := _PYTHON_FRAME.findall(text) or _PYTEST_FRAME.findall(text):
        path, line, function = frames[-1]
        return f"{path}:{line}" + (f" in {function}" if function and function != "<module>" else "")
    found = _SCRIPT_FRAME.search(text)
    return found[1] if found else ""
