"""What every served tool has: a description, an answer, and a check of its arguments."""

from typing import Any, NamedTuple

from injectors.text import excerpt


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class ServedResult(NamedTuple):
    text: str
    refused: bool


class BadCallError(Exception):
    """A call is not carried out. The message tells the model why."""


def object_schema(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def check_fields(value: Any, schema: dict[str, Any], subject: str) -> None:
    if not isinstance(value, dict):
        raise BadCallError(f"{subject} must be an object")
    if unknown := [key for key in value if key not in schema["properties"]]:
        fields = ", ".join(schema["properties"])
        raise BadCallError(f"{subject} has the unknown field {excerpt(unknown[0], 40)!r}; the fields are {fields}")
    for key in schema["required"]:
        if value.get(key) is None:
            raise BadCallError(f"{subject} lacks {key}")
