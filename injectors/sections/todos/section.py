"""`todos`: the plan, tied to what happened while each item was current."""

from typing import Any

from injectors.base import GLANCE_STEPS, IN_SIGHT_STEPS, Alert, Injector, Line, Urgency, View, alert_line
from injectors.clients import CreatesItem, PlanTool
from injectors.events import Event, HistoryCompacted, ModelReplied, RequestEnded, UserSaid
from injectors.options import PlanShape
from injectors.results import Result
from injectors.sections.timing import brings_up, in_opening
from injectors.sections.todos.plan import CLOSED, CONTENT_CHARS, Item, Plan
from injectors.sections.todos.plan_tools import apply_call, plan_tool_of
from injectors.sections.tools import Tools
from injectors.text import counted, iso_time, safe_name, says_something

_SHOWN_CHARS = 120
_MAX_DOUBTFUL = 3
_MAX_CURRENT = 3
_MAX_RESULTS = 5
_NAG_STEPS = 3  # A model that has let a reminder pass for this long has read it.
_FIRST_CALLS = 2  # A plan from these that was never updated may have been forgotten.
_SUBJECT = "plan todo left remain"
_WEIGHTS = {"looks": 0, "edits": 1, "acts": 2}
_MISSES = {"failed": "failed", "empty": "found nothing", "unknown": "timed out"}


class Todos(Injector[Plan]):
    name = "todos"
    slice_type = Plan
    observed_events = (ModelReplied, Result, UserSaid, HistoryCompacted, RequestEnded)

    def observe(self, mine: Plan, event: Event, view: View) -> Plan:
        mine.missed_this_turn = mine.missed_this_turn and isinstance(event, Result)
        mine.begun = mine.begun if mine.begun and isinstance(event, HistoryCompacted | RequestEnded) else ""
        if isinstance(event, Result):
            if (shape := plan_tool_of(event.call.name, event.tool_options)) or event.plan_of_script is not None:
                self._update(mine, event, shape, view)
            else:
                _count(mine, event)
        elif isinstance(event, UserSaid):
            mine.retired, mine.last_call_failed = mine.finished, False
            if brings_up(event, _SUBJECT):  # The model's own commits say nothing of the whole plan.
                mine.recalled_at = view.step
            elif mine.kept_by_client and not mine.passed_over_at and says_something(event.text):
                mine.passed_over_at = view.step
        elif isinstance(event, HistoryCompacted):
            mine.due_at, mine.listed_at = view.step, 0
            mine.is_delegated |= any(call.delegates_work for call in event.unanswered)
        elif isinstance(event, RequestEnded):
            written_at = view.facts.written_at.get("todos")
            if written_at not in (None, mine.written_by_app_at):
                mine.replace(view.facts.todos, written_at)
                mine.written_by_app_at = written_at
                mine.mark_updated(view.step, by_client=False)
        mine.retired = mine.retired and mine.finished
        return mine

    def _update(self, mine: Plan, result: Result, shape: PlanTool | None, view: View) -> None:
        before, size = mine.current, len(mine.items)
        # A model that goes straight from one item to the next knows what it is beginning.
        may_have_lost_track = view.step - mine.updated_step >= (1 if in_opening(view.step) else IN_SIGHT_STEPS)
        if not apply_call(mine, result, shape, view.seen_at):
            return
        mine.mark_updated(view.step, by_client=True)
        mine.is_from_outset |= min(view.step, Tools.calls_in(view)) <= _FIRST_CALLS
        if len(mine.items) > size or (isinstance(shape, PlanShape) and shape.items):
            mine.listed_at, mine.is_written_by_item = view.step, isinstance(shape, CreatesItem)
        elif isinstance(shape, PlanShape):
            mine.due_at = 0 if mine.current else view.step
            if len(mine.current) == 1 and view.step > GLANCE_STEPS and may_have_lost_track:
                [item] = mine.current
                is_just_added = item is mine.items[-1] and view.step - mine.listed_at < IN_SIGHT_STEPS
                mine.begun = "" if item in before or is_just_added or item.content in result.text else item.id

    def render(self, mine: Plan, view: View) -> list[Line]:
        if not mine.items or mine.retired or not (mine.finished or mine.is_under_way(view.step)):
            return []
        begun = mine.find(mine.begun) if mine.begun and not self.options.whole_bar else None
        if begun and begun.status == "in_progress" and not any(item.closed_after_failure for item in mine.items):
            # Beside the rest of the plan, a small model takes up another item.
            text = f"current task: {view.quote(begun.content, _SHOWN_CHARS)}"
            return [Line(text, Urgency.IMPORTANT, quotes=True, pointed=True)]
        done = sum(item.status == "completed" for item in mine.items)
        cancelled = sum(item.status == "cancelled" for item in mine.items)
        summary = f"todos: {done} of {len(mine.items)} done" + (f", {cancelled} cancelled" if cancelled else "")
        current = mine.current[:_MAX_CURRENT]
        alerts, lags = self._alerts(mine, current, view), mine.may_lag(view.step, self.options.stale_plan_after)
        if not (self.options.whole_bar or any(alert.text for alert in alerts) or _is_due(mine, lags, view)):
            return alerts
        if lags:
            age = counted(max(1, view.step - mine.updated_step), "step")
            return [Line(f"{summary} when last updated, {age} ago", gist=f"{summary} when last updated"), *alerts]
        if mine.is_delegated and mine.kept_by_client and not mine.finished:
            summary += " before a sub-agent's work; it may have finished some of these"
        return [Line(summary, Urgency.IMPORTANT), *_item_lines(mine, current, view), *alerts]

    def _alerts(self, mine: Plan, current: list[Item], view: View) -> list[Line]:
        lines, limit, stale_after = [], self.options.max_attempts, self.options.stale_plan_after
        for item in current:
            if limit and item.attempts >= limit:
                spent = f"item {safe_name(item.id)} has had {counted(item.attempts, 'attempt')} without success"
                advice = f"{spent}, and the limit is {limit}; stop trying it, and say what blocks it"
                lines.append(alert_line(Alert("max_attempts", count=item.attempts), advice))
        idle = view.step - mine.updated_step
        if not mine.finished and idle >= stale_after and idle % stale_after < _NAG_STEPS:
            advice = f"the plan has not been updated for {idle} steps; update it if it no longer holds"
            line = alert_line(Alert("stale_plan", count=idle), advice)
            has_a_next = any(item.status == "pending" for item in mine.items) and not mine.passed_over_at
            is_due = self.options.whole_bar or (idle == stale_after and has_a_next)
            lines.append(line if is_due else line._replace(text=""))
        return lines

    def report(self, mine: Plan, view: View) -> dict[str, Any]:
        return {"todos": [_described(item, view) for item in mine.items]}


