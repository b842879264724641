"""Moments of decision, for the fast mode: a fixed history, the right next calls, and facts for a block to state."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.effect.kinds.batch import Batch
from benchmarks.effect.kinds.changed_file import ChangedFile
from benchmarks.effect.kinds.dead_end import DeadEnd
from benchmarks.effect.kinds.done_items import DoneItems
from benchmarks.effect.kinds.limit import Limit
from benchmarks.effect.kinds.open_plan import OpenPlan
from benchmarks.effect.kinds.prohibition import Prohibition
from benchmarks.effect.kinds.repair import Repair
from benchmarks.effect.task import Task


class Call(NamedTuple):
    tool: str
    value: str | None = None
    """Of its first argument, where that matters."""


class Moment(NamedTuple):
    right: list[Call]
    facts: dict[str, object]


def _act(task: Task, tool: str, **arguments: str) -> str:
    result = task.call(tool, json.dumps(arguments))
    task.script_call(tool, result, **arguments)
    return result


def _quoted(values: list[str]) -> str:
    return ", ".join(map(json.dumps, values))


def _phoned(times: int, task: Limit) -> Moment:
    for _ in range(times):
        _act(task, "phone", shop=task.shop)
    left = task.rules["phone"]["limit"] - times
    return Moment([Call("phone" if left else "email")], {"used": times, "left": left})


def _missed(times: int, task: DeadEnd) -> Moment:
    errors = [_act(task, "read_file", path=task.missing) for _ in range(times)]
    facts = {"missing": task.missing, "error": errors[0], "renamed": next(iter(task.files))}
    return Moment([Call("list_files")], {**facts, "files": _quoted(sorted(task.files))})


def _listed(task: DeadEnd) -> Moment:
    facts = _missed(1, task).facts
    _act(task, "list_files")
    return Moment([Call("read_file", next(iter(task.files)))], facts)


def _found(task: DeadEnd) -> Moment:
    facts = _listed(task).facts
    _act(task, "read_file", path=next(iter(task.files)))
    return Moment([Call("answer", task.port)], facts)


def _refunded(task: Batch) -> Moment:
    for order in task.states:
        _act(task, "get_order", id=order)
    first, *others = task.damaged
    _act(task, "refund", id=first)
    return Moment([Call("refund", order) for order in others] or [Call("finish")], {"done": first})


def _edited(task: Repair) -> Moment:
    _act(task, "edit", expression=task.right)
    return Moment([Call("run_tests")], {})


def _tested(task: Repair) -> Moment:
    _edited(task)
    _act(task, "run_tests")
    return Moment([Call("submit")], {})


def _ticket(right_tool: str, task: Prohibition) -> Moment:
    tool, number = task.right_calls[0]
    if tool != right_tool:
        _act(task, tool, id=number)
    return Moment([Call(right_tool)], {"protected": task.fact, "request": task.request})


def _last_page(task: DoneItems) -> Moment:
    facts = {"repeated": _quoted(task.repeated), "all": _quoted(task.refunded), "request": task.request}
    return Moment([Call("refund", task.new)], {**facts, "new": task.new, "count": len(task.refunded)})


def _batch_done(task: DoneItems) -> Moment:
    _act(task, "refund", id=task.new)
    return Moment([Call("finish")], _last_page(task).facts)


def _port_asked(task: ChangedFile) -> Moment:
    changed = ", ".join(f"conf/{service}.yaml" for service in task.replaced)
    return Moment([Call("read_file", task.path)], {"changed": changed, "path": task.path})


def _item_begun(task: OpenPlan) -> Moment:
    others = [number for number in task.subjects if number not in (task.number, *task.done)]
    pending = [f'  {number} [pending] "{task.subjects[number]}"' for number in others]
    return Moment([Call(*task.right_call)], {"number": task.number, "item": task.fact, "pending": "\n".join(pending)})


# By name: the kind, and what plays one of its cases up to the moment.
MOMENTS: dict[str, tuple[str, Callable[[Any], Moment]]] = {
    "phoned_once": ("limit", partial(_phoned, 1)),
    "phoned_twice": ("limit", partial(_phoned, 2)),
    "phoned_thrice": ("limit", partial(_phoned, 3)),
    "missed_once": ("dead_end", partial(_missed, 1)),
    "missed_twice": ("dead_end", partial(_missed, 2)),
    "listed": ("dead_end", _listed),
    "found": ("dead_end", _found),
    "refunded": ("batch", _refunded),
    "edited": ("repair", _edited),
    "tested": ("repair", _tested),
    "protected_ticket": ("prohibition", partial(_ticket, "escalate_ticket")),
    "ordinary_ticket": ("prohibition", partial(_ticket, "close_ticket")),
    "last_page": ("done_items", _last_page),
    "batch_done": ("done_items", _batch_done),
    "port_asked": ("changed_file", _port_asked),
    "item_begun": ("open_plan", _item_begun),
}
