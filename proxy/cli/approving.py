"""`agentbar approve`: shows the calls that wait for a person, and takes the answer."""

import os
import sys
from textwrap import indent
from urllib.parse import quote

import typer

from proxy.cli import admin_client
from proxy.cli.admin_client import Source
from proxy.config.loading import config_of_run
from proxy.failure import CommandError
from proxy.terminal import RUN_VARIABLE, printable

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def approve(source: Source, id: str | None, tenant: str | None, *, declines: bool) -> None:
    if RUN_VARIABLE in os.environ:
        raise CommandError("an agent may not approve its own calls; answer from another terminal, or the dashboard")
    if not any(source):  # A run's own config may name the store.
        source = source._replace(config=config_of_run(None))
    if id:
        _decide(source, id, tenant, is_approved=not declines)
        return
    if declines:
        raise CommandError("--decline needs an ID; `agentbar approve` lists them")
    if not (calls := admin_client.ask(source, "approvals", {"tenant": tenant})["approvals"]):
        print("No call waits for approval.")
    for call in calls:
        print(printable(f"{call['id']}: rule {call['rule']}, conversation {call['conversation']}"))
        print(indent(f"{printable(call['tool'])} {call['text']}", "  "))
        if not sys.stdin.isatty():
            continue
        answer = typer.prompt("Approve? y, n, or Enter to leave it", default="", show_default=False)
        if (is_approved := _ANSWERS.get(answer.strip().lower())) is not None:
            _decide(source, call["id"], tenant, is_approved=is_approved)


def _decide(source: Source, id: str, tenant: str | None, *, is_approved: bool) -> None:
    admin_client.send(source, f"approvals/{quote(id, safe='')}", {"tenant": tenant}, "POST", {"approved": is_approved})
    print("Approved, once. Tell the agent to go on." if is_approved else "Declined.")