def _is_due(plan: Plan, lags: bool, view: View) -> bool:
    """A plan that the client keeps is left out while the model has it in sight, or is getting on with an item."""
    if not plan.kept_by_client:
        return True
    calls = Tools.calls_in(view)
    if plan.is_from_outset and max(view.step, calls) <= GLANCE_STEPS:
        return not (plan.is_written_by_item and plan.listed_at == view.step)
    if plan.recalled_at == view.step and not plan.finished:
        return True
    if lags:
        return False
    stands = in_opening(plan.updated_step)
    if any(item.closed_after_failure for item in plan.items) and (stands or plan.updated_step == view.step):
        return True
    if plan.finished or view.step - plan.listed_at < IN_SIGHT_STEPS:
        return False
    if plan.due_at == view.step or calls - plan.calls_since_update <= _FIRST_CALLS:
        return True
    goes_well = [(item.calls or not plan.is_from_outset) and not _is_in_trouble(item) for item in plan.current]
    return stands and (plan.due_at > plan.updated_step or not (goes_well and all(goes_well)))


def _is_in_trouble(item: Item) -> bool:
    """A search or an edit that misses is routine, and no reason to think the plan over."""
    return item.attempts > 2 or (item.attempt_weight == _WEIGHTS["acts"] and (item.last_failed or item.attempts > 1))


