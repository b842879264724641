"""The state that belongs to a conversation which the app has named, and that all its threads share.

Each thread folds its own copy. It takes the shared one before a request, unless it wrote that itself, and afterwards
hands back only what it changed, so that threads which run at once do not undo each other.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from injectors.base import OtherThreads, View
from injectors.calls import Call, read_name, rule_key
from injectors.guards import MAX_FINDINGS, Finding, Guards, Reservation, with_reservations, without_answered
from injectors.options import StatusOptions
from injectors.sections import (
    MAX_INSTANCES,
    MAX_RUNS,
    Flow,
    FlowRun,
    FlowRuns,
    Plan,
    Slots,
    SlotValues,
    Todos,
    Tools,
    digest_in,
    is_unique,
    limited_value,
)
from injectors.text import joined_secrets

K = TypeVar("K")
V = TypeVar("V")

_MAX_LIMITED_CALLS = 2000  # For each tool. The store has the counts of the rest.
_MAX_UNANSWERED = 32
_ARGUMENT_CHARS = 120


class Progress(Struct, omit_defaults=True):
    slots: SlotValues = field(default_factory=SlotValues)
    flow: FlowRuns = field(default_factory=FlowRuns)
    plan: Plan | None = None
    """None while there is none, or the client's own tool keeps it."""


class LimitedCall(Struct, array_like=True):
    """A call that counts toward a limit."""

    thread: str
    value: str


class Unanswered(Struct, omit_defaults=True, kw_only=True):
    """A call that a reply held, and whose result no request has brought."""

    attempt: str
    thread: str
    """Empty once that thread has gone back to before the call."""
    tool: str
    digest: str
    arguments: str
    value: str
    """What it counts against, if its tool has a limit."""
    limit_key: str = ""
    is_worth_saying: bool = True


class SharedTask(Struct, omit_defaults=True):
    progress: Progress = field(default_factory=Progress)
    writer: str = ""
    """The thread that wrote this progress, if its own copy still equals it."""
    writer_since: int = 0
    """The step at which that thread took over. Its earlier copies lack what others have done."""
    limited: dict[str, dict[str, LimitedCall]] = {}
    """By tool, and then by the call's identity."""
    unanswered: list[Unanswered] = []
    secrets: list[str] = []
    reservations: list[Reservation] = field(default_factory=list, name="holds")
    given_back: str = ""
    """As in `Count`."""
    findings: dict[str, Finding | None] = {}
    """Those of `requires` and `rules`, the latest last. None where a later result has put one in doubt."""
    began_in_sight: bool = False
    """One of its threads has had no hidden turn."""


def progress_in(view: View) -> Progress:
    """A copy of what a thread's state holds of the task."""
    plan = Todos.slice_in(view)
    shared_plan = replace(plan, updated_step=0) if plan and plan.items and not plan.kept_by_client else None
    return deepcopy(Progress(Slots.slice_in(view) or SlotValues(), Flow.slice_in(view) or FlowRuns(), shared_plan))


def adopt(view: View, task: SharedTask) -> None:
    """Replaces the thread's own progress with the shared one."""
    progress, own_plan = deepcopy(task.progress), Todos.slice_in(view) or Plan()
    view.slices |= {"slots": progress.slots, "flow": progress.flow}
    if progress.plan and not own_plan.kept_by_client:
        is_news = _statuses(progress.plan) != _statuses(own_plan)
        view.slices["todos"] = replace(progress.plan, updated_step=view.step if is_news else own_plan.updated_step)
    view.secrets = joined_secrets(task.secrets, view.secrets)


def adopt_findings(view: View, task: SharedTask) -> None:
    """What any thread has found out counts for all, as an agent may lack the tool that an earlier one had."""
    if task.findings and (guarded := Guards.slice_in(view)):
        latest = _with_latest(guarded.findings, task.findings)
        guarded.findings = {key: found for key, found in latest.items() if found is not None}


def findings_in(view: View) -> dict[str, Finding]:
    return dict(guarded.findings) if (guarded := Guards.slice_in(view)) else {}


def with_findings(task: SharedTask, before: dict[str, Finding], after: dict[str, Finding]) -> SharedTask:
    changed = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    return replace(task, findings=_with_latest(task.findings, changed))


def _with_latest(
    earlier: Mapping[str, Finding | None], latest: Mapping[str, Finding | None]
) -> dict[str, Finding | None]:
    kept = [(key, found) for key, found in earlier.items() if key not in latest]
    return dict([*kept, *latest.items()][-MAX_FINDINGS:])


def elsewhere(view: View, task: SharedTask, thread: str) -> OtherThreads:
    """What the conversation's other threads have done."""
    own, limited = _limited_calls(view, thread), {}
    for tool, calls in task.limited.items():
        others = (call for key, call in calls.items() if call.thread != thread and key not in own.get(tool, ()))
        limited[tool] = [call.value for call in others]
    unanswered = [call for call in task.unanswered if call.thread != thread]
    for call in unanswered:
        limited.setdefault(call.limit_key or call.tool, []).append(call.value)
    return OtherThreads(limited, [(call.tool, call.arguments) for call in unanswered if call.is_worth_saying])


def continuing_from(task: SharedTask, attempt: str, *, thread_gone_back: str) -> SharedTask:
    """The task for a request that answers the calls of `attempt`.

    A thread may also have gone back past its last reply, whose calls may have run all the same.
    """
    calls = (call for call in task.unanswered if call.attempt != attempt)
    unanswered = [replace(call, thread="") if call.thread == thread_gone_back else call for call in calls]
    return replace(task, unanswered=unanswered)


