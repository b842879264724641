"""Decides whether a tool result is a failure.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Unknown is not failed.
"""

from typing import Any

from injectors.clients import CLIENTS, any_of
from injectors.options import ToolOptions
from injectors.signs import SUCCESS, Verdict
from injectors.signs.exit_code import by_exit_code
from injectors.signs.json_shape import by_shape, value_of, wrapped_text
from injectors.signs.text_form import by_form

_MAX_WRAPPINGS = 2
_MAX_TRAILING_LINES = 5
_HEADING = any_of(client.result_headings for client in CLIENTS)
_TRAILER = any_of([[r"\[attachment \w+\]$"], *(client.result_trailers for client in CLIENTS)])  # The first is ours.
_UNFLAGGED_FAILURES = frozenset(text for client in CLIENTS for text in client.unflagged_failures)
_SCRIPT_TOOLS = [client.script_tool for client in CLIENTS if client.script_tool]


def judge(text: str, is_error: bool | None, options: ToolOptions, lookup: bool = False) -> Verdict:
    """The verdict on a result. For a `lookup`, a failed status beside other data is about the record it found."""
    if any(pattern.search(text) for pattern in options.success_patterns):
        return SUCCESS
    text = _unframed(text)
    # With `is_error: false` the client vouches for it, so what reads like an error is the tool's output. But many
    # clients only mean that nothing was raised, so an exit code or an error object still counts.
    verdict = _read(text, is_error is not False or text in _UNFLAGGED_FAILURES, lookup)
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
    for tool in _SCRIPT_TOOLS:
        if (outputs := tool.outputs(text)) is not None:
            return _by_script_outputs(outputs)
    return by_exit_code(text) or (by_form(text) if trusts_forms else None) or SUCCESS


def _by_script_outputs(outputs: list[Any]) -> Verdict:
    """The first failure among them. A script that ran to its end may still have run a command that failed."""
    verdicts = (by_exit_code(each) or by_form(each) if isinstance(each, str) else by_shape(each) for each in outputs)
    return next((verdict for verdict in verdicts if verdict and verdict.failed), SUCCESS)
