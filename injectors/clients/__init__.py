"""What we know of each client. Every file here that defines a `CLIENT` is found, so a new one needs no other edit.

No pattern here reaches the chain hash, so a new one never costs a live conversation its prefix.
"""

from injectors.clients.known import ANY_CLIENT, CLIENTS, SCRIPT_TOOLS, Phrases, any_of, phrases_for, script_tool_of
from injectors.clients.profile import UNKNOWN, WHOLE_LIST, CreatesItem, ListsItems, PlanTool
