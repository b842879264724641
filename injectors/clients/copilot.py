"""GitHub Copilot."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(name="Copilot", plan_tools={"manage_todo_list": WHOLE_LIST})
