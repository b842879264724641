"""Decides whether a tool result is a failure.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Unknown is not failed.
"""

import re
from typing import Any

from injectors.call_kinds import is_lookup
from injectors.clients import ANY_CLIENT, CLIENTS, Phrases
from injectors.events import ToolCalled
from injectors.options import ToolOptions
from injectors.signs import RETURNED, Verdict
from injectors.signs.exit_code import by_exit_code
from injectors.signs.json_shape import by_shape, value_of, wrapped_text
from injectors.signs.text_form import by_form

_MAX_WRAPPINGS = 2
_MAX_TRAILING_LINES = 5
_ATTACHMENT = re.compile(r"\[attachment \w+\]$")  # Our own stand-in for a picture.
_SCRIPT_TOOLS = [client.script_tool for client in CLIENTS if client.script_tool]


def judge(
    text: str,
    is_error: bool | None,
    options: ToolOptions,
    call: ToolCalled | None = None,
    phrases: Phrases = ANY_CLIENT,
) -> Verdict:
    """The verdict on a result, given its call where that is known, and the phrases of the client that sent it."""
    if any(pattern.search(text) for pattern in options.success_patterns):
        return Verdict("ok", output=text)
    text = _unframed(text, phrases)
    # With `is_error: false` the client vouches for it, so what reads like an error is the tool's output. But many
    # clients only mean that nothing was raised, so an exit code or an error object still counts.
    trusts_forms = is_error is not False or text in phrases.unflagged_failures
    verdict = _read(text, trusts_forms, call is not None and is_lookup(call.name))
    if not verdict.failed and (is_error or any(pattern.search(text) for pattern in options.failure_patterns)):
        verdict = Verdict("failed", "", text)
    if stated := re.fullmatch(r"exit (-?\d+)", verdict.label):
        verdict = verdict._replace(exit_code=int(stated[1]))
    return verdict._replace(output=text)


def _unframed(text: str, phrases: Phrases) -> str:
    if heading := phrases.result_headings.match(text):
        text = text[heading.end() :]
    text = text.strip()
    for _ in range(_MAX_TRAILING_LINES):
        start = text.rfind("\n") + 1
        if not phrases.result_trailers.match(text, start) and not _ATTACHMENT.match(text, start):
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
    return by_exit_code(text) or (by_form(text) if trusts_forms else None) or RETURNED


def _by_script_outputs(outputs: list[Any]) -> Verdict:
    """The first failure among them. A script that ran to its end may still have run a command that failed."""
    verdicts = (by_exit_code(each) or by_form(each) if isinstance(each, str) else by_shape(each) for each in outputs)
    return next((verdict for verdict in verdicts if verdict and verdict.failed), RETURNED)