def after_request(task: SharedTask, before: Progress, view: View, thread: str, answered: str = "") -> SharedTask:
    """The task with what a request has changed since `before`. The thread's calls are no longer unanswered.

    `answered` is the attempt whose reply the request goes on from.
    """
    limited, newly_counted = dict(task.limited), []
    for tool, calls in _limited_calls(view, thread).items():
        known = limited.get(tool, {})
        limited[tool] = dict(list((known | calls | known).items())[-_MAX_LIMITED_CALLS:])
        newly_counted += [digest_in(identity) for identity in calls if identity not in known]
    unanswered = [call for call in task.unanswered if call.thread != thread]
    reservations = without_answered(task.reservations, answered, newly_counted)
    task = replace(task, limited=limited, unanswered=unanswered, reservations=reservations)
    return _with_progress(replace(task, began_in_sight=task.began_in_sight or not view.partial), before, view, thread)


def with_calls_reserved(
    task: SharedTask, new: list[Reservation], limits: dict[str, int], retried: Collection[str]
) -> SharedTask:
    """Raises LimitReachedError."""
    counted = Counter((tool, rule_key(call.value)) for tool, calls in task.limited.items() for call in calls.values())
    reservations = with_reservations(task.reservations, new, lambda it: limits[it[0]] - counted.get(it, 0), retried)
    return replace(task, reservations=reservations)


def after_reply(task: SharedTask, before: Progress, view: View, thread: str, made: list[Unanswered]) -> SharedTask:
    """The task with what the hidden rounds have changed since `before`, and with the reply's calls."""
    again = {call.digest for call in made}
    earlier = [replace(call, is_worth_saying=False) if call.digest in again else call for call in task.unanswered]
    unanswered = [*(call for call in earlier if call.thread != thread), *made][-_MAX_UNANSWERED:]
    return _with_progress(replace(task, unanswered=unanswered), before, view, thread)


def unanswered_among(calls: Sequence[Call], attempt: str, thread: str, options: StatusOptions) -> list[Unanswered]:
    """The calls that another thread must know of: those that have a limit, and the actions of flows."""
    actions = {tool for flow in options.flows.values() for tool in flow.tools if not read_name(tool).is_lookup}
    known = (
        call for call in reversed(calls) if options.limit_key(call.name) or options.as_written(call.name) in actions
    )
    return [
        Unanswered(
            attempt=attempt,
            thread=thread,
            tool=call.name,
            digest=call.digest,
            arguments=call.brief(_ARGUMENT_CHARS),
            value=limited_value(call, options.tool(options.limit_key(call.name) or call.name)),
            limit_key=options.limit_key(call.name),
            is_worth_saying=not call.tool.is_lookup,
        )
        for call in reversed([*islice(known, _MAX_UNANSWERED)])
    ]


def _with_progress(task: SharedTask, before: Progress, view: View, thread: str) -> SharedTask:
    after, shared = progress_in(view), task.progress
    task = replace(task, secrets=joined_secrets(task.secrets, view.secrets))
    if after == before:
        return task
    if shared == before:
        since = task.writer_since if task.writer == thread else view.step
        return replace(task, progress=replace(after, plan=after.plan or shared.plan), writer=thread, writer_since=since)
    merged = Progress(
        _merged_slots(shared.slots, before.slots, after.slots),
        _merged_runs(shared.flow, before.flow, after.flow),
        after.plan if after.plan and after.plan != before.plan else shared.plan,
    )
    return replace(task, progress=merged, writer="")


def _merged_slots(shared: SlotValues, before: SlotValues, after: SlotValues) -> SlotValues:
    instances = _merged(shared.instances, before.instances, after.instances)
    for name in instances.keys() & shared.instances.keys() & after.instances.keys():
        instances[name] = _merged(shared.instances[name], before.instances.get(name, {}), after.instances[name])
    return SlotValues(
        _merged(shared.slots, before.slots, after.slots),
        shared.written_by_app_at | after.written_by_app_at,
        dict(list(instances.items())[-MAX_INSTANCES:]),
    )


def _merged_runs(shared: FlowRuns, before: FlowRuns, after: FlowRuns) -> FlowRuns:
    """Each flow is left with one current run: the last."""
    by_key = ({(run.flow, run.key): run for run in each.runs} for each in (shared, before, after))
    runs: list[FlowRun] = list(_merged(*by_key).values())[-MAX_RUNS:]
    current = {run.flow: run for run in runs if not run.set_aside}
    return FlowRuns([replace(run, set_aside=run is not current.get(run.flow)) for run in runs], after.written_by_app_at)


def _merged(shared: dict[K, V], before: dict[K, V], after: dict[K, V]) -> dict[K, V]:
    """`shared`, with the changes that lead from `before` to `after`."""
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    gone = before.keys() - after.keys()
    return {key: value for key, value in shared.items() if key not in changed and key not in gone} | changed


def shared_identity(identity: str, thread: str) -> str:
    """A fork shares its past's calls, which count once unless their ids are mere counters."""
    return identity if is_unique(identity) else f"{thread}:{identity}"


def _limited_calls(view: View, thread: str) -> dict[str, dict[str, LimitedCall]]:
    """A thread's own."""
    watched = tallies.watched if (tallies := Tools.slice_in(view)) else {}
    return {
        tool: {
            shared_identity(identity, thread): LimitedCall(thread, value)
            for identity, value in (watched_tool.discarded | watched_tool.calls).items()
        }
        for tool, watched_tool in watched.items()
    }


def _statuses(plan: Plan) -> list[tuple[str, str]]:
    return [(item.content, item.status) for item in plan.items]
