"""`agentbar check`."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from injectors.calls import read_name
from injectors.guards import RULES, WrittenRule
from injectors.sections import undeclared_names
from injectors.served import specs_for
from proxy.cli.tables import print_json
from proxy.config.loading import ConfigError, load_servable, variables_read
from proxy.config.settings import Settings
from proxy.config.tenant import TenantSettings
from proxy.failure import CommandError, explained
from proxy.monitoring.tracing import TracingError, tracer_if_wanted
from proxy.server.expiry import erasure_warning


def check(config: Path | None, flags: dict[str, Any], as_json: bool, pid: int | None = None) -> None:
    with explained(ConfigError):
        settings = load_servable(config, **flags)
        _warn_of_rules(settings)
        if pid:
            _check_variables(pid, variables_read(config))
    if warning := erasure_warning(settings):
        print(f"agentbar: {warning}", file=sys.stderr)
    try:
        tracer_if_wanted()
    except TracingError as error:
        print(f"agentbar: {error}", file=sys.stderr)
    shown = settings.model_dump(mode="json", exclude={"defaults", "tenants"})
    tenants = {name: tenant.model_dump(mode="json") for name, tenant in settings.effective_tenants.items()}
    if as_json:
        print_json(shown | {"tenants": tenants})
        return
    print("\n".join(_lines(shown)))
    for name, tenant in tenants.items():
        print(f"\n[tenants.{name}]\n" + "\n".join(_lines(tenant)))


def print_schema() -> None:
    print_json({"$schema": GenerateJsonSchema.schema_dialect} | Settings.model_json_schema())


def _warn_of_rules(settings: Settings) -> None:
    for place, tenant in settings.tenants_by_place.items():
        undeclared = undeclared_names(tenant, serves_slots=tenant.serves_slots)
        for warning in (*_idle_rules(tenant), *(each.text for each in undeclared)):
            print(f"agentbar: {place}.{warning}", file=sys.stderr)


def _lines(table: dict[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for key, value in table.items():
        if isinstance(value, dict) and value:
            lines += _lines(value, f"{prefix}{key}.")
        elif value is not None:
            lines.append(f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}")
    return lines


def _idle_rules(tenant: TenantSettings) -> Iterator[str]:
    """The rules that load, and cannot do what they seem to say. Each warning starts with its key in the config."""
    if tenant.mode == "observe" and (tenant.enforce or tenant.budget.steps or tenant.budget.usd):
        yield 'mode: with "observe", neither `enforce` nor `budget` refuses anything'
    for rule in RULES:
        if rule.kind in tenant.enforce and all(each.is_idle for each in rule.configured(tenant)):
            yield f"enforce: {rule.kind!r} is listed, and there is no such rule to enforce"
    served = {spec.name for spec in specs_for(tenant.serve_tools, tenant)}
    for name, tool in tenant.tools.items():
        if name in served and (tool.limit or tool.requires):
            yield f"tools.{name}: agentbar serves this tool itself, and no rule applies to it"
        for required in served.intersection(each.tool for each in tool.requires):
            yield f"tools.{name}.requires: no call of the served tool {required} counts; use a flow's `needs`"
        for each in tool.requires:
            if read_name(each.tool).verifies and not (each.result or tenant.tool(each.tool).success_when):
                advice = "give a `result`, or that tool a `success_when`"
                yield f'tools.{name}.requires: a no in words from {each.tool}, such as "Wrong PIN", meets it; {advice}'
    for number, written in enumerate(WrittenRule.configured(tenant)):
        yield from (f"rules[{number}]: {doubt}" for doubt in _doubts_about(written, tenant, served))


def _doubts_about(rule: WrittenRule, tenant: TenantSettings, served: set[str]) -> Iterator[str]:
    if tenant.mode == "observe":
        yield 'with mode = "observe", it refuses nothing'
    for name in sorted(served.intersection(rule.on.tools)):
        yield f"agentbar serves {name} itself, and no rule applies to it"
    for name in (path[1] for path in rule.paths if path[0] == "slots"):
        if name not in tenant.slots:
            yield f'the slot {name} is not declared; if only the app may set it, write set_by = "app"'


def _check_variables(pid: int, names: set[str]) -> None:
    """A process keeps the variables of its start. Raises CommandError, which names those that differ from ours."""
    theirs = _variables_of(pid)
    complaints = [
        f"the environment variable {name} {'has changed since' if name in theirs else 'was not set when'} the proxy "
        'started, and a reload reads no variables; restart it, or keep the key in a file and write "file:PATH"'
        for name in sorted(names)
        if theirs.get(name, "").strip() != os.environ.get(name, "").strip()
    ]
    if complaints:
        raise CommandError("\n".join(complaints))


def _variables_of(pid: int) -> dict[str, str]:
    try:
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    except OSError as error:
        raise CommandError(
            f"cannot read the variables of process {pid}: {error.strerror}; this needs Linux, and the proxy's user"
        ) from error
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}
