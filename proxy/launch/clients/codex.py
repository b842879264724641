"""Points Codex at the proxy, by `-c` overrides. Its provider keeps its name, which saved sessions are listed by."""

import tomllib
from typing import Any

import orjson

from proxy.launch.config_files import merged, read, table_at, text_at
from proxy.launch.start import NO_PROXY_VARIABLES, OPENAI, Launch, Start, first_of, network_in, spares_loopback

_CHATGPT_PATH = "/backend-api/codex"
_CHATGPT = f"https://chatgpt.com{_CHATGPT_PATH}"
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
    if not _follow_its_network(start):
        return
    # Codex uses the routes of ChatGPT's backend only where the base URL ends as that one does.
    path = _CHATGPT_PATH if _seems_on_chatgpt(start, config) else ""
    # Each request tells how Codex is logged in. Its files may not, and a log-in can happen during the run.
    base = through(url) if url else through(OPENAI, {_CHATGPT_HEADER: _CHATGPT}, path)
    # After the user's own, to win over them, and beside them, since those after a subcommand replace those before.
    at = max((place.stop for _, place in start.options("-c", "--config")), default=0)
    start.arguments[at:at] = ["-c", f"{key}={_toml_string(base)}"]


def _follow_its_network(start: Start) -> bool:
    """Its own `.env` wins over the variables, ours too."""
    file = start.folder("CODEX_HOME", ".codex") / ".env"
    start.network |= network_in(read(file))
    no_proxy = first_of(start.network, NO_PROXY_VARIABLES)
    if no_proxy and start.no_proxy() and not spares_loopback(no_proxy):
        start.leave_alone(f"NO_PROXY in {file} lacks 127.0.0.1, and Codex cannot reach us")
        return False
    return True


def _seems_on_chatgpt(start: Start, config: dict[str, Any]) -> bool:
    if start.variables.get("CODEX_API_KEY"):
        return False
    if login := read(start.folder("CODEX_HOME", ".codex") / "auth.json"):
        return not login.get("OPENAI_API_KEY") or login.get("auth_mode") == "chatgpt"
    return text_at(config, "cli_auth_credentials_store") in ("keyring", "auto")


def _config(start: Start) -> dict[str, Any]:
    """A project's own file is left out, as Codex lets it choose no provider."""
    home = start.folder("CODEX_HOME", ".codex")
    overrides = merged(*(_override(text) for text, _ in start.options("-c", "--config")))
    files = read(home / "config.toml") if not start.has("--ignore-user-config") else {}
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
