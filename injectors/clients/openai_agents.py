"""The OpenAI Agents SDK."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="OpenAI Agents SDK",
    failure_openings=(r"tool \S+ not found in agent ", "an error occurred while (?:running the tool|parsing tool)"),
    declined_openings=("tool execution was not approved",),
)
