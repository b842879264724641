"""`recall_result`: its description and its arguments. The proxy finds the result."""

from typing import Any

from injectors.served.specs import BadCallError, ToolSpec, check_fields, object_schema
from injectors.text import as_text

RECALL = "recall_result"
RECALL_GROUP = "recall"
"""It comes with `prune`, and is no value of `serve_tools`."""
_MAX_DIGITS = 20
RECALL_TOOL = ToolSpec(
    RECALL,
    "Get back an earlier tool result that now reads [pruned: ...], exactly as it was. Never guess what it said. "
    "Ask for all that you need in one turn.",
    object_schema(
        {
            "id": {"type": "string"},
            "offset": {"type": "integer", "description": "For a part: characters to skip"},
            "length": {"type": "integer", "description": "For a part: characters to return"},
        },
        "id",
    ),
)


def wanted_part(arguments: Any) -> tuple[str, int, int | None]:
    """The id, offset and length in a call of `recall_result`. Raises BadCallError."""
    check_fields(arguments, RECALL_TOOL.parameters, "the call")
    # Some models fill every field, with null or 0 for what they do not mean to give.
    offset, length = (_count(arguments.get(name) or 0, name) for name in ("offset", "length"))
    return as_text(arguments["id"]).strip().lower(), offset, length or None


def _count(value: Any, name: str) -> int:
    digits = as_text(value).removesuffix(".0")
    if not (digits.isdecimal() and len(digits) < _MAX_DIGITS):
        raise BadCallError(f"{name} must be a whole number of characters, 0 or more")
    return int(digits)
