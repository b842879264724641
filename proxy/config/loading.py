"""Reads settings from the file, the environment and flags, and explains each mistake."""

import codecs
import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from proxy.config.settings import Settings, inherit
from proxy.config.tenant import TenantSettings

_PREFIX = "AGENTBAR_"
_TABLES = ("defaults", "tenants")
_TENANT_VARIABLES = ("upstream", "mode", "placement", "refresh", "inject", "timezone", "max_block_chars", "holdout")


class ConfigError(ValueError):
    """One line for each mistake: where it is, the key, and what to do. Never a value, which could be a key."""


def config_path(path: str | Path | None) -> Path | None:
    given = path or os.environ.get(f"{_PREFIX}CONFIG")
    return Path(given).expanduser() if given else None


def load_settings(path: str | Path | None = None, **flags: Any) -> Settings:
    """`flags` beat `AGENTBAR_*` variables, which beat the file. They are top-level keys, and `upstream`."""
    file = config_path(path)
    values, origins = _read(file) if file else {}, {}
    names = (*(name for name in Settings.model_fields if name not in _TABLES), *_TENANT_VARIABLES)
    given = {name: (os.environ.get(_PREFIX + name.upper()) or None, _PREFIX + name.upper()) for name in names}
    # Kubernetes sets this for a service named agentbar.
    given = {name: each for name, each in given.items() if name != "port" or not str(each[0]).startswith("tcp://")}
    given |= {name: (value, f"--{name}") for name, value in flags.items() if value is not None}
    for name, (value, origin) in given.items():
        if value is not None:
            key = ("defaults", name) if name in TenantSettings.model_fields else (name,)
            values = inherit(values, {"defaults": {name: value}} if len(key) == 2 else {name: value})
            origins[key] = origin
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        mistakes = (_explain(each, values, origins, file) for each in error.errors())
        raise ConfigError("\n".join(dict.fromkeys(filter(None, mistakes)))) from None


def load_servable(path: str | Path | None = None, **flags: Any) -> Settings:
    """Settings in which every tenant has somewhere to send its requests."""
    settings = load_settings(path, **flags)
    try:
        settings.check_upstreams()
    except ValueError as error:
        raise ConfigError(f"{file}: {error}" if (file := config_path(path)) else str(error)) from None
    return settings


def _read(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise ConfigError(f"{file}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{file}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        advice = "; put a Windows path in single quotes" if "\\" in str(error) or "hex" in str(error) else ""
        raise ConfigError(f"{file}: is not valid TOML: {error}{advice}") from None


def _explain(error: ErrorDetails, values: Any, origins: Mapping[Any, str], file: Path | None) -> str:
    place = tuple(step for step in error["loc"] if step != "[key]")
    if place[:1] == ("tenants",) and not _is_written(values, place) and _is_written(values, ("defaults", *place[2:])):
        return ""  # It is inherited, and named where it stands.
    if error["type"] == "too_short" and error.get("ctx", {}).get("actual_length") == 0 and error["input"]:
        return ""  # Its members were refused, and each is named.
    complaint = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        complaint = f"unknown key; {_suggestion(place)}"
    elif error["type"] == "literal_error" and isinstance(error["input"], str):
        close = get_close_matches(error["input"].lower(), error.get("ctx", {}).get("expected", "").split("'")[1::2], 1)
        complaint += f"; did you mean {close[0]!r}?" if close else ""
    elif error["type"] == "tuple_type":
        complaint = "expected a list, in square brackets"
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    return ": ".join(filter(None, [origins.get(place) or (str(file) if file else ""), key, complaint]))


def _is_written(values: Any, place: tuple[int | str, ...]) -> bool:
    try:
        for step in place:
            values = values[step]
    except (LookupError, TypeError):
        return False
    return True


def _suggestion(place: tuple[int | str, ...]) -> str:
    model: type[BaseModel] = Settings
    for step in place[:-1]:
        if step in model.model_fields:
            model = _model_in(model.model_fields[str(step)].annotation) or model
    key = str(place[-1])
    if model is Settings and key in TenantSettings.model_fields:
        return "it belongs under [defaults] or a tenant"
    if model is not Settings and key in Settings.model_fields:
        return "it belongs at the top of the file, before any [table]"
    close = get_close_matches(key.lower(), list(model.model_fields), 1)
    return f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(model.model_fields)}"


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
