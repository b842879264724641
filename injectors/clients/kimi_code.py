"""Kimi Code, and Kimi CLI before it."""

from injectors.clients.profile import WHOLE_LIST, Client

_TIMED = r"(?:Wall time: [\d.]+ seconds\n)?"

CLIENT = Client(
    name="Kimi Code",
    recognised_by={"user-agent": "kimi(?:-code-cli|cli)/", "x-msh-platform": "kimi_"},
    notes=(r"<notification[>\s]", r"(?s:.*)\n</notification>\Z", r"<system>(?s:.*)</system>\Z"),
    summaries=("<system>Previous context has been compacted",),
    # Codex's results open with the same line, and go on with their own frame.
    result_headings=(r"Wall time: [\d.]+ seconds\n(?!Process |Output:|Exit code)",),
    result_trailers=(r"<system>\d+ lines? read from file",),
    failure_openings=(rf"{_TIMED}<system>ERROR: ",),
    declined_openings=(
        rf"{_TIMED}(?:<system>ERROR: (?:Tool execution failed\.</system>\s+)?)?(?:the tool call is rejected by the user"
        r'|tool "\w+" was not run because the user rejected)',
    ),
    running_openings=(rf"{_TIMED}task_id: ([\w-]+)\n(?:\w+: [^\n]*\n){{0,4}}status: running\b",),
    exit_code_statements=(r"^Command failed with exit code: (-?\d+)\.\s*\Z",),
    framing_lines=(r"<system>ERROR: Tool execution failed\.</system>$", "Wall time: ", "Process exited with code "),
    plan_tools={"TodoList": WHOLE_LIST, "SetTodoList": WHOLE_LIST},
)
