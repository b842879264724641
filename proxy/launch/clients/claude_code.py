"""Points Claude Code at the proxy."""

import json
from typing import Any

from proxy.launch.start import ANTHROPIC, Launch, Start, merged, table_at, text_at

_BASE_URL = "ANTHROPIC_BASE_URL"


def _prepare(start: Start) -> None:
    """The `env` of its settings wins over a variable, and `--settings` wins over its files."""
    machine, given = start.machine, start.option("--settings")
    start.upstreams.setdefault(_BASE_URL, ANTHROPIC)  # It reads no `.env`.
    flagged = machine.parse(given) or (machine.read(start.directory / given) if given else {})
    if given and not flagged and given.strip() != "{}":
        return  # Its complaint about them must not be lost.
    files = _settings_files(start)
    in_project = any(text_at(files.get(source), "env", _BASE_URL) for source in ("project", "local"))
    if in_project and not text_at(flagged, "env", _BASE_URL) and not _trusts_project(start):
        start.notes.append(f"this project sets {_BASE_URL}, and gets blocks once Claude Code trusts it")
    elif url := text_at(merged(*files.values(), flagged), "env", _BASE_URL):
        settings = merged(flagged, {"env": {_BASE_URL: machine.through(url)}})
        start.set_option("--settings", machine.scratch("claude-settings.json", json.dumps(settings)))


def _settings_files(start: Start) -> dict[str, dict[str, Any]]:
    files = {
        "user": start.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        "project": start.directory / ".claude" / "settings.json",
        "local": start.directory / ".claude" / "settings.local.json",
    }
    sources = start.option("--setting-sources").split(",") if start.options("--setting-sources") else files
    return {source: start.machine.read(file) for source, file in files.items() if source in sources}


def _trusts_project(start: Start) -> bool:
    """Until then it sends no key where a project says, and so must we not."""
    projects = table_at(start.machine.read(start.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"), "projects")
    folders = (start.directory, *start.directory.parents)
    accepted = any(table_at(projects, str(folder)).get("hasTrustDialogAccepted") for folder in folders)
    return accepted or start.directory == start.home or not {"-p", "--print"}.isdisjoint(start.arguments)


LAUNCH = Launch("claude", ("@anthropic-ai/claude-code",), _prepare, "--resume {id}")
