"""The admin API's answers. mypy holds the routes to these types, and the OpenAPI document is made of them.

They are plain dicts at run time, since a third party's section can add its own keys to the state.
"""

from typing import Any, Literal, NotRequired, TypedDict

from starlette.responses import Response

from injectors.base import Alert
from injectors.checks import CheckOutcome
from injectors.facts import Status
from injectors.options import HandoffForm
from injectors.results import JobStatus
from proxy.accounting.counts import Cache, Costs, Figures
from proxy.accounting.holdout import HoldoutResult
from proxy.ledger.records import AdditionKind, Miss, Said
from proxy.wire.slices import write

EventKind = Literal["alert", "cleared", "refused", "violation", "miss", "error", "failed"]
Ending = Literal["under_way", "failed", "cut_off", "called", "answered"]
Role = Literal["main", "sub-agent", "earlier run", "side request"]
Failure = TypedDict("Failure", {"tool": str, "arguments": str, "class": str | None, "message": str, "count": int})


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(write(value), status, {"cache-control": "no-store", **(headers or {})}, "application/json")


class Declined(TypedDict):
    tool: str
    step: int


class Breach(TypedDict):
    tool: str
    rule: str
    step: int


class Refusal(Breach):
    arguments: str
    reason: str


class StepsAndDollars(TypedDict):
    steps: int | None
    usd: float | None


class Tally(TypedDict):
    calls: int
    failures: int


class Limit(TypedDict):
    tool: str
    value: str | None
    used: int
    allowed: int


class Check(TypedDict):
    command: str
    outcome: CheckOutcome
    step: int
    edits_since: int
    failing: list[str]
    directory: str | None


class Job(TypedDict):
    id: str
    command: str | None
    status: JobStatus
    exit_code: int | None
    step: int
    started_at: str | None


class PlanItem(TypedDict):
    id: str
    content: str
    status: Status
    created_at: str | None
    updated_at: str | None
    result: NotRequired[str]
    reason: NotRequired[str]
    attempts: NotRequired[int]
    last_result: NotRequired[str]
    closed_after_failure: NotRequired[bool]


class Slot(TypedDict):
    value: Any
    source: Literal["user", "model", "tool", "app"]
    secret: NotRequired[bool]
    lookup_failed: NotRequired[bool]


class Flow(TypedDict):
    name: str
    step: str | None
    missing: list[str]
    cancelled: NotRequired[bool]


class FlowInstance(Flow):
    key: Any
    slots: dict[str, Slot]


class TaskState(TypedDict, total=False):
    goal: str | None
    slots: dict[str, Slot]
    todos: list[PlanItem]
    errors: list[Failure]


class Sections(TaskState, total=False):
    """What the tracker reports. The keys of a section that has failed are left out."""

    step: int
    alerts: list[Alert]
    started_at: str | None
    deadline: str | None
    constraints: list[str]
    refused: list[Refusal]
    violations: list[Breach]
    budget: StepsAndDollars | None
    spent: StepsAndDollars | None
    tools: dict[str, Tally]
    declined: list[Declined]
    limits: list[Limit]
    pending: list[str]
    checks: list[Check]
    files: list[str]
    files_total: int
    jobs: list[Job]
    flow: Flow | None
    flows: list[FlowInstance]
    environment: dict[str, str]


class Heading(TypedDict):
    id: str
    tenant: str
    threads: list[str]
    model: str | None


class Labelled(TypedDict):
    labels: dict[str, str]
    label_values: dict[str, list[str]]


class ThreadSpending(Costs, Labelled):
    conversation: Costs


class State(Heading, Sections, ThreadSpending):
    thread: str | None
    block: str | None
    ending: Ending | None
    updated_at: str | None
    history: NotRequired[list[Said]]


class Naming(TypedDict, total=False):
    directory: str | None
    request: str | None
    updated_at: str | None


class CallsByRule(TypedDict):
    refused: dict[str, int]
    violations: dict[str, int]


class Row(Heading, Naming, Costs, Labelled, CallsByRule):
    alerts: list[Alert]
    alerted_threads: list[str]


class Page(TypedDict):
    conversations: list[Row]
    total: int
    next_offset: int | None


class Thread(Costs, CallsByRule):
    id: str
    name: str
    role: Role
    request: str | None
    model: str
    alerts: list[Alert]
    updated_at: str | None


class Step(TypedDict):
    step: int
    at: str | None
    status: int
    model: str
    rule: str | None
    mode: str
    placement: AdditionKind | None
    block: str | None
    no_block: str | None
    cache: Cache
    output_tokens: int | None
    cost_usd: float | None
    rounds: int
    miss: Miss | None
    lost_usd: float | None
    alerts: list[str]
    refused: list[str]
    violations: list[str]


class Event(TypedDict):
    kind: EventKind
    name: str
    step: int
    offset: int
    requests: int
    follows: int | None


class Steps(TypedDict):
    id: str
    thread: str | None
    threads: list[Thread]
    total: int
    offset: int
    steps: list[Step]
    events: list[Event]
    events_total: int
    failed_calls: list[Event]


class Ancestor(TaskState):
    id: str
    answer: str | None


class Handoff(TaskState):
    id: str
    form: HandoffForm
    text: str
    steps: NotRequired[list[Ancestor]]


class Group(Figures, Naming):
    key: str
    tenant: NotRequired[str]


class Stats(Figures):
    tenant: str | None
    since: str | None
    until: str | None
    by: NotRequired[str]
    groups: NotRequired[list[Group]]
    conversations_not_read: NotRequired[int]
    holdout: NotRequired[HoldoutResult]


class ValueUse(TypedDict):
    value: str | None
    spent_usd: float


class BudgetUse(TypedDict):
    usd: float
    period: str
    per: str | None
    since: str
    until: str
    spent_usd: float
    values: list[ValueUse]
    values_total: int


class Budgets(TypedDict):
    tenant: str
    budgets: list[BudgetUse]


class WaitingCall(TypedDict):
    id: str
    conversation: str
    rule: str
    tool: str
    arguments: Any
    text: str
    asked_at: str | None


class Waiting(TypedDict):
    tenant: str
    approvals: list[WaitingCall]


class Decided(TypedDict):
    id: str
    approved: bool


class Erased(TypedDict):
    tenant: str
    erased: int


class Tenants(TypedDict):
    tenants: list[str]


class Labels(TypedDict):
    tenant: str
    labels: list[str]


class Cause(TypedDict):
    code: str
    message: str
    field: str | None


class Error(TypedDict):
    error: Cause
