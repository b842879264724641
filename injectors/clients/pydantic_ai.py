"""pydantic-ai."""

from injectors.clients.profile import Client

CLIENT = Client(name="pydantic-ai", notes=(r"Validation feedback:\n",))
