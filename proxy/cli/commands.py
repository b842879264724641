"""The commands and their options. Each imports what it needs as it runs, so that all of them start quickly."""

import os
import re
import sys
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from proxy.failure import CommandError
from proxy.terminal import LINE_SECONDS, RUN_VARIABLE, counted, printable

if TYPE_CHECKING:
    from proxy.cli.admin_client import Admin

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Config = Annotated[Path | None, typer.Option(help="A TOML file.", metavar="FILE")]
Upstream = Annotated[str | None, typer.Option(help="The base URL that the app used before.", metavar="URL")]
StoreUrl = Annotated[str | None, typer.Option(help="sqlite:///PATH, redis://HOST or memory://.", metavar="URL")]
ProxyUrl = Annotated[str | None, typer.Option(envvar="AGENTBAR_URL", help="Ask a running proxy, not the store.")]
TenantName = Annotated[str | None, typer.Option(metavar="NAME")]
Since = Annotated[str | None, typer.Option(help="A duration such as 24h, or an ISO time.")]
Labels = Annotated[list[str] | None, typer.Option(help="Such as user:42.", metavar="NAME:VALUE")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]

_SHOW_SECONDS = 60
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def _admin(
    config: Path | None, store: str | None, url: str | None, tenant: str | None
) -> AbstractContextManager["Admin"]:
    from proxy.cli.admin_client import admin_at

    return admin_at(config, store, url, tenant)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"agentbar {version('agentbar')}")
        raise typer.Exit


@app.callback()
def root(_: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    """A reverse proxy that gives any LLM agent a status bar, and keeps its prompt cache."""


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as claude, codex or python app.py.")
    ],
    config: Config = None,
    store: StoreUrl = None,
    log: Annotated[Path | None, typer.Option(help="Append the proxy's log to a file.", metavar="FILE")] = None,
) -> None:
    """Run a command with its model traffic going through a proxy of its own, and sum up afterwards."""
    if sys.platform == "win32":
        raise CommandError("`run` needs Linux, macOS or WSL; here, use `agentbar serve` and set the base URL")
    from proxy.launch import launcher

    launcher.run(command, config, store, log)


