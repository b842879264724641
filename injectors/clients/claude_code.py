"""Claude Code."""

from injectors.clients.profile import WHOLE_LIST, Client, CreatesItem
from injectors.options import PlanShape

CLIENT = Client(
    name="Claude Code",
    id_header="x-claude-code-session-id",
    subagent_header="x-claude-code-agent-id",
    notes=(
        r"<(?:local-command-\w+|command-(?:name|message)|bash-(?:input|stdout|stderr)|ide_\w+|task-notification)[>\s]",
        r"\[Request interrupted by user",
        r"Caveat: The messages below",
        r"Tool loaded\.$",
        r"Base directory for this skill:",
        r"Stop hook feedback:",
        r"Continue from where you left off\.$",
    ),
    summary_requests=(
        "CRITICAL: Respond with TEXT ONLY",
        "Your task is to create a detailed summary of the conversation",
    ),
    summaries=("This session is being continued",),
    failure_openings=("task not found$", "the user doesn't want to proceed with this"),
    unflagged_failures=("Task not found",),
    plan_tools={
        "TodoWrite": WHOLE_LIST,
        "TaskCreate": CreatesItem(PlanShape(content="subject"), r"Task #(\w+) created"),
        "TaskUpdate": PlanShape(id="taskId", content="subject"),
    },
    directory_resets=("Shell cwd was reset",),
)
