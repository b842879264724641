"""Decides whether a tool result is a failure.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Unknown is not failed.
"""

import re

from injectors.options import ToolOptions
from injectors.signs import SUCCESS, Verdict
from injectors.signs.exit_code import by_exit_code
from injectors.signs.json_shape import by_shape, value_of, wrapped_text
from injectors.signs.text_form import by_form

_MAX_WRAPPINGS = 2
_MAX_TRAILING_LINES = 5
_MAX_SCRIPT_LINES = 50
# What clients put around every result, good or bad.
_HEADING = re.compile(r"(?:OBSERVATION|Observation):|EXECUTION RESULT of \[\w+\]:|\[\w+(?: for .{0,300})?\] Result:")
_TRAILER = re.compile(
    r"[\[(](?:Jupyter )?(?:[Cc]urrent (?:working )?directory|Python interpreter|Open file): "
    r"|bash-\$$|\[attachment \w+\]$"
)


def judge(text: str, is_error: bool | None, options: ToolOptions, lookup: bool = False) -> Verdict:
    """For a `lookup`, a failed status beside other data is about the record that it found."""
    if any(pattern.search(text) for pattern in options.success_patterns):
        return SUCCESS
    text = _unframed(text)
    # With `is_error: false` the client vouches for it, so what reads like an error is the tool's output. But many
    # clients only mean that nothing was raised, so an exit code or an error object still counts.
    verdict = _read(text, is_error is not False or text == "Task not found", lookup)
    if not verdict.failed and (is_error or any(pattern.search(text) for pattern in options.failure_patterns)):
        return Verdict(True, "", text)
    return verdict


def _unframed(text: str) -> str:
    if heading := _HEADING.match(text):
        text = text[heading.end() :]
    text = text.strip()
    for _ in range(_MAX_TRAILING_LINES):
        start = text.rfind("\n") + 1
        if not _TRAILER.match(text, start):
            break
        text = text[:start].rstrip()
    return text


def _read(text: str, trusts_forms: bool, lookup: bool, depth: int = 0) -> Verdict:
    if text.startswith(("{", "[", '"')) and (value := value_of(text)) is not None:
        inner = wrapped_text(value) if depth < _MAX_WRAPPINGS else None
        return by_shape(value, lookup) if inner is None else _read(inner.strip(), trusts_forms, lookup, depth + 1)
    if text.startswith("Script completed\n"):
        return _by_script_output(text.partition("Output:\n")[2].strip())
    return by_exit_code(text) or (by_form(text) if trusts_forms else None) or SUCCESS


def _by_script_output(output: str) -> Verdict:
    """A script that ran to its end may still print the outcome of a command that failed."""
    lines = output.split("\n", _MAX_SCRIPT_LINES)
    verdicts = [by_shape(value_of(line)) for line in lines if line.startswith('{"chunk_id"')]
    if verdicts:
        return next((verdict for verdict in verdicts if verdict.failed), SUCCESS)
    return by_exit_code(output) or by_form(output) or SUCCESS