@app.command()
def serve(
    upstream: Upstream = None,
    config: Config = None,
    store: StoreUrl = None,
    host: Annotated[str | None, typer.Option(help="By default 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="By default 8400.")] = None,
    workers: Annotated[int | None, typer.Option(help="By default 1.")] = None,
) -> None:
    """Run the proxy."""
    from proxy.server import tuning

    tuning.tune_memory()  # Before the imports, which would set off two hundred collections.
    from proxy.server import serving

    serving.serve(config, {"upstream": upstream, "store": store, "host": host, "port": port, "workers": workers})


@app.command()
def demo(port: Annotated[int, typer.Option(help="For the dashboard; by default a free one.")] = 0) -> None:
    """Run a scripted agent through the proxy, against a simulated provider. Needs no key and no network."""
    from proxy.cli import demonstration

    demonstration.run(port)


@app.command()
def check(
    config: Config = None,
    upstream: Upstream = None,
    store: StoreUrl = None,
    pid: Annotated[
        int | None, typer.Option(envvar="MAINPID", min=1, help="A running proxy, which must have the same variables.")
    ] = None,
    as_json: AsJson = False,
    no_secrets: Annotated[
        bool, typer.Option("--no-secrets", help="For CI: read no `env:` or `file:`, and ask for no upstream.")
    ] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Print the file's JSON Schema, for an editor.")] = False,
) -> None:
    """Check the settings, and print each tenant's without their secrets."""
    from proxy.cli import checking

    if schema:
        checking.print_schema()
    else:
        checking.check(config, {"upstream": upstream, "store": store, "reads_secrets": not no_secrets}, as_json, pid)


@app.command()
def stats(
    since: Since = None,
    until: Annotated[str | None, typer.Option(help="In the same forms. By default now.")] = None,
    month: Annotated[str | None, typer.Option(help="last, this, or one such as 2027-01; in UTC.")] = None,
    by: Annotated[
        str | None, typer.Option(help="model, mode, tenant, conversation, minute, hour, day or label:NAME.")
    ] = None,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """Print cost, cache hit rates, and what each cause of misses lost."""
    from proxy.cli import tables

    if as_json and as_csv:
        raise CommandError("--csv and --json are two forms; choose one")
    if month is not None:
        if since or until:
            raise CommandError("--month is a period by itself; leave out --since and --until")
        since, until = month_bounds(month, datetime.now(UTC).date())
    query = {"since": since, "until": until, "by": by}
    with _admin(config, store, url, tenant) as admin:
        if as_csv:
            sys.stdout.buffer.write(admin.send("GET", "stats", query | {"format": "csv"}).content)
        else:
            (tables.print_json if as_json else tables.print_stats)(admin.ask("stats", query))


def month_bounds(month: str, today: date) -> tuple[str, str]:
    """A calendar month, as `since` and `until`."""
    first = today.replace(day=1)
    if month == "last":
        first = (first - timedelta(days=1)).replace(day=1)
    elif re.fullmatch(r"2\d{3}-(0[1-9]|1[0-2])", month, re.A):
        first = date.fromisoformat(f"{month}-01")
    elif month != "this":
        raise CommandError("--month takes last, this, or a month such as 2027-01")
    return first.isoformat(), (first + timedelta(days=31)).replace(day=1).isoformat()


@app.command(name="list")
def list_conversations(
    limit: Annotated[int, typer.Option(min=1, max=500)] = 20,
    label: Labels = None,
    alerts: Annotated[bool, typer.Option("--alerts", help="Only those with an open alert.")] = False,
    cause: Annotated[str | None, typer.Option(help="Only those that missed the cache for this cause.")] = None,
    search: Annotated[str | None, typer.Option("--search", "-q", help="Part of an id.")] = None,
    since: Since = None,
    until: Annotated[str | None, typer.Option(help="Only those with no request from then on.")] = None,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
    as_json: AsJson = False,
) -> None:
    """Print the newest conversations, or those that meet some filters."""
    from proxy.cli import tables

    filters = {"label": label, "alert": "open" if alerts else None, "cause": cause, "q": search}
    filters |= {"since": since, "until": until}
    with _admin(config, store, url, tenant) as admin:
        page = admin.ask("conversations", filters | {"limit": limit})
    tables.print_json(page) if as_json else tables.print_conversations(page, is_filtered=any(filters.values()))


@app.command()
def erase(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="The whole id.")] = None,
    label: Labels = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
) -> None:
    """Erase a conversation, or all that have a label, with the copies that hand-offs made."""
    if len(chosen := [each for each in (conversation, *(label or ())) if each is not None]) != 1 or not chosen[0]:
        raise CommandError("name one conversation's id, or one --label NAME:VALUE")
    with _admin(config, store, url, tenant) as admin:
        if conversation:
            _confirm(f"Erase {printable(conversation)}", yes)
            # An id of dots would otherwise be taken for a step up the path.
            admin.send("DELETE", f"conversations/{quote(conversation, safe='').replace('.', '%2E')}", {})
            print("Erased 1 conversation.")
            return
        total = admin.ask("conversations", {"label": label, "limit": 1})["total"]
        _confirm(f"Erase {counted(total, 'conversation')} of {printable(chosen[0])}, and its own totals", yes)
        done = admin.ask("conversations", {"label": label}, "DELETE")
    print(f"Erased {counted(done['erased'], 'conversation')} in tenant {done['tenant']}, and the label's own totals.")


def _confirm(what: str, is_sure: bool) -> None:
    if is_sure:
        return
    if not sys.stdin.isatty():
        raise CommandError(f"{what}? This cannot be undone; pass --yes to go on")
    typer.confirm(f"{what}? This cannot be undone", abort=True)


@app.command()
def approve(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default each is shown, and asked about.")] = None,
    decline: Annotated[bool, typer.Option("--decline", help="Say no to that call.")] = False,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
) -> None:
    """Let a call that waits for a person through, once."""
    from proxy.config.loading import config_of_run

    if RUN_VARIABLE in os.environ:
        raise CommandError("an agent may not approve its own calls; answer from another terminal, or the dashboard")
    if decline and not id:
        raise CommandError("--decline needs an ID; `agentbar approve` lists them")
    # A run's own config may name the store.
    with _admin(config if config or store or url else config_of_run(None), store, url, tenant) as admin:
        if id:
            _decide(admin, id, is_approved=not decline)
            return
        if not (calls := admin.ask("approvals", {})["approvals"]):
            print("No call waits for approval.")
        for call in calls:
            print(printable(f"{call['id']}: rule {call['rule']}, conversation {call['conversation']}"))
            print(indent(f"{printable(call['tool'])} {call['text']}", "  "))
            if sys.stdin.isatty():
                answer = typer.prompt("Approve? y, n, or Enter to leave it", default="", show_default=False)
                if (is_approved := _ANSWERS.get(answer.strip().lower())) is not None:
                    _decide(admin, call["id"], is_approved=is_approved)


def _decide(admin: "Admin", id: str, *, is_approved: bool) -> None:
    admin.send("POST", f"approvals/{quote(id, safe='')}", {}, {"approved": is_approved})
    print("Approved, once. Tell the agent to go on." if is_approved else "Declined.")


@app.command()
def show(
    conversation: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Or its first characters. By default the newest.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print it again at each change.")] = False,
    line: Annotated[bool, typer.Option("--line", help="Print one line, for a client's status line.")] = False,
    thread: Annotated[str | None, typer.Option(help="By default the main one.")] = None,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
    as_json: AsJson = False,
) -> None:
    """Print one conversation's state, steps and latest block."""
    if line and as_json:
        raise CommandError("--line and --json are two forms; choose one")
    from proxy.cli import showing

    form: showing.Form = "line" if line else "json" if as_json else "tables"
    with _admin(config, store, url, tenant) as admin:
        admin.seconds = LINE_SECONDS if line and not follow else _SHOW_SECONDS
        (showing.follow if follow else showing.show)(admin, conversation, thread, form)


@app.command()
def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Logs, or folders of them. By default Claude Code's and Codex's own."),
    ] = None,
    cache: Annotated[str | None, typer.Option(help="prefix, markers or end. By default the model's kind.")] = None,
    read_price: Annotated[float | None, typer.Option(min=0, help="Of a cached token, relative to plain input.")] = None,
    write_price: Annotated[float | None, typer.Option(min=0, help="Of a token that is written to the cache.")] = None,
    config: Config = None,
    tenant: TenantName = None,
    as_json: AsJson = False,
    newest: Annotated[int | None, typer.Option(min=1, metavar="N", help="Read only the N newest logs.")] = None,
    all_ways: Annotated[
        bool | None, typer.Option("--all-ways/--main-ways", help="Add a table of six ways, or of three.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 if a rule would have refused a call.")] = False,
) -> None:
    """Show what agentbar would have said and saved on logs of your own, against a simulated cache."""
    from proxy.server import tuning

    tuning.tune_memory()  # Spares the imports most collections.
    from proxy.cli import replaying

    tuning.tune_memory()  # Keeps what they made out of later ones.
    replaying.replay(files or [], cache, (read_price, write_price), config, tenant, as_json, newest, all_ways, strict)
