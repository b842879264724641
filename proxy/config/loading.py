"""Reads settings from the file, the environment and flags, and explains each mistake."""

import os
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from pydantic import ValidationError

from proxy.config.credentials import changes_host
from proxy.config.mistakes import Place, mistakes, syntax_mistake
from proxy.config.settings import Settings, inherit
from proxy.config.tenant import TenantSettings
from proxy.config.values import WITHOUT_SECRETS, text_of

_PREFIX = "AGENTBAR_"
_TABLES = ("defaults", "tenants")
_TENANT_VARIABLES = ("upstream", "mode", "placement", "refresh", "inject", "timezone", "max_block_chars", "holdout")
VARIABLES = {
    name: _PREFIX + name.upper() for name in (*Settings.model_fields, *_TENANT_VARIABLES) if name not in _TABLES
}


class ConfigError(ValueError):
    """One line for each mistake: where it is, the key, and what to do. Never a value, which could be a key."""


def config_path(path: str | Path | None) -> Path | None:
    given = path or os.environ.get(f"{_PREFIX}CONFIG")
    return Path(given).expanduser() if given else None


def config_of_run(path: str | None) -> Path | None:
    """Never a file in the project unless it is named, since a config can load code."""
    own = user_config_path("agentbar", appauthor=False) / "agentbar.toml"
    if sys.platform == "darwin" and not own.exists():  # Where most command-line tools look on a Mac too.
        own = Path.home() / ".config" / "agentbar" / "agentbar.toml"
    return config_path(path) or (own if own.is_absolute() and os.path.lexists(own) else None)


def load_settings(path: str | Path | None = None, *, reads_secrets: bool = True, **flags: Any) -> Settings:
    """`flags` beat `AGENTBAR_*` variables, which beat the file. They are top-level keys, and `upstream`."""
    file = config_path(path)
    values = _read(file) if file else {}
    origins: dict[Place, str] = {}
    for name, (value, origin) in _overrides(flags).items():
        if name == "upstream" and _would_move_keys(values, value):
            raise ConfigError(
                f"{origin}: names another host than {file} has its `upstream_key` or `headers` for; "
                "change `upstream` in the file, or take it out of there"
            )
        key = ("defaults", name) if name in TenantSettings.model_fields else (name,)
        values = inherit(values, {"defaults": {name: value}} if len(key) == 2 else {name: value})
        origins[key] = origin
    try:
        return Settings.model_validate(values, context=None if reads_secrets else WITHOUT_SECRETS)
    except ValidationError as error:
        found = ((origins.get(place) or file, line) for place, line in mistakes(error.errors(), values))
        raise ConfigError("\n".join(f"{origin}: {line}" if origin else line for origin, line in found)) from None


def _would_move_keys(values: dict[str, Any], upstream: str) -> bool:
    defaults, tenants = values.get("defaults"), values.get("tenants")
    if not changes_host(defaults, {"upstream": upstream}):
        return False
    tables = [each for each in tenants.values() if isinstance(each, dict)] if isinstance(tenants, dict) else []
    moved = [values["defaults"], *(each for each in tables if "upstream" not in each)]
    return any(each.get("upstream_key") or each.get("headers") for each in moved)


def load_servable(path: str | Path | None = None, *, reads_secrets: bool = True, **flags: Any) -> Settings:
    """Settings in which every tenant has somewhere to send its requests, and no flow waits for a misspelt slot."""
    settings = load_settings(path, reads_secrets=reads_secrets, **flags)
    try:
        settings.check_servable(needs_upstream=reads_secrets)
    except ValueError as error:
        raise ConfigError(f"{file}: {error}" if (file := config_path(path)) else str(error)) from None
    return settings


def variables_read(path: str | Path | None = None) -> set[str]:
    """The names of the variables that the settings depend on: ours, and those that `env:` refers to."""
    file = config_path(path)
    return {*VARIABLES.values(), *_references([_read(file) if file else {}, *(v for v, _ in _overrides({}).values())])}


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _references(member)
    elif isinstance(value, str):
        source, _, name = map(str.strip, value.partition(":"))
        if source == "env":
            yield name


def _overrides(flags: dict[str, Any]) -> dict[str, tuple[Any, str]]:
    """The values that variables and flags give, each with the name of where it came from."""
    given = {name: (os.environ[variable], variable) for name, variable in VARIABLES.items() if os.environ.get(variable)}
    if "port" in given and given["port"][0].startswith("tcp://"):
        del given["port"]  # Kubernetes sets this for a service named agentbar.
    return given | {name: (value, f"--{name}") for name, value in flags.items() if value is not None}


def _read(file: Path) -> dict[str, Any]:
    try:
        text = text_of(file.read_bytes())
    except OSError as error:
        raise ConfigError(f"{file}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{file}: is not UTF-8 text; save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file}: {syntax_mistake(error, text)}") from None
