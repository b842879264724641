"""The settings that decide what a block says."""

import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import jmespath
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from injectors.text import names_in

DEFAULT_SECTIONS = (
    "time", "goal", "todos", "flow", "slots", "checks", "files", "jobs", "done_items", "tools", "errors", "loops",
    "environment", "handoff",
)  # fmt: skip

# What is quoted already, or is an index, is matched only to be passed over.
_BARE_WORD = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`|\[[-\d:]*]|(?P<word>-?\d+\.\d+|[^\s.,:()\[\]{}<>=!&|*?@"'`]+)""")
_RESULT_OF = re.compile(r'\bresults\."?([\w*-]+)')


@lru_cache(maxsize=4096)
def names_tool(written: str, tool: str) -> bool:
    """Whether a name in the settings means this tool. `*` is a wildcard, and the tool may have a prefix."""
    pattern = written.replace("[", "[[]").replace("?", "[?]")
    prefixes = ["", "*__", "*[./:]", "mcp_[!_]*_"]
    if "_" in written:  # Copilot writes `shop-get_order`, but the tool `get-order` is not `order`.
        prefixes.append("*-")
    return any(fnmatchcase(tool, prefix + pattern) for prefix in prefixes)


@lru_cache(maxsize=4096)
def _closest_first(names: tuple[str, ...], tool: str) -> tuple[str, ...]:
    matching = (name for name in names if names_tool(name, tool))
    return tuple(sorted(matching, key=lambda name: ("*" in name, -len(name))))


def _check_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except ValueError as error:
        raise ValueError(f"{path!r} is not a JMESPath expression{_how_to_mend(path)}") from error
    return path


def _how_to_mend(path: str) -> str:
    """Advice that is given only where following it gives a valid path."""
    better = _BARE_WORD.sub(_quoted, path)
    try:
        jmespath.compile(better)
    except ValueError:
        return ""
    advice = "a name with more than ASCII letters, digits and _ goes in double quotes, and a number in backticks"
    return f"; {advice}: write {better!r}"


def _quoted(found: re.Match[str]) -> str:
    word = found["word"]
    if not word or (word.isascii() and word.isidentifier()):
        return found[0]
    return f"`{word}`" if re.fullmatch(r"-?[\d.]+", word) else f'"{word}"'


def _instead_of(name: str, slots: list[str]) -> str:
    if name in ("true", "false", "null"):
        return f"a value goes in backticks, as in `{name}`"
    close = get_close_matches(name, slots, 1)
    return f"did you mean {close[0]!r}?" if close else "declare it, or put it in single quotes if it is text"


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"{name!r} is not an IANA time zone such as 'Europe/Paris'") from error
    return name


JmesPath = Annotated[str, AfterValidator(_check_path)]
Threshold = Annotated[int, Field(ge=2)]
HandoffForm = Literal["structured", "summary", "full"]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class PlanShape(Options):
    """Where a plan tool's arguments hold the plan. Without `items`, a call updates the one item that `id` names."""

    items: JmesPath | None = None
    id: JmesPath = "id"
    content: JmesPath = "content"
    status: JmesPath = "status"


class Requirement(Options):
    """A call that must have succeeded before another may be made."""

    tool: Annotated[str, Field(min_length=1)]
    same: JmesPath | None = None
    """An argument that both calls must have in common."""
    result: JmesPath | None = None
    otherwise: str = ""
    """The rule in words, for a model that has broken it."""


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_rule_name(name: str) -> str:
    kinds = ("limits", "requires", "flows", "loops", "finish", "budget")
    if not (0 < len(name) <= 64 and name.isprintable()) or name in kinds:
        raise ValueError("expected up to 64 characters on one line, and not the name of a kind of guard")
    return name


Targets = Annotated[tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class RuleOptions(Options):
    name: Annotated[str, AfterValidator(_check_rule_name)]
    on: Annotated[Targets, Field(min_length=1)]
    exempt: Targets = ()
    when: JmesPath | None = None
    require: JmesPath | None = None
    same: JmesPath | None = None
    otherwise: str = ""
    dry_run: bool = False
    ask: bool = False
    refuses: tuple[str | dict[str, Any], ...] = ()
    allows: tuple[str | dict[str, Any], ...] = ()


class Budget(Options):
    steps: Annotated[int, Field(ge=1, strict=True)] | None = None
    usd: Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)] | None = None


class ToolOptions(Options):
    limit: Annotated[int, Field(ge=1)] | None = None
    per: JmesPath | None = None
    scope: Literal["conversation", "tenant"] = "conversation"
    requires: tuple[Requirement, ...] = ()
    recency: bool = False
    keep: bool = False
    """Its results are never pruned."""
    failure_patterns: tuple[re.Pattern[str], ...] = ()
    success_patterns: tuple[re.Pattern[str], ...] = ()
    success_when: JmesPath | None = None
    repeat_after: Threshold | None = None
    cycle_after: Threshold | None = None
    failing_after: Threshold | None = None
    stop_after: Threshold | None = None
    shell_persists: bool | None = None
    plan: PlanShape | None = None

    @model_validator(mode="after")
    def _scope_has_a_count(self) -> Self:
        if self.scope == "tenant" and not (self.limit and self.per):
            raise ValueError('scope = "tenant" needs `limit` and `per`, the argument that names what is limited')
        return self