def _count(plan: Plan, result: Result) -> None:
    """Notes a call on the items in progress."""
    if result.is_declined or result.is_running:
        return
    plan.last_call_failed = result.failed
    if not plan.items:
        return
    plan.calls_since_update += plan.kept_by_client
    plan.is_delegated |= result.call.delegates_work
    current = plan.current
    for item in current:
        item.calls, item.last_failed = item.calls + 1, plan.last_call_failed
        item.found_nothing = item.found_nothing + 1 if result.found_nothing else 0
        if len(current) == 1:
            _note_attempt(plan, item, result)
        else:  # Nothing tells which of them the call was for.
            item.forget_attempts()


def _item_lines(plan: Plan, current: list[Item], view: View) -> list[Line]:
    doubtful = [item for item in plan.items if item.closed_after_failure][-_MAX_DOUBTFUL:]
    with_results = [item for item in plan.items if item.note][-_MAX_RESULTS:]
    shown = [item for item in plan.items if item.status not in CLOSED or item in doubtful or item in with_results]
    # However long the plan, these few outlast the cap, and the rest give way to every other section.
    next_up = [item for item in shown if item.status == "pending"][:1]
    urgent = {id(item) for item in (*doubtful, *current, *next_up)}
    return [_line(item, id(item) in urgent, view) for item in shown]


def _line(item: Item, is_urgent: bool, view: View) -> Line:
    text = gist = f"  {safe_name(item.id)} [{item.status}] {view.quote(item.content, _SHOWN_CHARS)}"
    if item.note:
        text = gist = f"{text} -> {view.quote(item.note, _SHOWN_CHARS)}"
    if item.closed_after_failure:
        text = gist = f"{text} (closed straight after a failed call)"
    elif item.status == "in_progress" and item.calls:
        text += f" ({counted(item.calls, 'call')}{_how_it_went(item)})"
        gist += " failed" if item.last_failed else " empty" if item.found_nothing > 1 else ""
        gist += " attempts" if item.attempts > 1 else ""
    return Line(text, Urgency.IMPORTANT if is_urgent else Urgency.DETAIL, gist, True)


def _how_it_went(item: Item) -> str:
    """The item's last calls, if they went badly. A call's success says nothing of the item's."""
    if item.attempts > 1:
        return f", {item.attempts} attempts without success; last attempt: {item.last_result}"
    if item.last_failed:
        return ", last one failed"
    if item.found_nothing:
        return f", last {item.found_nothing if item.found_nothing > 1 else 'one'} found nothing"
    return ""


def _described(item: Item, view: View) -> dict[str, Any]:
    described: dict[str, Any] = {
        "id": item.id,
        "content": view.excerpt(item.content, CONTENT_CHARS),
        "status": item.status,
        "created_at": iso_time(item.created_at),
        "updated_at": iso_time(item.updated_at),
    }
    if item.note:
        described["result" if item.status == "completed" else "reason"] = view.excerpt(item.note, 500)
    if item.attempts:
        described |= {"attempts": item.attempts, "last_result": item.last_result}
    if item.closed_after_failure:
        described["closed_after_failure"] = True
    return described


def _note_attempt(plan: Plan, item: Item, result: Result) -> None:
    """Counts the turns that came to nothing, since the last that went well.

    Much of an agent's work only prepares an attempt. Reading and editing between two red test runs neither count nor
    clear the count, and nor does a search that misses on the way.
    """
    may_be_a_miss = result.failed or result.found_nothing or not result.has_ended  # Else `outcome` is slow to tell.
    miss = _MISSES.get(result.outcome) if may_be_a_miss else None
    weight = _WEIGHTS[result.call.effect]
    if not miss:
        if weight >= item.attempt_weight:
            item.forget_attempts()
        return
    if weight < item.attempt_weight and item.found_nothing < 2:
        return
    if weight != item.attempt_weight:  # It is now stuck on something else.
        item.attempts = 1 if weight < item.attempt_weight else 0
    if not item.attempts or not plan.missed_this_turn:
        item.attempts += 1
    item.attempt_weight, item.last_result = weight, f"{safe_name(result.call.name)} {miss}"
    plan.missed_this_turn = True
