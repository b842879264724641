"""Makes a call of a reply whose words were held to a tool's schema, for servers that ignore `tool_choice`."""

from typing import NamedTuple

from proxy.dialects.base import Dialect
from proxy.dialects.metadata import ended_by_choice
from proxy.dialects.parts import Part, parse_arguments, words_of
from proxy.wire.slices import Json, as_object


def reply_schema(tool: str, parameters: Json) -> Json:
    """The tool's own schema, or that of a whole call where it has an argument called `name`.

    A model begins a call with `{"name": TOOL`, and would so give the tool's name as that argument.
    """
    if "name" not in as_object(parameters.get("properties")):
        return parameters or {"type": "object"}
    referred_to = {key: parameters[key] for key in ("$defs", "definitions") if key in parameters}
    properties = {"name": {"type": "string", "enum": [tool]}, "arguments": parameters}
    return {"type": "object", "properties": properties, "required": list(properties)} | referred_to


class ForcedCall(NamedTuple):
    dialect: Dialect
    tool: str
    id: str

    def made_of(self, body: Json) -> Json | None:
        """The reply with its words as the call. None where they are no arguments, or it has a call already."""
        dialect = self.dialect
        if dialect.calls_in(body) or not ended_by_choice(body, dialect.name):
            return None
        words = words_of(list(dialect.parts_in(body)))
        # The grammar of llama.cpp allows a thought first, and a fence.
        text = words.rpartition("</think>")[2].strip().removeprefix("```json").strip("`")
        if not text.strip() or not isinstance(arguments := parse_arguments(text), dict):
            return None
        if arguments.get("name") == self.tool and isinstance(arguments.get("arguments"), dict):
            arguments = arguments["arguments"]
        return dialect.with_call(body, Part("call", id=self.id, name=self.tool, value=arguments))
