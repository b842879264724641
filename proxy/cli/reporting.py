"""`agentbar stats`, `list` and `erase`."""

import re
import sys
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote

import typer

from proxy.cli import admin_client, tables
from proxy.failure import CommandError
from proxy.terminal import counted, printable
from proxy.wire.slices import Json


def month_bounds(month: str, today: date) -> Json:
    """A calendar month in UTC, as `since` and `until`."""
    first = today.replace(day=1)
    if month == "last":
        first = (first - timedelta(days=1)).replace(day=1)
    elif re.fullmatch(r"2\d{3}-(0[1-9]|1[0-2])", month, re.A):
        first = date.fromisoformat(f"{month}-01")
    elif month != "this":
        raise CommandError("--month takes last, this, or a month such as 2027-01")
    return {"since": first.isoformat(), "until": (first + timedelta(days=31)).replace(day=1).isoformat()}


def stats(source: admin_client.Source, query: Json, month: str | None, *, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise CommandError("--csv and --json are two forms; choose one")
    if month is not None:
        if query["since"] or query["until"]:
            raise CommandError("--month is a period by itself; leave out --since and --until")
        query = query | month_bounds(month, datetime.now(UTC).date())
    if as_csv:
        sys.stdout.buffer.write(admin_client.send(source, "stats", query | {"format": "csv"}).content)
        return
    answer = admin_client.ask(source, "stats", query)
    tables.print_json(answer) if as_json else tables.print_stats(answer)


def conversations(source: admin_client.Source, query: Json, filters: Json, *, as_json: bool) -> None:
    page, is_filtered = admin_client.ask(source, "conversations", query | filters), any(filters.values())
    tables.print_json(page) if as_json else tables.print_conversations(page, is_filtered=is_filtered)


def erase(
    source: admin_client.Source, conversation: str | None, labels: list[str], tenant: str | None, *, is_sure: bool
) -> None:
    if len(chosen := [each for each in (conversation, *labels) if each is not None]) != 1 or not chosen[0]:
        raise CommandError("name one conversation's id, or one --label NAME:VALUE")
    if conversation:
        _confirm(f"Erase {printable(conversation)}", is_sure)
        # An id of dots would otherwise be taken for a step up the path.
        name = quote(conversation, safe="").replace(".", "%2E")
        admin_client.send(source, f"conversations/{name}", {"tenant": tenant}, "DELETE")
        print("Erased 1 conversation.")
        return
    query = {"label": labels[0], "tenant": tenant}
    page = admin_client.ask(source, "conversations", query | {"limit": 1})
    _confirm(f"Erase {counted(page['total'], 'conversation')} of {printable(labels[0])}, and its own totals", is_sure)
    done = admin_client.ask(source, "conversations", query, "DELETE")
    print(f"Erased {counted(done['erased'], 'conversation')} in tenant {done['tenant']}, and the label's own totals.")


def _confirm(what: str, is_sure: bool) -> None:
    if is_sure:
        return
    if not sys.stdin.isatty():
        raise CommandError(f"{what}? This cannot be undone; pass --yes to go on")
    typer.confirm(f"{what}? This cannot be undone", abort=True)
