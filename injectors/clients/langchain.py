"""LangChain and LangGraph."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="LangChain",
    summaries=(r"Here is a summary of the conversation to date:\n\n",),
    loose_summaries=("(?:Here is a s|S)ummary of (?:the )?(?:previous |earlier )?conversation(?: to date| so far)?:",),
    plan_tools={"write_todos": WHOLE_LIST},
)
