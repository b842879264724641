"""Codex. In code mode it offers one tool, `exec`, whose argument is JavaScript that calls the others."""

from collections.abc import Mapping

from injectors.clients.codex.reach import possible_calls
from injectors.clients.codex.scripts import calls_in, plan_in
from injectors.clients.profile import WHOLE_LIST, Client, ScriptTool
from injectors.text import parsed


def _is_summariser(headers: Mapping[str, str]) -> bool:
    metadata = parsed(headers["x-codex-turn-metadata"]) if "x-codex-turn-metadata" in headers else None
    return isinstance(metadata, dict) and metadata.get("request_kind") == "compaction"


CLIENT = Client(
    name="Codex",
    recognised_by={"user-agent": "codex[_ -]", "originator": "codex"},
    id_header="thread-id",
    parent_header="x-codex-parent-thread-id",
    window_header="x-codex-window-id",
    is_summariser=_is_summariser,
    notes=(
        r"<(?:user_instructions|user_shell_command|turn_aborted|subagent_notification|skill)[>\s]",
        r"# AGENTS\.md instructions",
    ),
    summary_requests=("You are performing a CONTEXT CHECKPOINT COMPACTION",),
    assignments=(r"Message Type: NEW_TASK\n(?:[^\n]*\n){0,8}?Payload:\n?(.*)",),
    summaries=("Another language model started",),
    failure_openings=(
        "script failed$",
        "apply_patch verification failed",
        "unsupported call: ",
        "(?:exec_command|write_stdin) failed(?::| for )",
    ),
    declined_openings=(
        "(?:exec command|patch) rejected(?: by user|: )",
        r"exec_command failed.{0,2000}?Rejected\(",
        r"(?:Wall time: [\d.]+ seconds\n)?aborted by user",
        "this action was rejected due to unacceptable risk",
    ),
    cancelled_openings=(r"aborted\s*\Z",),
    running_openings=(
        r"(?:Chunk ID: \w+\n)?Wall time: [\d.]+ seconds\nProcess running with session ID (\d+)",
        r"Script running with cell ID ([\w:-]+)",
    ),
    framing_lines=("Script (?:failed|error)", "Wall t", "Chunk ID: ", "Original token count: "),
    plan_tools={"update_plan": WHOLE_LIST},
    script_tool=ScriptTool("exec", calls_in, plan_in, possible_calls),
)
