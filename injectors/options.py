"""The settings that decide what a block says."""

import re
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import jmespath
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

DEFAULT_SECTIONS = (
    "time", "goal", "todos", "flow", "slots", "checks", "files", "jobs", "tools", "errors", "loops", "environment",
    "handoff",
)  # fmt: skip


def _check_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except ValueError as error:
        raise ValueError(f"{path!r} is not a JMESPath expression") from error
    return path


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


class ToolOptions(Options):
    limit: Annotated[int, Field(ge=1)] | None = None
    per: JmesPath | None = None
    recency: bool = False
    failure_patterns: tuple[re.Pattern[str], ...] = ()
    success_patterns: tuple[re.Pattern[str], ...] = ()
    success_when: JmesPath | None = None
    repeat_after: Threshold | None = None
    cycle_after: Threshold | None = None
    failing_after: Threshold | None = None
    stop_after: Threshold | None = None
    shell_persists: bool | None = None
    plan: PlanShape | None = None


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


class FlowStep(Options):
    name: str
    tool: str | None = None
    needs: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        if not self.tool and not self.needs:
            raise ValueError(f"step {self.name!r} needs a `tool`, `needs` or both")
        return self


class FlowOptions(Options):
    starts_on: tuple[str, ...] = ()
    key: str | None = None
    steps: Annotated[tuple[FlowStep, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _steps_differ(self) -> Self:
        if len({step.name for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same name")
        return self

    @property
    def tools(self) -> set[str]:
        return {*self.starts_on, *(step.tool for step in self.steps if step.tool)}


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
    handoff: HandoffForm = "structured"
    max_handoff_chars: Annotated[int, Field(ge=200)] = 6000
    hints: tuple[HintOptions, ...] = ()
    check_commands: tuple[re.Pattern[str], ...] = ()
    tools: dict[str, ToolOptions] = {}
    slots: dict[str, SlotOptions] = {}
    flows: dict[str, FlowOptions] = {}

    @model_validator(mode="before")
    @classmethod
    def _declare_the_slots_that_flows_name(cls, values: Any) -> Any:
        try:
            flows = [FlowOptions.model_validate(flow) for flow in values.get("flows", {}).values()]
            names = [name for flow in flows for step in flow.steps for name in (flow.key, *step.needs) if name]
            return values | {"slots": {name: {} for name in names} | values.get("slots", {})}
        except (AttributeError, TypeError, ValueError):
            return values  # The fields' own validation names the mistake and its place.

    def tool(self, name: str) -> ToolOptions:
        return self.tools.get(name, _PLAIN_TOOL)

    def slot(self, name: str) -> SlotOptions:
        return self.slots.get(name, _PLAIN_SLOT)
