"""`agentbar show`: finds the conversation that is meant, and prints it once or at each change."""

import json
import sys
import time
from typing import Literal
from urllib.parse import quote

from proxy.cli import tables
from proxy.cli.admin_client import Admin, NotThereError
from proxy.failure import CommandError
from proxy.terminal import printable, status_line, title
from proxy.wire.slices import Json

Form = Literal["tables", "json", "line"]

_POLL_SECONDS = 1
_MAX_CANDIDATES = 10
_STEPS_ON_SCREEN = 5


def show(admin: Admin, conversation: str | None, thread: str | None, form: Form) -> None:
    try:
        state = _state(admin, conversation, thread)
    except NotThereError:
        if form != "line" or conversation:
            raise
        state = {}  # A status line is asked for before the first request too.
    if form == "line":
        print(status_line(state))
    elif form == "json":
        tables.print_json(state | {"steps": _steps(admin, state)})
    else:
        tables.print_state(state, _steps(admin, state))


def follow(admin: Admin, conversation: str | None, thread: str | None, form: Form) -> None:
    """Without an id it moves on to whichever conversation is the newest."""
    shown: object = None
    while True:
        try:
            state = _state(admin, conversation, thread)
            conversation = conversation and state["id"]  # A later id may begin with the same characters.
            if (latest := status_line(state) if form == "line" else state) != shown:
                _print_change(admin, state, form)
        except NotThereError as error:
            if (latest := str(error)) != shown:
                print(f"agentbar: waiting: {error}", file=sys.stderr)
        shown = latest
        time.sleep(_POLL_SECONDS)


def _print_change(admin: Admin, state: Json, form: Form) -> None:
    if form == "line":
        print(status_line(state))
    elif form == "json":
        print(json.dumps(state | {"steps": _steps(admin, state)}, separators=(",", ":")))
    else:
        steps = _steps(admin, state, _STEPS_ON_SCREEN)
        tables.console().clear() if sys.stdout.isatty() else print()
        tables.print_state(state, steps)
    sys.stdout.flush()


def _state(admin: Admin, conversation: str | None, thread: str | None) -> Json:
    """`conversation` is an id or its first characters; None for the newest."""
    try:
        if conversation:
            return admin.ask(_path(conversation), {"thread": thread})
        missing = NotThereError("there is no conversation yet")
    except NotThereError as error:
        missing = error
    query = {"prefix": conversation, "limit": _MAX_CANDIDATES if conversation else 1}
    found = admin.ask("conversations", query)["conversations"]
    if not found or any(each["id"] == conversation for each in found):
        raise missing
    if len(found) > 1:
        rows = (printable(f"  {each['id']}  {tables.local_time(each['updated_at'])}  {title(each)}") for each in found)
        raise CommandError("\n".join([f"several ids begin with {conversation}; the newest are", *rows]))
    return admin.ask(_path(found[0]["id"]), {"thread": thread})


def _steps(admin: Admin, state: Json, limit: int | None = None) -> list[Json]:
    return list(admin.ask(f"{_path(state['id'])}/steps", {"thread": state["thread"], "limit": limit})["steps"])


def _path(conversation: str) -> str:
    return f"conversations/{quote(conversation, safe='')}"
