"""CrewAI."""

from injectors.clients.profile import Client

CLIENT = Client(name="CrewAI", failure_openings=("i encountered an error while trying to use the tool",))
