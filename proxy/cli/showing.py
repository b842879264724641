"""`agentbar show`: finds the conversation that is meant, and prints it once or at each change."""

import asyncio
import json
import sys
from typing import Literal, NamedTuple
from urllib.parse import quote

from proxy.cli import tables
from proxy.cli.admin_client import Admin, NotThereError, Source, admin_at
from proxy.failure import CommandError
from proxy.terminal import printable, status_line, title
from proxy.wire.slices import Json

_POLL_SECONDS = 1
_MAX_CANDIDATES = 10
_STEPS_ON_SCREEN = 5


class Wanted(NamedTuple):
    conversation: str | None
    """An id or its first characters; None for the newest."""
    thread: str | None
    tenant: str | None
    form: Literal["tables", "json", "line"]


def show(source: Source, wanted: Wanted, follows: bool) -> None:
    async def showing() -> None:
        async with admin_at(source) as admin:
            await (_follow if follows else _once)(admin, wanted)

    asyncio.run(showing())


async def _once(admin: Admin, wanted: Wanted) -> None:
    try:
        state = await _state(admin, wanted)
    except NotThereError:
        if wanted.form != "line" or wanted.conversation:
            raise
        state = {}  # A status line is asked for before the first request too.
    if wanted.form == "line":
        print(status_line(state))
    else:
        steps = await _steps(admin, wanted, state)
        tables.print_json(state | {"steps": steps}) if wanted.form == "json" else tables.print_state(state, steps)


async def _follow(admin: Admin, wanted: Wanted) -> None:
    """Without an id it moves on to whichever conversation is the newest."""
    shown: object = None
    while True:
        try:
            state = await _state(admin, wanted)
            if wanted.conversation:  # A later id may begin with the same characters.
                wanted = wanted._replace(conversation=state["id"])
            if (latest := status_line(state) if wanted.form == "line" else state) != shown:
                await _print_change(admin, wanted, state)
        except NotThereError as error:
            if (latest := str(error)) != shown:
                print(f"agentbar: waiting: {error}", file=sys.stderr)
        shown = latest
        await asyncio.sleep(_POLL_SECONDS)


async def _print_change(admin: Admin, wanted: Wanted, state: Json) -> None:
    if wanted.form == "line":
        print(status_line(state))
    elif wanted.form == "json":
        print(json.dumps(state | {"steps": await _steps(admin, wanted, state)}, separators=(",", ":")))
    else:
        steps = await _steps(admin, wanted, state, _STEPS_ON_SCREEN)
        tables.console().clear() if sys.stdout.isatty() else print()
        tables.print_state(state, steps)
    sys.stdout.flush()


async def _state(admin: Admin, wanted: Wanted) -> Json:
    query = {"thread": wanted.thread, "tenant": wanted.tenant}
    if not wanted.conversation:
        if not (newest := await _listed(admin, wanted, 1)):
            raise NotThereError("there is no conversation yet")
        return await admin.get(_path(newest[0]["id"]), query)
    try:
        return await admin.get(_path(wanted.conversation), query)
    except NotThereError:
        found = await _listed(admin, wanted, _MAX_CANDIDATES)
        if not found or any(each["id"] == wanted.conversation for each in found):
            raise
    if len(found) > 1:
        rows = (printable(f"  {each['id']}  {tables.local_time(each['updated_at'])}  {title(each)}") for each in found)
        raise CommandError("\n".join([f"several ids begin with {wanted.conversation}; the newest are", *rows]))
    return await admin.get(_path(found[0]["id"]), query)


async def _listed(admin: Admin, wanted: Wanted, limit: int) -> list[Json]:
    page = await admin.get("conversations", {"prefix": wanted.conversation, "limit": limit, "tenant": wanted.tenant})
    return list(page["conversations"])


async def _steps(admin: Admin, wanted: Wanted, state: Json, limit: int | None = None) -> list[Json]:
    query = {"thread": state["thread"], "tenant": wanted.tenant, "limit": limit}
    return list((await admin.get(f"{_path(state['id'])}/steps", query))["steps"])


def _path(conversation: str) -> str:
    return f"conversations/{quote(conversation, safe='')}"
