"""Calls and results that a client writes as text, in the forms that smolagents uses.

Frozen, as `frozen_text` is: what is read here reaches the chain hash.
"""

import ast
import json
import re
import warnings
from typing import Any

from proxy.dialects.parts import Part, parse_arguments
from proxy.wire.slices import as_object, as_objects, as_string

_CALLS = "Calling tools:\n["
_MAX_LITERAL_CHARS = 200_000
_MAX_JOINTS = 100
_TASK = "New task:\n"
_ERROR = r"(?:Call id: (?P<id>\S+)\n)?Error:\n(?=Error |Code |Argument |Unknown tool|Invalid call)"
_OPENING = re.compile(rf"Observation:\n|{_TASK}|{_ERROR}")
# The client joins messages of one role with a newline.
_JOINT = re.compile(rf"\n(?={_TASK}|Call id: \S+\nError:\n|Error:\nError (?:executing tool|while parsing) )")
_FAILED_CALL = re.compile(r"Error executing tool '([^']+)' with arguments (\{.*?\}|\S+): ", re.S)
_ADVICE = re.compile(r"\n(?:Please try again or use another tool|Now let's retry).*", re.S)


def model_parts(part: Part) -> list[Part]:
    words, found, listed = part.text.rpartition(_CALLS)
    calls = as_objects(_literal("[" + listed)) if found else []
    if not calls:
        return [part]
    parts = [Part("text", part.content_index, words)]
    for call in calls:
        function = as_object(call.get("function"))
        name, arguments = as_string(function.get("name")), parse_arguments(function.get("arguments"))
        parts.append(Part("call", part.content_index, id=as_string(call.get("id")), name=name, value=arguments))
    return parts


def user_parts(part: Part) -> list[Part] | None:
    """None where the text is in none of these forms."""
    if not _OPENING.match(part.text):
        return None
    parts = []
    for piece in _JOINT.split(part.text, _MAX_JOINTS):
        opening = _OPENING.match(piece)
        text = piece[opening.end() :] if opening else piece
        if piece.startswith(_TASK):
            parts.append(Part("said", part.content_index, text.strip(), takes_text=True))
            continue
        failed = not piece.startswith("Observation:")
        if failed and (call := _FAILED_CALL.match(text)):  # Only its error says that such a call was made.
            parts.append(Part("call", part.content_index, name=call[1], value=_literal(call[2]) or call[2]))
            text = text[call.end() :]
        text, call_id = _ADVICE.sub("", text) if failed else text, opening["id"] if opening else ""
        parts.append(Part("result", part.content_index, text, call_id or "", is_error=failed or None, takes_text=True))
    return parts


def _literal(source: str) -> Any:
    """A Python literal, as JSON would have it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_arguments(json.dumps(ast.literal_eval(source[:_MAX_LITERAL_CHARS].strip())))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
