"""GitHub Copilot, in the editor and as Copilot CLI."""

from injectors.clients.profile import WHOLE_LIST, Client

_SHELL = r"(?:shell|session)Id: "

CLIENT = Client(
    name="Copilot",
    recognised_by={"user-agent": "copilot/"},
    notes=(r"<(?:system_notification|system_reminder|reminder|skill-context|tools_changed_notice)[>\s]",),
    user_wrappers=(
        r"<current_datetime>[^<]{0,80}</current_datetime>(.*?)(?:\n<(?:system_)?reminder>.*)?\Z",
        r"<(?:context|attachments|editorContext|reminderInstructions)>(?>.*<userRequest>)(.*)</userRequest>\Z",
        r"<userRequest>(.*)</userRequest>\Z",
    ),
    user_replies=(r"The user rejected this tool call\. User feedback: (.*)",),
    failure_openings=(r"tool '[\w.-]+' does not exist\.",),
    declined_openings=(
        "the user rejected this tool call",
        "the user chose to skip the tool call",
        "permission denied and could not request permission from user",
        "permission to run this tool was denied",
    ),
    empty_results=(r"No (?:matches found|files matched the pattern)\.\s*\Z",),
    running_openings=(rf"<command started in (?:detached )?background with {_SHELL}([\w-]+)>",),
    running_lines={"<command with ": rf"{_SHELL}([\w-]+) is still running[^\n]*+\s*\Z"},
    exit_code_statements=(rf"^<(?:{_SHELL}[\w-]+ completed|exited) with exit code (-?\d+)>\s*\Z",),
    framing_lines=(rf"<(?:{_SHELL}[\w-]+ completed|exited) with exit code ",),
    plan_tools={"manage_todo_list": WHOLE_LIST, "update_todo": WHOLE_LIST},
)
