"""The scripted model: the simulated provider, which makes one call of the story in each reply."""

import json
from collections.abc import Mapping
from typing import Any

from proxy.simulator.provider import Answer, Seen
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.sse import frame
from tests.support.provider import StrictProvider

_SCRIPT_TOOL = "exec"


class ScriptedModel(StrictProvider):
    def __init__(self, calls: list[ToolUse]) -> None:
        super().__init__(script=self._say)
        self.steps: list[Seen] = []
        """The agent's own requests, without those for a title and the like."""
        self._calls = calls

    def answer(self, path: str, headers: Mapping[str, str], data: bytes) -> Answer:
        answer = super().answer(path, headers, data)
        if answer.content_type == "text/event-stream" and self.seen[-1].dialect == "responses":
            events = (json.loads(chunk.partition(b"data:")[2]) for chunk in answer.chunks)
            kept = (event for event in events if "function_call_arguments" not in event["type"])
            return answer._replace(chunks=[frame(_for_codex(event), event["type"]) for event in kept])
        return answer

    def _say(self, seen: Seen) -> Say:
        if not (seen.body.get("tools") or _is_code_mode(seen)):
            return Say("Repair calc.py")
        self.steps.append(seen)
        if not (call := self.next_call(seen)):
            return Say("The tests pass.")
        if _is_code_mode(seen) and "." not in call.name:
            call = ToolUse(_SCRIPT_TOOL, f"text(await tools.{call.name}({json.dumps(call.arguments)}));")
        return Say(calls=[call], thinking="On to the next step.")

    def next_call(self, seen: Seen) -> ToolUse | None:
        """A name may be NAMESPACE.TOOL."""
        done = sum(block.kind == "result" for block in seen.blocks)
        return self._calls[done] if done < len(self._calls) else None


def _is_code_mode(seen: Seen) -> bool:
    """Codex then lists its tools in the history, and takes each call as JavaScript."""
    return any(item.get("type") == "additional_tools" for item in seen.items[:1])


def _for_codex(value: Any) -> Any:
    """With the calls of custom tools and those in a namespace, which the simulator does not write."""
    if isinstance(value, list):
        return [_for_codex(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "function_call" and "." in value["name"]:
        return value | dict(zip(("namespace", "name"), value["name"].split("."), strict=True))
    if value.get("type") == "function_call" and value["name"] in (_SCRIPT_TOOL, "apply_patch"):
        kept = {key: value[key] for key in ("id", "call_id", "name", "status")}
        return kept | {"type": "custom_tool_call", "input": value["arguments"]}
    return {key: _for_codex(each) for key, each in value.items()}
