"""What every served tool has: a description, an answer, and a check of its arguments."""

from typing import Any, NamedTuple

from injectors.text import excerpt


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class Answer(NamedTuple):
    text: str
    refused: bool


class RefusalError(Exception):
    """A call is not carried out. The message tells the model why."""


def object_schema(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def check_fields(value: Any, schema: dict[str, Any], place: str) -> None:
    if not isinstance(value, dict):
        raise RefusalError(f"{place} must be an object")
    if unknown := [key for key in value if key not in schema["properties"]]:
        fields = ", ".join(schema["properties"])
        raise RefusalError(f"{place} has the unknown field {excerpt(unknown[0], 40)!r}; the fields are {fields}")
    for key in schema["required"]:
        if value.get(key) is None:
            raise RefusalError(f"{place} lacks {key}")
