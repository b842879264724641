"""Reads the class, the message and the innermost frame out of a failed result."""

import re

from injectors.cause import cause_in, failed_test_in
from injectors.clients import ANY_CLIENT, Phrases
from injectors.events import Failure
from injectors.quoting import excerpt
from injectors.signs import Verdict, uncoloured
from injectors.signs.json_failure import detail_of
from injectors.signs.json_wrappings import before_a_note, value_of
from injectors.signs.red_summary import ends_red

MESSAGE_CHARS = 160
_LABEL_CHARS = 60
_EDGE = 4000  # The cause is near the start or the end of a long output.
_SEARCHED_EDGE = 50_000  # But a failed test can be anywhere among those that passed.
_LINE_CHARS = 1000

# A message must follow, which leaves out the `except KeyError:` of a listing. One that ends in a colon runs on.
_RAISED = re.compile(
    r"(?:(?<![\w.])(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Expired))|^(?:[a-z_]\w*\.)+([A-Z][a-z]\w*))"
    r"(?: \[\w+\])?: +([^#\s].*(?:(?<=:)\n.*)?)",
    re.M,
)
_MAY_BE_RAISED = re.compile(r"E(?<=\wE)(?:rror|xception|xpired)|\.[A-Z][a-z]")
_AFTER_FRAMES = re.compile(r'^  File ".*\n(?:    .*\n)*+(?:\w+\.)*+([A-Z]\w*+)(?:: (.*))?$', re.M)
# A handler, and a numbered line of a listing or a search.
_SOURCE = re.compile(r"^(?:.{0,20}\b(?:except|catch|class) |(?:\S+[:-])?\d+[:-](?: {2}|\t)| *\d+ [|\u2502]).*", re.M)
_WRAPPING = re.compile(
    r"</?(?:output|output_head|output_tail|tool_use_error|error|system|shell_metadata|stdout|stderr)>|<warning>[^<]*</warning>",
    re.S,
)
_NOISE = re.compile(r"\W*$|(?:Output|Error|ERROR):$|\[std(?:out|err)\]$")
_MAKE = re.compile(r"make\S*: \*\*\* ")
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)(?:, in (\S+))?')
_PYTEST_FRAME = re.compile(r"^(\S+\.py):(\d+): (?:in (\S+)|\w+)$", re.M)
_SCRIPT_FRAME = re.compile(r"^[ \t]+at (?:async )?(.+:\d+\)?)$", re.M)


def describe(verdict: Verdict, phrases: Phrases = ANY_CLIENT) -> Failure:
    whole = uncoloured(_ends(_out_of_json(verdict.detail), _SEARCHED_EDGE))
    whole = _WRAPPING.sub("", "\n".join(line for line in whole.splitlines() if not phrases.framing_lines.match(line)))
    text, label = _ends(whole, _EDGE), verdict.label
    lines = [line[:_LINE_CHARS] for line in whole.splitlines()]
    lines = [line for line in lines if not _NOISE.match(line) and not phrases.framing_lines.match(line)]
    if test := failed_test_in(lines):
        message = test
    elif _MAY_BE_RAISED.search(text) and (raised := _RAISED.findall(_SOURCE.sub("", text))):
        usual, dotted, message = raised[-1]
        label = label if label.startswith("HTTP") else excerpt(usual or dotted, _LABEL_CHARS)
    elif '  File "' in text and (raised := _AFTER_FRAMES.findall(text)):
        label, message = excerpt(raised[-1][0], _LABEL_CHARS), raised[-1][1]
    else:
        message = _plain_message(lines, is_a_commands=_is_a_commands(label, whole, text, lines))
    frame = _innermost_frame(text, message)
    return Failure(excerpt(label, _LABEL_CHARS), excerpt(message, MESSAGE_CHARS), excerpt(frame, MESSAGE_CHARS))


def _is_a_commands(label: str, whole: str, ends: str, lines: list[str]) -> bool:
    by_make = any(map(_MAKE.match, lines[-1:]))
    return label.startswith("exit") or ends_red(whole) or by_make or bool(_SCRIPT_FRAME.search(ends))


def _plain_message(lines: list[str], *, is_a_commands: bool) -> str:
    """A tool says first what went wrong; a command may say it anywhere."""
    message = cause_in(lines) if is_a_commands else " ".join(lines[:3])
    return message.removeprefix("Error: ").lstrip(":;,)]> ").removeprefix("- ")


def _out_of_json(detail: str) -> str:
    body = detail.lstrip(" :-").strip()
    value = value_of(before_a_note(body) or body) if body.startswith("{") else None
    return detail_of(value) if isinstance(value, dict) else detail


def _ends(text: str, edge: int) -> str:
    return f"{text[:edge]}\n{text[-edge:]}" if len(text) > 2 * edge else text


def _innermost_frame(text: str, message: str) -> str:
    if frames := _PYTHON_FRAME.findall(text) or _PYTEST_FRAME.findall(text):
        path, line, function = frames[-1]
        return f"{path}:{line}" + (f" in {function}" if function and function != "<module>" else "")
    # Such frames follow their message. One that comes before it is of an error that was only logged.
    found = _SCRIPT_FRAME.search(text, max(0, text.find(message[:40])))
    return found[1] if found else ""
