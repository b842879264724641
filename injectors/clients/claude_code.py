"""Claude Code."""

from injectors.clients.profile import WHOLE_LIST, Client, CreatesItem, ListsItems
from injectors.options import PlanShape

CLIENT = Client(
    name="Claude Code",
    recognised_by={"user-agent": "claude-cli/", "x-claude-code-session-id": "."},
    flagging_shell="Bash",
    ignores_errexit=True,  # https://github.com/anthropics/claude-code/issues/90611, of 2.1.251
    id_header="x-claude-code-session-id",
    subagent_header="x-claude-code-agent-id",
    notes=(
        r"<(?:local-command-\w+|command-(?:name|message)|bash-(?:input|stdout|stderr)|ide_\w+|task-notification)[>\s]",
        r"\[Request interrupted by user",
        r"Caveat: The messages below",
        r"Tool loaded\.$",
        r"Base directory for this skill:",
        r"Stop hook feedback:",
        r"\[Image(?: source)?: [^\n]{1,400}\]$",
        r"\[SYSTEM NOTIFICATION - NOT USER INPUT\]",
    ),
    user_wrappers=(
        # A slash command that prompts the model. One that the client runs by itself has its name first.
        r"<command-message>[^<]*</command-message>\s*<command-name>([^<]*)</command-name>"
        r"(?:\s*<command-args>(.*)</command-args>)?\s*\Z",
        r"(Implement the following plan:.*)\nIf you need specific details from before exiting plan mode",
    ),
    loose_notes=(r"Continue from where you left off\.$",),
    interjections=(
        r"The user sent a new message while you were working:\s(.*?)"
        r"(?:\n\n(?:IMPORTANT: After completing your|This is how Claude Code surfaces).*)?\Z",
    ),
    user_replies=(r"The user doesn't want to proceed with this tool use\.[^\n]{0,300} the user said:\s(.*)",),
    summary_requests=(
        "CRITICAL: Respond with TEXT ONLY",
        "Your task is to create a detailed summary of the conversation",
    ),
    summaries=("This session is being continued",),
    result_trailers=("Shell cwd was reset to ",),
    failure_openings=("task not found$",),
    unflagged_failures=("Task not found",),
    declined_openings=(
        "the user doesn't want to (?:proceed with this|take this action)",
        r"\[request interrupted by user",
        r"(?:<tool_use_error>)?permission to use (?s:.{1,2000}?) has been denied",
        "permission for this (?:action|tool use) (?:was|has been) denied",
        r"claude requested permissions to .{1,500}, but you haven't granted it",
        r"this command requires approval\s*\Z",
    ),
    cancelled_openings=("(?:<tool_use_error>)?(?:sibling tool call errored|cancelled: parallel tool call)",),
    empty_results=(r"No (?:matches|files) found(?:\s+Found 0 total occurrences across 0 files\.)?\s*\Z",),
    running_openings=(
        r"Command running in background with ID: ([\w-]+)",
        r"Command was manually backgrounded by user with ID: ([\w-]+)",
        r"<retrieval_status>\w+</retrieval_status>\s+<task_id>([\w-]+)</task_id>\s+<task_type>\w+</task_type>"
        r"\s+<status>running<",
    ),
    running_lines={
        "Command did not complete within its ": r"\w+ timeout and was moved(?: to the background \(ID: ([\w-]+))?"
    },
    exit_code_statements=(r"^<status>\w+</status>\s+<exit_code>(-?\d+)</exit_code>$",),
    plan_tools={
        "TodoWrite": WHOLE_LIST,
        "TaskCreate": CreatesItem(PlanShape(content="subject"), r"Task #(\w+) created"),
        "TaskUpdate": PlanShape(id="taskId", content="subject"),
        "TaskList": ListsItems(
            r"#(?P<id>\w+) \[(?P<status>\w+)\] (?P<content>.*?)(?: \[blocked by [^]\n]{1,200}\])?$", "No tasks found"
        ),
        "TaskGet": ListsItems(r"\ATask #(?P<id>\w+): (?P<content>.*)\nStatus: (?P<status>\w+)"),
    },
    environment_statements={
        "cwd": r"# Environment update\n(?: - .*\n){0,8}? - Primary working directory: (.{1,300}?)(?: \(was .*)?$"
    },
    directory_resets=("Shell cwd was reset", "<persisted-output>"),
)
