"""Points Claude Code at the proxy. What it does behind a base URL was seen with version 2.1.358."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from proxy.failure import CommandError
from proxy.launch.config_files import merged, parse_json, read, table_at, text_at
from proxy.launch.start import (
    ANTHROPIC,
    NO_PROXY_VARIABLES,
    Launch,
    Start,
    first_of,
    is_on,
    network_in,
    spares_loopback,
)

_BASE_URL = "ANTHROPIC_BASE_URL"
_HOST = "api.anthropic.com"
_CLOUDS = {
    "CLAUDE_CODE_USE_VERTEX": "ANTHROPIC_VERTEX_BASE_URL",
    "CLAUDE_CODE_USE_FOUNDRY": "ANTHROPIC_FOUNDRY_BASE_URL",
}
_UNREAD_CLOUDS = ("BEDROCK", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_PROXIES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")  # It takes the first for every scheme.
_SOURCES = ("user", "project", "local")
_MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
_DOCTOR_SECONDS = 60

# Without this it takes our port for a gateway, and drops its organisation's managed settings, deny rules and all.
# With it, any base URL is taken for Anthropic's, and a gateway's key would be sent there too.
_FIRST_PARTY = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"
_STREAMS_TOOL_INPUT = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
# Background sessions live in a daemon, which would keep our port after it has closed.
_NO_BACKGROUND = "CLAUDE_CODE_DISABLE_AGENT_VIEW"


def _prepare(start: Start) -> None:
    """The `env` of its settings wins over a variable, `--settings` over its files, and managed settings over all."""
    _refuse_background(start)
    flagged, managed = _flagged_settings(start), _managed_variables(start)
    sources = start.option("--setting-sources").split(",") if start.options("--setting-sources") else _SOURCES
    stated = _stated_variables(start, sources) | table_at(flagged, "env") | managed
    variables = start.variables | stated
    name = next((url for switch, url in _CLOUDS.items() if _is_set(variables, switch)), _BASE_URL)
    url = text_at(variables, name) or (ANTHROPIC if name == _BASE_URL else "")
    if reason := _obstacle(start, name, url, variables, sources):
        start.leave_alone(reason)
        return
    start.upstreams[name] = url
    start.variables[_NO_BACKGROUND] = "1"
    start.network |= network_in(stated)
    start.use_proxy(first_of(variables, _PROXIES))
    ours = {name: start.machine.through(url), **start.no_proxy()}
    if name == _BASE_URL and is_on(url, _HOST):
        without_us = dict(start.variables)
        start.variables[_FIRST_PARTY] = "1"
        start.variables.setdefault(_STREAMS_TOOL_INPUT, "1")
        _check_policy(start, _has_foreign_key(variables), without_us, start.variables | ours)
    else:
        _drop_first_party(start)
    if not ours.keys().isdisjoint(stated):
        settings = json.dumps(merged(flagged, {"env": ours}))
        start.set_option("--settings", start.machine.scratch("claude-settings.json", settings))


def prepare_for_a_parent(start: Start) -> None:
    """Any other command may start Claude Code, as a shell or the Agent SDK does, and hand it our variables."""
    if _BASE_URL not in start.upstreams:
        return
    start.variables[_NO_BACKGROUND] = "1"
    try:
        stated, has_policy = _stated_variables(start, _SOURCES) | _managed_variables(start), _has_policy(start)
    except CommandError:  # Claude Code passes over a broken file, and this command may have nothing to do with it.
        stated, has_policy = {}, False
    variables, loss = start.variables | stated, ""
    if first_of(stated, _PROXIES) and not first_of(start.variables, _PROXIES):
        loss = "the company proxy in its settings; export that"
    elif not is_on(start.upstreams[_BASE_URL], _HOST):
        _drop_first_party(start)
    elif _FIRST_PARTY not in start.variables:  # Only the user can know that no descendant names another base URL.
        start.variables.setdefault(_STREAMS_TOOL_INPUT, "1")
        if has_policy or (_has_foreign_key(variables) and shutil.which("claude", path=variables.get("PATH", ""))):
            loss = f"any settings of your organisation's; if it names no other base URL, give it {_FIRST_PARTY}=1"
        else:
            start.notes.append("if this command starts Claude Code, that fetches no organisation's settings")
    if loss:
        del start.upstreams[_BASE_URL]
        start.notes.append(f"{_BASE_URL} is left alone, since a Claude Code that this starts would lose {loss}")


def _refuse_background(start: Start) -> None:
    if start.has("--bg", "--background", "--tmux") or start.arguments[:1] in (["agents"], ["attach"], ["respawn"]):
        raise CommandError(
            "a background or tmux session of Claude Code outlives the command, and so the proxy of `agentbar run`; "
            f"start `agentbar serve --upstream {ANTHROPIC}`, and set {_BASE_URL} and {_FIRST_PARTY}=1 "
            "on that command only, never in a shell's profile"
        )


def _obstacle(start: Start, name: str, url: str, variables: dict[str, Any], sources: Collection[str]) -> str:
    """Why its traffic cannot go through us, if it cannot."""
    managed = _managed_variables(start)
    no_proxy = first_of(managed, NO_PROXY_VARIABLES)
    if cloud := next((each for each in _UNREAD_CLOUDS if _is_set(variables, f"CLAUDE_CODE_USE_{each}")), ""):
        return f"with CLAUDE_CODE_USE_{cloud}, Claude Code uses an API that we do not read"
    if not url:
        return f"{name} does not name Claude Code's host"
    if variables.get("CLAUDE_CODE_CLIENT_CERT"):
        return "Claude Code shows a client certificate, which we cannot"
    if name in managed:
        return f"Claude Code's managed settings set {name}"
    if no_proxy and first_of(variables, _PROXIES) and not spares_loopback(no_proxy):
        return "Claude Code's managed settings send 127.0.0.1 through a company proxy"
    in_project = _stated_variables(start, set(sources) - {"user"})
    if (name in in_project or network_in(in_project)) and not _trusts_project(start):
        return "this project's settings say where requests go, and Claude Code does not trust it yet"
    return ""


def _drop_first_party(start: Start) -> None:
    if start.variables.pop(_FIRST_PARTY, None):
        start.notes.append(f"{_FIRST_PARTY} is not passed on, since the base URL is not Anthropic's")


def _has_foreign_key(variables: dict[str, Any]) -> bool:
    """With such a key, Claude Code behind us fetches no policy, and goes by the one that it has stored."""
    key = text_at(variables, "ANTHROPIC_API_KEY")
    return bool(key) and not key.startswith("sk-ant-")


def _check_policy(start: Start, has_foreign_key: bool, without_us: dict[str, str], with_us: dict[str, str]) -> None:
    """`_FIRST_PARTY` is not documented. So each version fetches any policy without us, and is asked if it keeps it."""
    version = hashlib.sha256(_output(start, "--version", without_us)).hexdigest()[:12]
    asked = start.folder("XDG_CACHE_HOME", ".cache") / "agentbar" / f"claude-{version}"
    if has_foreign_key or not asked.exists():
        _fetches_policy(start, without_us)
        with suppress(OSError):
            asked.mkdir(parents=True)
    if _has_policy(start) and not _fetches_policy(start, with_us) and _fetches_policy(start, without_us) is not False:
        raise CommandError(
            "your organisation manages Claude Code's settings, and `claude doctor` does not confirm that they stay in "
            "force behind a proxy; update Claude Code, check that its key is Anthropic's, or run it without agentbar"
        )


def _fetches_policy(start: Start, variables: dict[str, str]) -> bool | None:
    """None where `claude doctor` does not say. It stores what it fetches."""
    _, heading, rest = _output(start, "doctor", variables).partition(b"Managed settings (remote):")
    return b"not fetched" not in rest.partition(b"\n")[0] if heading else None


def _output(start: Start, argument: str, variables: dict[str, str]) -> bytes:
    program, *package = start.program
    command = [start.directory / program if "/" in program else program, *package, argument]
    # Older versions start a project's MCP servers for `doctor`, trusted or not. But `npx` may find its package there.
    folder = start.directory if package else start.home
    try:
        return subprocess.run(
            command, env=start.network | variables, cwd=folder, input=b"", capture_output=True, timeout=_DOCTOR_SECONDS
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""


def _has_policy(start: Start) -> bool:
    return bool(read(_own_folder(start) / "remote-settings.json"))


def _flagged_settings(start: Start) -> dict[str, Any]:
    given = start.option("--settings")
    if not given or given.lstrip().startswith("{"):
        return parse_json(given, "--settings")
    if not (file := start.directory / given).is_file():
        raise CommandError(f"cannot read {given}: --settings takes JSON or a regular file")
    return read(file)


def _stated_variables(start: Start, sources: Collection[str]) -> dict[str, Any]:
    files = [
        ("user", _global_config(start)),
        ("user", _own_folder(start) / "settings.json"),
        ("project", start.directory / ".claude" / "settings.json"),
        ("local", start.directory / ".claude" / "settings.local.json"),
    ]
    return merged(*(table_at(read(file), "env") for source, file in files if source in sources))


def _managed_variables(start: Start) -> dict[str, Any]:
    files = [_MANAGED / "managed-settings.json", *sorted(_MANAGED.glob("managed-settings.d/*.json"))]
    return merged(*(table_at(read(file), "env") for file in (*files, _own_folder(start) / "remote-settings.json")))


def _trusts_project(start: Start) -> bool:
    """Until then it sends no key where a project says, and so must we not."""
    projects = table_at(read(_global_config(start)), "projects")
    folders = (start.directory, *start.directory.parents)
    accepted = any(table_at(projects, str(folder)).get("hasTrustDialogAccepted") for folder in folders)
    return accepted or start.directory == start.home or start.has("-p", "--print")


def _own_folder(start: Start) -> Path:
    return start.folder("CLAUDE_CONFIG_DIR", ".claude")


def _global_config(start: Start) -> Path:
    return start.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def _is_set(variables: dict[str, Any], name: str) -> bool:
    return str(variables.get(name)).strip().lower() in ("1", "true", "yes", "on")


LAUNCH = Launch("claude", ("@anthropic-ai/claude-code",), _prepare, "--resume {id}")
