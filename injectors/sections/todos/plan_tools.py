"""Applies the calls of apps' own plan tools to the plan."""

import re
from functools import lru_cache
from typing import Any

from injectors.clients import CLIENTS, WHOLE_LIST, CreatesItem, ListsItems, PlanTool
from injectors.facts import PlanEntry, Status
from injectors.options import PlanShape, ToolOptions
from injectors.results import Result
from injectors.sections.todos.plan import CONTENT_CHARS, MAX_ITEMS, Plan, status_of
from injectors.text import as_text, excerpt, parsed, pick

_CHECKBOX = re.compile(r"(?:^|\s)(?:[-*] |\d{1,3}\. )?\[([ xX~-])\] ")
_TICKS = {" ": "pending", "x": "completed", "X": "completed", "-": "in_progress", "~": "in_progress"}
_SETBACK = re.compile("fail|error|reopen|redo|retry|incomplete|undone|^not|失败|失敗|未", re.I)


@lru_cache(maxsize=256)
def _plain_name(tool: str) -> str:
    return tool.rpartition("__")[2].lower().replace("_", "")


_PLAN_TOOLS = {_plain_name(name): tool for client in CLIENTS for name, tool in client.plan_tools.items()}


def plan_tool_of(tool: str, options: ToolOptions) -> PlanTool | None:
    return options.plan or _PLAN_TOOLS.get(_plain_name(tool[:128]))


def apply_call(plan: Plan, result: Result, shape: PlanTool | None, at: float | None) -> bool:
    """Apply a plan call unless it was refused. True if the plan is now up to date."""
    arguments = result.call.arguments
    if not shape:
        return _rewrite(plan, WHOLE_LIST, result.plan_of_script, at) or _rewrite(plan, WHOLE_LIST, {"plan": []}, at)
    if result.failed or result.is_declined or not isinstance(arguments, dict):
        return False
    if isinstance(shape, ListsItems):
        return _apply_listing(plan, shape, result, at)
    if result.refuses_plan(item.content for item in plan.items):
        return False
    if isinstance(shape, CreatesItem):
        return _create(plan, shape, result, at)
    return _rewrite(plan, shape, arguments, at) if shape.items else _update(plan, shape, arguments, at)


def _create(plan: Plan, tool: CreatesItem, result: Result, at: float | None) -> bool:
    created, content = result.created_item(tool), pick(tool.shape.content, result.call.arguments)
    if created and isinstance(content, str):
        plan.items = [item for item in plan.items if item.id != created]
        plan.add(PlanEntry(created, content, "pending"), at)
    return bool(created)


def _apply_listing(plan: Plan, tool: ListsItems, result: Result, at: float | None) -> bool:
    if (listed := result.listed_items(tool)) is None:
        return False
    for found in listed[:MAX_ITEMS]:
        item, status = plan.find(found["id"]), status_of(found["status"])
        if not item:
            plan.add(PlanEntry(found["id"], found["content"], status or "pending"), at)
        elif status and status != item.status:
            plan.move(item, status, at)
            item.closed_after_failure = False  # It was closed out of our sight.
    if tool.none_left:
        ids = {found["id"] for found in listed}
        plan.items = [item for item in plan.items if item.id in ids]
    return True


def _rewrite(plan: Plan, shape: PlanShape, arguments: Any, at: float | None) -> bool:
    if not isinstance(arguments, dict):
        return False
    listed = pick(shape.items or "@", arguments)
    if isinstance(listed, str) and (checklist := _checklist(listed)):
        listed, shape = checklist, WHOLE_LIST
    elif isinstance(listed, str):  # Some models send the list as a string of JSON.
        listed = parsed(listed)
    if not isinstance(listed, list) or arguments.get("command", arguments.get("operation")) in ("view", "read"):
        return False
    if arguments.get("merge") is True:
        for each in listed[:MAX_ITEMS]:
            if not _update(plan, shape, each, at) and (entry := _entry(plan, shape, each, len(plan.items) + 1)):
                plan.add(entry, at)
        return True
    entries = [_entry(plan, shape, each, number) for number, each in enumerate(listed[:MAX_ITEMS], 1)]
    if None in entries:
        return False
    plan.replace(filter(None, entries), at)
    return True


def _checklist(text: str) -> list[dict[str, str]]:
    """A plan in Markdown: `- [x] done`, `- [-] under way`, `- [ ] to do`."""
    _, *pieces = [text] if text.startswith(('["', "[{")) else _CHECKBOX.split(text, MAX_ITEMS)
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"content": words.partition("\n")[0], "status": _TICKS[tick]} for tick, words in pairs]


def _entry(plan: Plan, shape: PlanShape, value: Any, number: int) -> PlanEntry | None:
    content = value if isinstance(value, str) else pick(shape.content, value)
    if not isinstance(content, str):
        return None
    item_id = pick(shape.id, value)
    word = pick(shape.status, value)
    status = status_of(word) or _unknown_status(plan, content, word)
    return PlanEntry(as_text(number if item_id is None else item_id), content, status)


def _unknown_status(plan: Plan, content: str, word: Any) -> Status:
    """A word that we do not know leaves an item as it stood, unless it evidently tells of a setback."""
    if word is None or _SETBACK.search(as_text(word)):
        return "pending"
    content = excerpt(content, CONTENT_CHARS)
    return next((item.status for item in plan.items if item.content == content), "pending")


def _update(plan: Plan, shape: PlanShape, arguments: Any, at: float | None) -> bool:
    if not (item := plan.find(as_text(pick(shape.id, arguments)))):
        return False
    if isinstance(content := pick(shape.content, arguments), str):
        item.content = excerpt(content, CONTENT_CHARS)
    word = pick(shape.status, arguments)
    if word == "deleted":
        plan.items = [other for other in plan.items if other is not item]
    elif status := status_of(word):
        plan.move(item, status, at)
    return True
