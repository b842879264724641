"""`agentbar check`."""

import io
import json
import re
import sys
from pathlib import Path
from typing import Any

from injectors.sections import undeclared_names
from proxy.cli.idle_rules import idle_rules
from proxy.cli.running import check_variables
from proxy.cli.tables import print_json
from proxy.config.loading import ConfigError, load_servable, variables_read
from proxy.config.settings import Settings
from proxy.failure import explained
from proxy.monitoring.tracing import TracingError, tracer_if_wanted
from proxy.server.expiry import erasure_warning

_URL_KEYS = ("store", "upstream")
_IN_A_URL = re.compile(r"(?<=://).*(?=@)|(?<==)[^&]+")


def check(config: Path | None, flags: dict[str, Any], as_json: bool, pid: int | None = None) -> None:
    with explained(ConfigError):
        settings = load_servable(config, **flags)
        _warn_of_rules(settings)
        if pid:
            check_variables(pid, variables_read(config))
    if warning := erasure_warning(settings):
        print(f"agentbar: {warning}", file=sys.stderr)
    try:
        tracer_if_wanted()
    except TracingError as error:
        print(f"agentbar: {error}", file=sys.stderr)
    shown = settings.model_dump(mode="json", exclude={"defaults", "tenants"})
    tenants = {name: tenant.model_dump(mode="json") for name, tenant in settings.effective_tenants.items()}
    shown, tenants = _masked(shown), _masked(tenants)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows has a code page with few characters.
    if as_json:
        print_json(shown | {"tenants": tenants})
        return
    print("\n".join(_lines(shown)))
    for name, tenant in tenants.items():
        print(f"\n[tenants.{name}]\n" + "\n".join(_lines(tenant)))


def _warn_of_rules(settings: Settings) -> None:
    for name, tenant in settings.effective_tenants.items():
        place = f"tenants.{name}" if settings.tenants else "defaults"
        undeclared = undeclared_names(tenant, serves_slots="slots" in tenant.serve_tools)
        for warning in (*idle_rules(tenant), *(each.text for each in undeclared)):
            print(f"agentbar: {place}.{warning}", file=sys.stderr)


def _masked(value: Any, key: str = "") -> Any:
    """The value without secrets. Keys mask themselves, and a URL can hold one as its password or in its query."""
    if isinstance(value, dict):
        return {name: _masked(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [_masked(member) for member in value]
    return _IN_A_URL.sub("****", value) if key in _URL_KEYS and isinstance(value, str) else value


def _lines(table: dict[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for key, value in table.items():
        if isinstance(value, dict) and value:
            lines += _lines(value, f"{prefix}{key}.")
        elif value is not None:
            lines.append(f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}")
    return lines