class HintOptions(Options):
    match: re.Pattern[str]
    hint: str
    tool: str | None = None
    passing: bool = False


class SlotSource(Options):
    tool: str
    path: JmesPath


class SlotOptions(Options):
    from_arguments: SlotSource | None = None
    from_result: SlotSource | None = None
    type: Literal["string", "integer", "number", "boolean"] | None = None
    pattern: re.Pattern[str] | None = None
    secret: bool = False
    description: str = ""
    enum: Annotated[tuple[str | int | float, ...], Field(min_length=1)] | None = None
    set_by: Literal["app"] | None = None
    shared: bool = False
    """It holds for every instance of a flow, and not for one."""

    @model_validator(mode="after")
    def _can_be_filled(self) -> Self:
        if self.set_by and self.filled_by:
            raise ValueError('only the app fills a slot with set_by = "app"; remove that, or its `from_` key')
        kinds = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": ()}
        if self.type and not all(type(member) in kinds[self.type] for member in self.enum or ()):
            raise ValueError(f"every member of `enum` must be of type {self.type}")
        return self

    @property
    def filled_by(self) -> set[str]:
        return {source.tool for source in (self.from_arguments, self.from_result) if source}


class ImpliedSlot(SlotOptions):
    """One that a flow names, and `slots` does not declare."""


class FlowStep(Options):
    name: str
    tool: str | None = None
    needs: tuple[str, ...] = ()
    when: JmesPath | None = None
    key_path: JmesPath | None = None
    """Where the tool's arguments name the flow's key."""
    force: bool | None = None
    """In place of its flow's."""

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if not self.tool and not self.needs:
            raise ValueError(f"step {self.name!r} needs a `tool`, `needs` or both")
        return self


