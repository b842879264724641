"""Qwen Code, and Gemini CLI, which it is a fork of."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Qwen Code",
    notes=(
        r"<session_context[>\s]",
        "System: (?:Please continue|Potential loop detected)",
        r"(?s:(?=.*My operating system is:).*working in the directory:)",
    ),
    summaries=("<state_snapshot>",),
    failure_openings=(r"params(?:/\S+)? must ", r'tool "[^"]+" is a built-in tool that is disabled'),
    framing_lines=(r"(?:Error|Signal|Background PIDs): \(none\)", "Process Group PGID"),
    plan_tools={"todo_write": WHOLE_LIST},
)
