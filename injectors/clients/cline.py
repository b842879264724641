"""Cline, and Roo Code, which is a fork of it."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="Cline",
    recognised_by={"x-title": "(?:cline|roo code)$", "user-agent": "(?:cline|roocode)/"},
    notes=(
        r"\[ERROR\] You did not use a tool",
        r"\[\w+(?: for [^\n]{0,200})?\] Result:",
        r"\[SYSTEM\] ",
        r"# (?:TODO LIST UPDATE REQUIRED|task_progress RECOMMENDED)",
    ),
    user_wrappers=(
        r"<(?:task|user_message|feedback|answer)>(.*?)</(?:task|user_message|feedback|answer)>\s*(?:\Z|<file_content )",
        r"<user_input(?: [^>]{0,200})?>(.*)</user_input>\Z",
    ),
    user_replies=(
        r"The user (?:denied this operation[^\n]{0,80}|has provided feedback[^\n]{0,300})\s+"
        r"(?:The user provided the following feedback:\s+)?<feedback>(.*)</feedback>",
    ),
    environment_statements={
        "cwd": r"<env>\n(?:\d\. .*\n){0,8}?\d\. Working Directory: ((?:/|\w:).{0,300})",
        "os": r"<env>\n(?:\d\. .*\n){0,8}?\d\. Platform: (\w{1,40})",
    },
    result_headings=(r"\[\w+(?: for .{0,300})?\] Result:",),
    failure_openings=("the tool execution failed with the following error", "editor operation failed: "),
    declined_openings=("the user denied this operation",),
    cancelled_openings=(r"skipping tool .{0,300}due to user rejecting a previous tool",),
    empty_results=(r"Found 0 results\.\s*\Z",),
    running_openings=("Command is still running in the user's terminal",),
    exit_code_statements=(r"\A\[Command exited with code (-?\d+)\]$",),
    framing_lines=(
        "The tool execution failed with the following error:$",
        r"\[Command exited with code ",
        r"\[stderr\]$",
    ),
    plan_tools={"update_todo_list": WHOLE_LIST},
)
