"""Hermes Agent. Its tools answer in JSON."""

from injectors.clients.profile import WHOLE_LIST, Client

_AS_ERROR = r'(?:\{(?:"\w+": ?(?:""|-?\d+|false|null), ?){0,4}"error": ?")?'

CLIENT = Client(
    name="Hermes",
    recognised_by={"user-agent": "hermes-?(?:agent|cli)/", "x-title": "hermes agent$"},
    notes=(
        r"\[Your active task list was preserved across context compression\]",
        r"\[(?:System|SYSTEM|System note): ",
        r"\[IMPORTANT: Background process ",
        "You've reached the maximum number of tool-calling iterations",
    ),
    summaries=(r"\[CONTEXT (?:COMPACTION|SUMMARY)",),
    declined_openings=(
        rf"{_AS_ERROR}BLOCKED(?: \(hardline\)|: (?:User denied|Command (?:flagged|denied)|approval required))",
    ),
    cancelled_openings=(r"\[Tool execution (?:cancelled|skipped) ",),
    running_openings=(r'\{"output": ?"Background process started", ?"session_id": ?"([\w-]+)"',),
    plan_tools={"todo": WHOLE_LIST, "todo_list": WHOLE_LIST},
)
