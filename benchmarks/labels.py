"""Labels the failures, red test runs and successful edits of a recorded run, with none of the product's parsers."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_RUNS_TESTS = re.compile(
    r"\b(?:pytest|unittest|jest|vitest|runtests\.py|(?:go|cargo|dotnet|bun|npm|pnpm|yarn|make|mvn|gradlew?|run) test)\b"
)
_RED = re.compile(
    r"^\s*(?:--- FAIL: |FAIL\b|FAILED[ (]|\(fail\) |[1-9]\d* fail\b|test result: FAILED|Tests:? +[1-9]\d* failed)"
    r"|\b[1-9]\d* failed\b.* in [\d.]+s",
    re.M,
)
_PATCHED = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$", re.M)
_SESSION = re.compile(r"Process running with session ID (\d+)")
_REFUSAL = re.compile(
    r"doesn't want to|rejected|aborted by user|interrupted by user|Cancelled: parallel|Sibling tool call"
    r"|Permission (?:to use|for this).{0,400}denied|requires approval|was blocked|hook error",
    re.I | re.S,
)
_EXIT_1 = re.compile(r"(?:Exit code|exited with code) 1\b")
_SEARCH = re.compile(r"(?:^|[\s;&|(])(?:rg|[ef]?grep|pgrep|diff|which|command -v|lsof|test|git .*config) ")
_COMPLAINT = re.compile(r"No such file|error|fatal:|not found", re.I)
_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")


class Exchange(NamedTuple):
    message: int
    call_id: str
    tool: str
    arguments: Any
    text: str


class RedRun(NamedTuple):
    message: int
    """The index of the message that holds the result."""
    call_id: str
    command: str


class Edit(NamedTuple):
    message: int
    call_id: str
    path: str
    """As the call wrote it."""


def failures(run: dict[str, Any]) -> dict[str, bool]:
    """By call id, whether the client flagged the call. Refusals and searches that found nothing are left out."""
    flagged, labels = set(run["meta"]["failed_call_ids"]), {}
    for each in _exchanges(run):
        is_empty_search = (
            _EXIT_1.search(each.text[:200])
            and _SEARCH.search(_command(each))
            and not _COMPLAINT.search(each.text[-300:])
        )
        if each.call_id not in flagged or not (is_empty_search or _REFUSAL.search(each.text[:600])):
            labels[each.call_id] = each.call_id in flagged
    return labels


def red_runs(run: dict[str, Any]) -> list[RedRun]:
    """Test commands whose output holds a red line. One that went to the background counts at the poll that ends it."""
    found: list[RedRun] = []
    sessions: dict[str, tuple[str, str]] = {}
    for each in _exchanges(run):
        arguments = each.arguments if isinstance(each.arguments, dict) else {}
        command, earlier = sessions.pop(str(arguments.get("session_id")), (_command(each), ""))
        if session := _SESSION.search(each.text[:200]):
            sessions[session[1]] = (command, earlier + each.text)
        elif _RUNS_TESTS.search(command) and _RED.search(earlier + each.text):
            found.append(RedRun(each.message, each.call_id, command))
    return found


def edits(run: dict[str, Any]) -> list[Edit]:
    """One for each path of an edit tool's call that the client did not mark as failed."""
    failed = set(run.get("meta", {}).get("failed_call_ids", ()))
    found: list[Edit] = []
    for each in _exchanges(run):
        paths = []
        if each.tool in _EDIT_TOOLS and isinstance(each.arguments, dict):
            paths = [each.arguments.get("file_path") or each.arguments.get("notebook_path")]
        elif each.tool == "apply_patch" and "Success" in each.text:
            paths = _PATCHED.findall(str(each.arguments))
        found += (Edit(each.message, each.call_id, path) for path in paths if path and each.call_id not in failed)
    return found


def shows_red(state: dict[str, Any], red: RedRun) -> bool:
    """Whether the state has a failed check, not since edited, whose words are all in the command."""
    return any(
        check["outcome"] == "failed"
        and not check["edits_since"]
        and all(word in red.command for word in re.findall(r"\w+", check["command"])[:6])
        for check in state["checks"]
    )


def shows_edit(state: dict[str, Any], edit: Edit) -> bool:
    return any(f"/{path}".endswith("/" + edit.path.removeprefix("./").lstrip("/")) for path in state["files"])


def _exchanges(run: dict[str, Any]) -> Iterator[Exchange]:
    """The answered calls of a history in Chat Completions, Messages or Responses form."""
    calls: dict[str, tuple[str, Any]] = {}
    for index, message in enumerate(run["messages"]):
        for call in message.get("tool_calls") or ():
            calls[call["id"]] = (call["function"]["name"], _value(call["function"]["arguments"]))
        if (answered := message.get("tool_call_id", "")) in calls:
            yield Exchange(index, answered, *calls.pop(answered), _text(message["content"]))
        for part in message["content"] if isinstance(message.get("content"), list) else [message]:
            kind, call_id = part.get("type"), part.get("call_id") or part.get("tool_use_id") or part.get("id")
            if kind in ("tool_use", "function_call", "custom_tool_call"):
                calls[call_id] = (part["name"], part["input"] if "input" in part else _value(part["arguments"]))
            elif call_id in calls:
                yield Exchange(index, call_id, *calls.pop(call_id), _text(part.get("output", part.get("content"))))


def _command(exchange: Exchange) -> str:
    arguments = exchange.arguments if isinstance(exchange.arguments, dict) else {}
    return str(arguments.get("command") or arguments.get("cmd") or "")


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or ())
