"""Qwen Code, a fork of Gemini CLI."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Qwen Code",
    recognised_by={"user-agent": "qwencode/"},
    notes=(
        r"<session_context[>\s]",
        "System: (?:Please continue|Potential loop detected)",
        r"(?s:(?=.*My operating system is:).*working in the directory:)",
    ),
    summaries=("<state_snapshot>",),
    failure_openings=(r"params(?:/\S+)? must ", r'tool "[^"]+" is a built-in tool that is disabled'),
    declined_openings=(r"\[Operation Cancelled\] Reason: User (?:did not allow|denied|cancelled)",),
    empty_results=(r'No (?:matches found for|files found matching) pattern "[^\n]*+\s*\Z',),
    framing_lines=(r"(?:Error|Signal|Background PIDs): \(none\)", "Process Group PGID"),
    plan_tools={"todo_write": WHOLE_LIST},
)
