"""The two tools with which a model keeps a plan that we hold."""

from itertools import count
from typing import Any, get_args

from injectors.facts import PlanEntry, Status
from injectors.sections import CLOSED, CONTENT_CHARS, MAX_ITEMS, Item, Plan
from injectors.served.specs import BadCallError, ToolSpec, check_fields, object_schema
from injectors.text import as_text, excerpt

REWRITE, UPDATE = "rewrite_todo_list", "update_todo_status"
_STATUSES: tuple[Status, ...] = get_args(Status)
_NOTE_FIELD = {"completed": "result", "cancelled": "reason"}
_NOTE_CHARS = 500

_Change = tuple[Item | None, PlanEntry]
"""What a call says of an item, with that item unless it is new."""


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


_STATUS = {"type": "string", "enum": list(_STATUSES)}
_ITEM = object_schema(
    {"id": _text("Only for an item that exists"), "content": {"type": "string"}, "status": _STATUS}, "content", "status"
)
PLAN_TOOLS = (
    ToolSpec(
        REWRITE,
        "Write or revise your plan for a task of several steps. Items that you leave out stay as they are. "
        f"Close items with {UPDATE}.",
        object_schema({"todos": {"type": "array", "items": _ITEM}}, "todos"),
    ),
    ToolSpec(
        UPDATE,
        "Change the status of one item of your plan.",
        object_schema(
            {
                "id": {"type": "string"},
                "status": _STATUS,
                "result": _text("What came of it; required for completed"),
                "reason": _text("Why; required for cancelled"),
            },
            "id",
            "status",
        ),
    ),
)


def _check_item(value: Any, schema: dict[str, Any], subject: str) -> None:
    check_fields(value, schema, subject)
    if value["status"] not in _STATUSES:
        given = excerpt(as_text(value["status"]), 40)
        raise BadCallError(f"{subject} has the status {given!r}; use one of {', '.join(_STATUSES)}")


def _words(value: Any, complaint: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BadCallError(complaint)
    return value


def rewrite_plan(plan: Plan, arguments: dict[str, Any], at: float) -> str:
    check_fields(arguments, PLAN_TOOLS[0].parameters, "the call")
    if not isinstance(arguments["todos"], list):
        raise BadCallError("todos must be a list")
    changes = _read_changes(plan, arguments["todos"])
    if len(plan.items) + sum(item is None for item, _ in changes) > MAX_ITEMS:
        raise BadCallError(f"a plan holds at most {MAX_ITEMS} items")
    listed = _applied(plan, changes, at)
    listed_ids = {item.id for item in listed}
    omitted = [item for item in plan.items if item.id not in listed_ids]
    still_open = [item for item in omitted if item.status not in CLOSED]
    plan.items = [item for item in omitted if item.status in CLOSED] + listed + still_open
    return _what_was_saved(plan, changes, still_open)


def _applied(plan: Plan, changes: list[_Change], at: float) -> list[Item]:
    """The items that the call lists, new or changed."""
    taken = {item.id for item in plan.items} | {entry.id for _, entry in changes}
    free_ids = (str(number) for number in count(1) if str(number) not in taken)
    listed = []
    for item, entry in changes:
        if item is None:
            item = plan.add(PlanEntry(entry.id or next(free_ids), entry.content, entry.status), at)
        elif item.status not in CLOSED:
            item.content = entry.content
            plan.move(item, entry.status, at)
        listed.append(item)
    return listed


def _what_was_saved(plan: Plan, changes: list[_Change], still_open: list[Item]) -> str:
    lines = ["Plan saved.", *(f"{item.id} [{item.status}] {item.content}" for item in plan.items)]
    if still_open:
        lines.append(f"Left out, and still open: {', '.join(item.id for item in still_open)}. Cancel with {UPDATE}.")
    if kept := [item.id for item, entry in changes if item and item.status in CLOSED and item.status != entry.status]:
        lines.append(f"Closed, and left so: {', '.join(kept)}. Change that with {UPDATE}.")
    return "\n".join(lines)


def _read_changes(plan: Plan, todos: list[Any]) -> list[_Change]:
    entries: list[PlanEntry] = []
    for index, value in enumerate(todos[: MAX_ITEMS + 1]):
        subject = f"todos[{index}]"
        _check_item(value, _ITEM, subject)
        content = excerpt(_words(value["content"], f"{subject} needs content in words"), CONTENT_CHARS)
        item_id = "" if value.get("id") is None else excerpt(as_text(value["id"]), 40)
        if item_id and any(item_id == entry.id for entry in entries):
            raise BadCallError(f"{subject} repeats item {item_id}")
        entries.append(PlanEntry(item_id, content, value["status"]))
    changes: list[_Change] = []
    for index, (item, entry) in enumerate(zip(_items_meant(plan, entries), entries, strict=True)):
        if entry.status in CLOSED and not (item and item.status in CLOSED):
            raise BadCallError(
                f"todos[{index}] cannot be {entry.status} here; list it as open, "
                f"then call {UPDATE} with a {_NOTE_FIELD[entry.status]}"
            )
        item_id = item.id if item else "" if plan.find(entry.id) else entry.id
        changes.append((item, PlanEntry(item_id, entry.content, entry.status)))
    return changes


def _items_meant(plan: Plan, entries: list[PlanEntry]) -> list[Item | None]:
    """Words outweigh ids, since a model that inserts an item often numbers the list afresh."""
    meant: list[Item | None] = [None] * len(entries)
    # Open items first, for words that an earlier, finished item has too.
    free = {item.id: item for item in sorted(plan.items, key=lambda item: item.status in CLOSED)}
    for by_id, by_words in ((True, True), (False, True), (True, False)):
        for index, entry in enumerate(entries):
            for item in () if meant[index] else free.values():
                if (by_id and item.id != entry.id) or (by_words and item.content != entry.content):
                    continue
                # New work may come under a finished item's number, or, in the user's next task, under its words.
                if item.status not in CLOSED or entry.status in CLOSED or (by_words and not plan.retired):
                    meant[index] = free.pop(item.id)
                    break
    return meant


def update_item(plan: Plan, arguments: dict[str, Any], at: float) -> str:
    _check_item(arguments, PLAN_TOOLS[1].parameters, "the call")
    item_id, status, note = as_text(arguments["id"]), arguments["status"], ""
    if not (item := plan.find(item_id)):
        known = f"the ids are {', '.join(item.id for item in plan.items)}" if plan.items else f"call {REWRITE} first"
        raise BadCallError(f"there is no item {excerpt(item_id, 40)!r}; {known}")
    if field := _NOTE_FIELD.get(status):
        note = _words(arguments.get(field), f"the status {status} needs a {field}")
    plan.move(item, status, at)
    item.note = excerpt(note, _NOTE_CHARS)
    doubt = " Its last call failed; reopen it unless that was overcome." if item.closed_after_failure else ""
    return f"Item {item.id} is {status}.{doubt}"
