"""Continue. Its shell gives an exit code only where the command also wrote to standard error."""

from injectors.clients.profile import Client
from injectors.options import PlanShape

CLIENT = Client(
    name="Continue",
    recognised_by={"user-agent": "continue(?:-cli)?/"},
    failure_openings=(r"edit at index \d+: ", r"error executing tool \w+: ", r"\w+ failed with the message: "),
    failure_endings=(r"\[Command timed out after \d+ seconds",),
    declined_openings=(r"permission denied by user", "command blocked by security policy"),
    cancelled_openings=("cancelled due to previous tool rejection",),
    empty_results=(r'No matches found for pattern "[^\n]*\s*\Z',),
    exit_code_statements=(r"\AError executing tool \w+: Error \(exit code (-?\d+)\)",),
    plan_tools={"Checklist": PlanShape(items="checklist")},
)
