"""Crush."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Crush",
    recognised_by={"user-agent": "(?:charm[ -])?crush/"},
    notes=(r"<system_reminder[>\s]", "Here is the media content from the tool result:"),
    summary_requests=("Provide a detailed summary of our conversation above",),
    result_trailers=(r"<cwd>[^\n]*</cwd>$",),
    failure_openings=(
        "old_string (?:not found in|appears multiple times)",
        "you must read the file before editing it",
        r"file \S+ has been modified since it was last read",
    ),
    failure_endings=("Command was aborted before completion$",),
    declined_openings=(r"user denied permission\s*\Z",),
    cancelled_openings=("tool execution canceled by user",),
    empty_results=(r"No files found\s*\Z",),
    running_openings=(
        r"Background shell started with ID: (\w+)",
        r"Command is taking longer than expected and has been moved to background\.\s+Background shell ID: (\w+)",
    ),
    exit_code_statements=(r"^Exit code (-?\d+)\s+<cwd>[^\n]*</cwd>\s*\Z",),
    framing_lines=(r"exit status \d+$", "<cwd>"),
    plan_tools={"todos": WHOLE_LIST},
)
