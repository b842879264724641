"""The conventions of apps that use no framework."""

from injectors.clients.profile import WHOLE_LIST, Client
from injectors.options import PlanShape

CLIENT = Client(
    name="homemade",
    notes=(
        r"<(?:tool_response|tool_result|function_results|system_reminder|reminder)[>\s]",
        r"OBSERVATION:\n",
    ),
    loose_notes=("(?:Observation|OBSERVATION):",),
    user_wrappers=(r"<(?:user_query|user_request)>(.*)</(?:user_query|user_request)>\Z",),
    result_headings=("(?:OBSERVATION|Observation):",),
    plan_tools={"rewrite_todo_list": WHOLE_LIST, "update_todo_status": PlanShape(id="id || todo_id")},
)
