"""Each agent: how it is set up without telemetry, and how an act is written for its tools."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.live.story import PLAN, REQUEST, Act
from proxy.simulator.replies import ToolUse

KEY = "dummy-key"
UPSTREAM = "UPSTREAM"
"""In variables and files, it stands for the scripted upstream's address."""


class Agent(NamedTuple):
    package: str
    command: tuple[str, ...]
    call: Callable[[Act, Path], ToolUse | None]
    """None where it has no tool for the act."""
    variables: Mapping[str, str]
    files: Mapping[str, str] = {}
    """In its home folder."""


def _claude(act: Act, project: Path) -> ToolUse:
    todos = [{"content": each, "activeForm": each, "status": act.subject} for each in PLAN]
    edit = {"file_path": f"{project}/calc.py", "old_string": act.subject, "new_string": act.replacement}
    return {
        "plan": ToolUse("TodoWrite", {"todos": todos}),
        "read": ToolUse("Read", {"file_path": f"{project}/{act.subject}"}),
        "shell": ToolUse("Bash", {"command": act.subject}),
        "edit": ToolUse("Edit", edit),
    }[act.kind]


def _codex(act: Act, project: Path) -> ToolUse:
    patch = f"*** Begin Patch\n*** Update File: calc.py\n@@\n-{act.subject}\n+{act.replacement}\n*** End Patch"
    return {
        "plan": ToolUse("update_plan", {"plan": [{"step": each, "status": act.subject} for each in PLAN]}),
        "read": ToolUse("exec_command", {"cmd": f"cat {act.subject}"}),
        "shell": ToolUse("exec_command", {"cmd": act.subject, "yield_time_ms": 30_000}),
        "edit": ToolUse("apply_patch", patch),
    }[act.kind]


def _gemini(act: Act, project: Path) -> ToolUse:
    edit = {"file_path": "calc.py", "instruction": "Fix it", "old_string": act.subject, "new_string": act.replacement}
    return {
        "plan": ToolUse("write_todos", {"todos": [{"description": each, "status": act.subject} for each in PLAN]}),
        "read": ToolUse("read_file", {"file_path": act.subject}),
        "shell": ToolUse("run_shell_command", {"command": act.subject}),
        "edit": ToolUse("replace", edit),
    }[act.kind]


def _opencode(act: Act, project: Path) -> ToolUse:
    todos = [{"content": each, "status": act.subject, "priority": "high"} for each in PLAN]
    return {
        "plan": ToolUse("todowrite", {"todos": todos}),
        "read": ToolUse("read", {"filePath": f"{project}/{act.subject}"}),
        "shell": ToolUse("bash", {"command": act.subject, "description": "Run the tests"}),
        "edit": ToolUse(
            "edit", {"filePath": f"{project}/calc.py", "oldString": act.subject, "newString": act.replacement}
        ),
    }[act.kind]


def _qwen(act: Act, project: Path) -> ToolUse | None:
    edit = {"file_path": f"{project}/calc.py", "old_string": act.subject, "new_string": act.replacement}
    return {
        "read": ToolUse("read_file", {"file_path": f"{project}/{act.subject}"}),
        "shell": ToolUse("run_shell_command", {"command": act.subject, "is_background": False}),
        "edit": ToolUse("edit", edit),
    }.get(act.kind)


def _pi(act: Act, project: Path) -> ToolUse | None:
    return {
        "read": ToolUse("read", {"path": act.subject}),
        "shell": ToolUse("bash", {"command": act.subject}),
        "edit": ToolUse("edit", {"path": "calc.py", "edits": [{"oldText": act.subject, "newText": act.replacement}]}),
    }.get(act.kind)


_CODEX_CONFIG = f"""
openai_base_url = "{UPSTREAM}/v1"
check_for_update_on_startup = false
tools.update_plan.enabled = true
analytics.enabled = false
features.plugins = false
"""
_PRIVATE = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
_QWEN_SETTINGS = _PRIVATE | {
    "modelProviders": {"openai": [{"id": "qwen3-coder-plus", "baseUrl": f"{UPSTREAM}/v1", "envKey": "OPENAI_API_KEY"}]},
    "security": {"auth": {"selectedType": "openai"}},
    "model": {"name": "qwen3-coder-plus"},
    "memory": {"enableManagedAutoMemory": False},
}
_OPENCODE_CONFIG = {
    "model": "anthropic/claude-sonnet-4-5",
    "provider": {"anthropic": {"options": {"baseURL": f"{UPSTREAM}/v1", "apiKey": KEY}}},
}
_OPENCODE_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")

AGENTS = {
    "claude": Agent(
        "@anthropic-ai/claude-code",
        ("claude", "--allowedTools", "Bash,Edit,Read,TodoWrite", "--permission-mode", "default", "-p", REQUEST),
        _claude,
        {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_ENABLE_TASKS": "0"},
        {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": UPSTREAM}})},
    ),
    "codex": Agent(
        "@openai/codex",
        ("codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", REQUEST),
        _codex,
        {"CODEX_API_KEY": KEY},
        {".codex/config.toml": _CODEX_CONFIG},
    ),
    "gemini": Agent(
        "@google/gemini-cli",
        ("gemini", "--model", "gemini-2.5-pro", "--approval-mode", "yolo", "--skip-trust", "-p", REQUEST),
        _gemini,
        {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": UPSTREAM},
        {".gemini/settings.json": json.dumps(_PRIVATE)},
    ),
    "opencode": Agent(
        "opencode-ai",
        ("opencode", "run", REQUEST),
        _opencode,
        {f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE_OFF},
        {".config/opencode/opencode.json": json.dumps(_OPENCODE_CONFIG)},
    ),
    "qwen": Agent(
        "@qwen-code/qwen-code",
        ("qwen", "--approval-mode", "yolo", "-p", REQUEST),
        _qwen,
        {"OPENAI_API_KEY": KEY},
        {".qwen/settings.json": json.dumps(_QWEN_SETTINGS)},
    ),
    "pi": Agent(
        "@earendil-works/pi-coding-agent",
        ("pi", "--model", "anthropic/claude-sonnet-4-5", "-p", REQUEST),
        _pi,
        {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        {".pi/agent/models.json": json.dumps({"providers": {"anthropic": {"baseUrl": UPSTREAM}}})},
    ),
}