class FlowOptions(Options):
    starts_on: tuple[str, ...] = ()
    key: str | None = None
    steps: Annotated[tuple[FlowStep, ...], Field(min_length=1)]
    cancel_when: JmesPath | None = None
    always: bool = False
    """It begins with the conversation."""
    force: bool = False
    """Under `finish`, the call of an open step is forced, and not only asked for."""

    @model_validator(mode="after")
    def _steps_differ(self) -> Self:
        if len({step.name for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same name")
        return self

    @cached_property
    def tools(self) -> set[str]:
        return {*self.starts_on, *(step.tool for step in self.steps if step.tool)}

    @cached_property
    def slots(self) -> set[str]:
        """Those that its steps need, or that its conditions read."""
        read = (name for step in self.steps for name in (*step.needs, *names_in(step.when)))
        return {*read, *names_in(self.cancel_when)}


_PLAIN_TOOL = ToolOptions()
_PLAIN_SLOT = SlotOptions()


class StatusOptions(Options):
    sections: tuple[str, ...] = DEFAULT_SECTIONS
    max_block_chars: Annotated[int, Field(ge=200)] = 2000
    timezone: Annotated[str, AfterValidator(_check_zone)] = "UTC"
    constraints: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    repeat_after: Threshold = 3
    cycle_after: Threshold = 3
    failing_after: Threshold = 2
    stop_after: Threshold | None = None
    stale_plan_after: Threshold = 15
    max_attempts: Annotated[int, Field(ge=1)] | None = None
    handoff: HandoffForm = "structured"
    max_handoff_chars: Annotated[int, Field(ge=200)] = 6000
    hints: tuple[HintOptions, ...] = ()
    check_commands: tuple[re.Pattern[str], ...] = ()
    tools: dict[str, ToolOptions] = {}
    slots: dict[str, SlotOptions] = {}
    flows: dict[str, FlowOptions] = {}
    rules: tuple[RuleOptions, ...] = ()
    enforce: tuple[str, ...] = ()
    budget: Budget = Budget()

    @model_validator(mode="before")
    @classmethod
    def _declare_the_slots_that_flows_name(cls, values: Any) -> Any:
        try:
            flows = [FlowOptions.model_validate(flow) for flow in values.get("flows", {}).values()]
            names = [name for flow in flows for step in flow.steps for name in (flow.key, *step.needs) if name]
            return values | {"slots": dict.fromkeys(names, ImpliedSlot()) | values.get("slots", {})}
        except (AttributeError, TypeError, ValueError):
            return values  # The fields' own validation names the mistake and its key.

    @model_validator(mode="after")
    def _conditions_read_slots(self) -> Self:
        for name, flow in self.flows.items():
            conditions = {f"steps[{number}].when": step.when for number, step in enumerate(flow.steps)}
            for path, condition in (conditions | {"cancel_when": flow.cancel_when}).items():
                if unknown := [read for read in names_in(condition) if read not in self.slots]:
                    advice = _instead_of(unknown[0], list(self.slots))
                    raise ValueError(f"flows.{name}.{path}: there is no slot {unknown[0]!r}; {advice}")
        return self

    @model_validator(mode="after")
    def _requirements_can_be_met(self) -> Self:
        required = {name: [each.tool for each in tool.requires] for name, tool in self.tools.items()}
        try:
            TopologicalSorter(required).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            problem = f"{' requires '.join(circle)}, so no call can come first; remove a requirement"
            raise ValueError(f"tools.{circle[0]}.requires: {problem}") from None
        return self

    @property
    def whole_bar(self) -> bool:
        """Each section says all that it knows, and not only what bears on the next decision."""
        return False

    @property
    def serves_slots(self) -> bool:
        """The model is offered `set_slots`."""
        return False

    @property
    def may_refuse(self) -> bool:
        return True

    @property
    def enforced(self) -> tuple[str, ...]:
        return self.enforce if self.may_refuse else ()

    @cached_property
    def requirements(self) -> list[Requirement]:
        return list(dict.fromkeys(each for tool in self.tools.values() for each in tool.requires))

    @cached_property
    def rules_read_results(self) -> bool:
        return any("results" in f"{rule.when} {rule.require}" for rule in self.rules)

    @cached_property
    def argument_paths(self) -> list[tuple[str, str]]:
        """Each `per` and `same`, after the name of a tool whose calls it is read from."""
        paths = [(name, tool.per) for name, tool in self.tools.items()]
        for name, tool in self.tools.items():
            paths += [(caller, each.same) for each in tool.requires for caller in (name, each.tool)]
        for rule in self.rules:
            paths += [(name, rule.same) for name in _RESULT_OF.findall(f"{rule.when} {rule.require}")]
        return list(dict.fromkeys((name, path) for name, path in paths if path))

    @cached_property
    def flow_tools(self) -> frozenset[str]:
        return frozenset(tool for flow in self.flows.values() for tool in flow.tools)

    @cached_property
    def flow_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(flow.key for flow in self.flows.values() if flow.key))

    @cached_property
    def derived_slots(self) -> dict[str, set[str]]:
        """By slot, those whose values go with its value: what its lookup finds and, for a key, what its flows fill."""
        return {name: self._derived_from(name) for name in self.slots}

    @cached_property
    def keys_of_slot(self) -> dict[str, list[str]]:
        """By slot, the keys whose instances each have a value of their own for it."""
        table: dict[str, list[str]] = {}
        for key in self.flow_keys:
            used = self.derived_slots[key].union(*(flow.slots for flow in self.flows.values() if flow.key == key))
            for name in used.difference(self.flow_keys):
                if not self.slot(name).shared:
                    table.setdefault(name, []).append(key)
        return table

    def _derived_from(self, name: str) -> set[str]:
        source, flows = self.slot(name).from_arguments, [flow for flow in self.flows.values() if flow.key == name]
        flow_tools = {tool for flow in flows for tool in flow.tools}
        derived = set()
        for other, slot in self.slots.items():
            if slot.from_result:
                goes_with_it = slot.from_result.tool in flow_tools or (source and slot.from_result.tool == source.tool)
            elif slot.from_arguments:
                goes_with_it = slot.from_arguments.tool in flow_tools
            else:
                goes_with_it = any(other in flow.slots for flow in flows)
            if goes_with_it and other != name and not slot.shared:
                derived.add(other)
        return derived

    def tool(self, name: str) -> ToolOptions:
        """What all the keys that mean this tool say. The closest wins, except that requirements add up."""
        keys = self.tool_keys(name) if self.tools else ()
        if len(keys) < 2:
            return self.tools[keys[0]] if keys else _PLAIN_TOOL
        tools = [self.tools[key] for key in reversed(keys)]
        stated = {field: getattr(tool, field) for tool in tools for field in tool.model_fields_set}
        return _PLAIN_TOOL.model_copy(update=stated | {"requires": sum((tool.requires for tool in tools), ())})

    def tool_keys(self, name: str) -> tuple[str, ...]:
        """The keys under `tools` that mean this tool, the closest first."""
        return _closest_first(tuple(self.tools), name)

    def as_written(self, tool: str) -> str:
        """The name by which flows and slots know this tool."""
        names = _closest_first(self._tools_of_tasks, tool)
        return names[0] if names else tool

    @cached_property
    def _tools_of_tasks(self) -> tuple[str, ...]:
        return tuple(sorted(self.flow_tools.union(*(slot.filled_by for slot in self.slots.values()))))

    def limit_key(self, name: str) -> str:
        """The key under `tools` whose limit this tool's calls count toward, or nothing."""
        keys = _closest_first(self.limited_tools, name)
        return keys[0] if keys else ""

    @cached_property
    def limited_tools(self) -> tuple[str, ...]:
        return tuple(name for name, tool in self.tools.items() if tool.limit)

    @cached_property
    def options_of_limits(self) -> dict[str, ToolOptions]:
        """By `limit_key`. A reply can have hundreds of calls to look up."""
        return {key: self.tool(key) for key in self.limited_tools}

    def slot(self, name: str) -> SlotOptions:
        return self.slots.get(name, _PLAIN_SLOT)
