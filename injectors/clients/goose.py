"""Goose."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="Goose",
    failure_openings=("the tool call returned the following error",),
    framing_lines=("The tool call returned the following error:$",),
)
