"""Gemini CLI. Its shell is `run_shell_command`, which states an exit code only where that is not 0."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Gemini CLI",
    recognised_by={"user-agent": r"geminicli[\w.-]*/|.*\bproxy_client=geminicli"},
    notes=(
        r"<(?:session|hook)_context[>\s]",
        r"(?s:(?=.*My operating system is:).*working in the directory:)",
        "System: (?:Please continue|Potential loop detected)",
        r"\[System: You (?:successfully executed a tool|previously (?:generated thoughts|returned an empty))",
        r"### \[System Note: Conversation History Truncated\]",
        "Here is (?:a summary of changes in )?the user's editor context",
        "--- (?:Content from referenced files|End of content) ---",
        r"Content from @\S[^\n]*:\Z",
        r"Background execution update:\n",
    ),
    loose_notes=(r"Please continue\.\Z",),
    user_wrappers=(r"User (?:hints|steering update):\n<user_input>\n(?:- )?(.*?)\n</user_input>.*",),
    summary_requests=(
        "Generate a new <state_snapshot> based on",
        "A previous <state_snapshot> exists in the history",
        "Critically evaluate the <state_snapshot> you just generated",
        "First, reason in your scratchpad. Then, generate the <state_snapshot>",
    ),
    summaries=(r"(?s:<scratchpad>.*</scratchpad>\s*)?(?:```xml\s*)?<state_snapshot>",),
    result_headings=(r"<untrusted_context>\n(?:Output: )?",),
    result_trailers=("</untrusted_context>$", r"Process Group PGID: \d+$"),
    failure_openings=(
        r"params(?:/\S+)? must ",
        "could not find an exact match for 'old_string'",
        "command injection detected: ",
        "command was automatically cancelled because it exceeded the timeout",
    ),
    declined_openings=(
        r"\[Operation Cancelled\] (?:Reason: )?User (?:did not allow|denied|cancelled)",
        r'tool execution (?:for "[^"\n]+" )?denied by policy',
        "command was cancelled by user before it could",
    ),
    empty_results=(r'No (?:matches found for|files found matching) pattern "[^\n]*+\s*\Z',),
    running_openings=(r"Command moved to background \(PID: (\d+)\)",),
    framing_lines=(r"(?:Error|Signal|Background PIDs): \(none\)", "Process Group PGID", r"\(empty\)$"),
    plan_tools={"write_todos": WHOLE_LIST},
    environment_statements={"cwd": r"\A<session_context>(?s:.{0,2000}?)\*\*Workspace Directories:\*\*\n  - (.{1,300})"},
)
