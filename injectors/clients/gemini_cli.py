"""Gemini CLI. Its shell is `run_shell_command`, which states an exit code only where that is not 0."""

import sys
from typing import Any

from injectors.clients.launching import Launch, Start, merged, table_at, text_at
from injectors.clients.profile import WHOLE_LIST, Client

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_KEY = "GEMINI_API_KEY"


def _prepare(start: Start) -> None:
    own, read = start.folder("GEMINI_CLI_HOME", "") / ".gemini", start.machine.read
    settings = merged(read(own / "settings.json"), read(start.directory / ".gemini" / "settings.json"))
    if stays_in_container(start, "GEMINI_SANDBOX", settings):
        return
    folders = (start.directory, *start.directory.parents)
    files = (
        *(folder / name for folder in folders for name in (".gemini/.env", ".env")),
        own / ".env",
        own.parent / ".env",
    )
    file, in_file = next(((each, read(each)) for each in files if start.machine.exists(each)), (None, {}))
    if not start.variables.get(_BASE_URL) and (url := text_at(in_file, _BASE_URL)):
        if file not in files[-2:]:  # A project's counts only if it trusts the folder.
            start.upstreams.pop(_BASE_URL, None)
            start.notes.append(f"{file} sets {_BASE_URL}; export that, and Gemini CLI gets blocks")
            return
        start.upstreams[_BASE_URL] = url
    _keep_its_log_in(start, text_at(settings, "security", "auth", "selectedType"), in_file | start.variables)


def _keep_its_log_in(start: Start, chosen: str, variables: dict[str, Any]) -> None:
    if chosen == "vertex-ai" or (not chosen and variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"):
        if "GOOGLE_VERTEX_BASE_URL" not in start.upstreams:
            start.notes.append("on Vertex, Gemini CLI gets blocks once GOOGLE_VERTEX_BASE_URL names your region's host")
    elif chosen not in ("", "gemini-api-key", "gateway") or variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        start.notes.append("signed in with Google, Gemini CLI uses an API that we do not read, so it gets no blocks")
    elif not chosen and variables.get(_KEY):
        # With a base URL it would choose "gateway" in the key's place, and then refuse that.
        start.variables.setdefault("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key")


def stays_in_container(start: Start, variable: str, settings: dict[str, Any]) -> bool:
    """Leaves every base URL alone if its sandbox is a container, from which our ports cannot be reached."""
    is_flagged = not {"-s", "--sandbox"}.isdisjoint(start.arguments)
    kind = str(start.variables.get(variable) or is_flagged or table_at(settings, "tools").get("sandbox") or "").lower()
    if kind in ("", "0", "false", "sandbox-exec") or (kind in ("1", "true") and sys.platform == "darwin"):
        return False
    start.upstreams.clear()
    start.notes.append("its sandbox is a container, which cannot reach the proxy, so it gets no blocks")
    return True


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
    launch=Launch("gemini", ("@google/gemini-cli",), _prepare, "--resume"),
)
