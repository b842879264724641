"""Codex. In code mode it offers one tool, `exec`, whose argument is JavaScript that calls the others."""

import json
import re
from collections.abc import Mapping
from typing import Any

from injectors.clients.codex_scripts import calls_in
from injectors.clients.profile import WHOLE_LIST, Client, ScriptTool
from injectors.values import parsed

_MAX_SCRIPT_LINES = 50
_PLAN_CALL = "tools.update_plan("
_SCRIPT_TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*+"?)|'((?:[^'\\]|\\.)*+)'?|\b(\w++)(?=\s*+:)|,(?=\s*+[]}])""")


def _is_summariser(headers: Mapping[str, str]) -> bool:
    metadata = parsed(headers["x-codex-turn-metadata"]) if "x-codex-turn-metadata" in headers else None
    return isinstance(metadata, dict) and metadata.get("request_kind") == "compaction"


def _outputs(result: str) -> list[Any] | None:
    if not result.startswith("Script completed"):
        return None
    output = result.partition("Output:\n")[2].strip()
    commands = [line for line in output.split("\n", _MAX_SCRIPT_LINES) if line.startswith('{"chunk_id"')]
    return [parsed(line) for line in commands] or [output]


def _plan_arguments(script: str) -> Any:
    def as_json(token: re.Match[str]) -> str:
        if token[2] is not None:
            return json.dumps(token[2].replace("\\'", "'"))
        return token[1] or (f'"{token[3]}"' if token[3] else "")

    source = _SCRIPT_TOKEN.sub(as_json, script.rpartition(_PLAN_CALL)[2][:20_000].lstrip())
    try:
        return parsed(source[: json.JSONDecoder().raw_decode(source)[1]])
    except (ValueError, RecursionError):
        return None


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
    script_tool=ScriptTool("exec", _outputs, _plan_arguments, _PLAN_CALL, calls_in),
)
