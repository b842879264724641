"""Writes logs in the forms of Claude Code and Codex."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from proxy.wire.slices import Json

START = 1_780_000_000


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def call(name: str, command: str) -> Json:
    return {"type": "tool_use", "id": name, "name": "Bash", "input": {"command": command}}


def result(name: str, output: Any, is_error: bool = False) -> Json:
    return {"type": "tool_result", "tool_use_id": name, "content": output, "is_error": is_error}


class Log:
    def __init__(self, name: str, model: str) -> None:
        self.name, self.model = name, model
        self.lines: list[Json] = []
        self.now: float = START

    def save(self, file: Path) -> Path:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self.lines), encoding="utf-8")
        return file


class ClaudeLog(Log):
    def __init__(self, name: str = "one", model: str = "claude-sonnet-4-6") -> None:
        super().__init__(name, model)
        self.last: str | None = None
        self.common: Json = {"isSidechain": False, "cwd": "/srv/app", "sessionId": name}
        self.lines.append({"type": "file-history-snapshot", "messageId": "m", "snapshot": {}})

    def line(self, kind: str, **fields: Any) -> str:
        uuid = f"{self.name}-{len(self.lines)}"
        line = {"type": kind, "parentUuid": self.last, "uuid": uuid} | self.common
        self.lines.append(line | {"timestamp": iso(self.now)} | fields)
        self.last = uuid
        return uuid

    def user(self, content: Any, **fields: Any) -> str:
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, *blocks: Json, tokens: int = 20_000, usage: Json | None = None) -> list[str]:
        """A line for each block, whose ids it returns."""
        usage = usage or {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": tokens}
        message = {"id": f"msg_{len(self.lines)}", "role": "assistant", "model": self.model, "usage": usage}
        return [self.line("assistant", message=message | {"content": [block]}) for block in blocks]

    def run(self, command: str, output: Any, is_error: bool = False) -> None:
        self.reply(call(name := f"toolu_{len(self.lines)}", command))
        self.now += 5
        self.user([result(name, output, is_error)])


class CodexLog(Log):
    def __init__(self, name: str = "one", model: str = "gpt-5.1-codex") -> None:
        super().__init__(name, model)
        self.total = 0
        self.line("session_meta", id=name, base_instructions={"text": "You are Codex."})
        self.line("turn_context", model=model)

    def line(self, kind: str, /, **payload: Any) -> None:
        self.lines.append({"timestamp": iso(self.now), "type": kind, "payload": payload})

    def says(self, role: str, words: str) -> None:
        kind = "output_text" if role == "assistant" else "input_text"
        self.line("response_item", type="message", role=role, content=[{"type": kind, "text": words}])

    def call(self, name: str) -> None:
        self.line("response_item", type="function_call", call_id=name, name="exec_command", arguments='{"cmd":"ls"}')

    def output(self, name: str) -> None:
        self.line("response_item", type="function_call_output", call_id=name, output="a.txt")

    def count(self, tokens: int, read: int = 0) -> None:
        self.total += tokens
        last = {"input_tokens": tokens, "cached_input_tokens": read}
        info = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": last}
        for _ in range(2):  # Codex repeats it.
            self.line("event_msg", type="token_count", info=info)
