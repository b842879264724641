"""Points Codex at the proxy, by `-c` overrides. Its provider keeps its name, which saved sessions are listed by."""

import tomllib
from typing import Any

import orjson

from proxy.launch.start import OPENAI, Launch, Start, merged, table_at, text_at

_CHATGPT = "https://chatgpt.com/backend-api/codex"
_CHATGPT_HEADER = "chatgpt-account-id"


def _prepare(start: Start) -> None:
    config, through = _config(start), start.machine.through
    name = text_at(config, "model_provider") or "openai"
    if name == "openai":
        # Not OPENAI_BASE_URL, which Codex ignores. That may be set for another vendor, who must not get its log-in.
        key, url = "openai_base_url", text_at(config, "openai_base_url")
    elif provider := table_at(config, "model_providers", name):
        key, url = f"model_providers.{name}.base_url", text_at(provider, "base_url")
    else:
        start.notes.append(f"Codex's built-in provider {name} cannot be pointed at the proxy, so it gets no blocks")
        return
    # Each request tells how Codex is logged in. Its files may not, and a log-in can happen during the run.
    base = through(url) if url else through(OPENAI, {_CHATGPT_HEADER: _CHATGPT})
    # After the user's own, to win over them, and beside them, since those after a subcommand replace those before.
    at = max((place.stop for _, place in start.options("-c", "--config")), default=0)
    start.arguments[at:at] = ["-c", f"{key}={_toml_string(base)}"]


def _config(start: Start) -> dict[str, Any]:
    """A project's own file is left out, as Codex lets it choose no provider."""
    home, read = start.folder("CODEX_HOME", ".codex"), start.machine.read
    overrides = merged(*(_override(text) for text, _ in start.options("-c", "--config")))
    files = read(home / "config.toml") if "--ignore-user-config" not in start.arguments else {}
    if profile := start.option("-p", "--profile") or text_at(merged(files, overrides), "profile"):
        files = merged(files, table_at(files, "profiles", profile), read(home / f"{profile}.config.toml"))
    return merged(files, overrides)


def _toml_string(text: str) -> str:
    """An argument can hold bytes that are not UTF-8, which TOML cannot."""
    return orjson.dumps(text.encode(errors="replace").decode()).decode()


def _override(text: str) -> dict[str, Any]:
    key, _, value = text.partition("=")
    for written in (value, _toml_string(value.strip())):  # What is not TOML is a string.
        try:
            return tomllib.loads(f"{key}={written}")
        except tomllib.TOMLDecodeError:
            continue
    return {}


LAUNCH = Launch("codex", ("@openai/codex",), _prepare, "resume {id}")
