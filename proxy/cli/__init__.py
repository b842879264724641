"""The `agentbar` command. Each command imports what it needs as it runs, so that all of them start quickly."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from proxy.cli.failure import CommandError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Config = Annotated[Path | None, typer.Option(help="A TOML file.", metavar="FILE")]
Upstream = Annotated[str | None, typer.Option(help="The base URL that the app used before.", metavar="URL")]
StoreUrl = Annotated[str | None, typer.Option(help="sqlite:///PATH, redis://HOST or memory://.", metavar="URL")]
ProxyUrl = Annotated[str | None, typer.Option(envvar="AGENTBAR_URL", help="Ask a running proxy, not the store.")]
TenantName = Annotated[str | None, typer.Option(metavar="NAME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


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
    from proxy.cli.launch import launcher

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
    from proxy.cli import serving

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
) -> None:
    """Check the settings, and print each tenant's without their secrets."""
    from proxy.cli import checking

    checking.check(config, {"upstream": upstream, "store": store}, as_json, pid)


@app.command()
def stats(
    since: Annotated[str | None, typer.Option(help="A duration such as 24h, or an ISO time.")] = None,
    by: Annotated[str | None, typer.Option(help="model, mode, tenant, conversation, minute, hour or day.")] = None,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
    as_json: AsJson = False,
) -> None:
    """Print cache hit rates, cost and the causes of misses."""
    from proxy.cli import asking, tables

    answer = asking.ask(asking.Source(config, store, url), "stats", {"since": since, "by": by, "tenant": tenant})
    tables.print_json(answer) if as_json else tables.print_stats(answer)


@app.command(name="list")
def list_conversations(
    limit: Annotated[int, typer.Option(min=1, max=500)] = 20,
    tenant: TenantName = None,
    config: Config = None,
    store: StoreUrl = None,
    url: ProxyUrl = None,
    as_json: AsJson = False,
) -> None:
    """Print the newest conversations."""
    from proxy.cli import asking, tables

    page = asking.ask(asking.Source(config, store, url), "conversations", {"limit": limit, "tenant": tenant})
    tables.print_json(page) if as_json else tables.print_conversations(page["conversations"])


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
    from proxy.cli import lines

    if line and as_json:
        raise CommandError("--line and --json are two forms; choose one")
    is_plain_line = line and not any((conversation, follow, thread, tenant, config, store))
    if is_plain_line and (state := lines.state_of_this_run()) is not None:
        print(lines.status_line(state))
        return
    from proxy.cli import asking, showing

    wanted = showing.Wanted(conversation, thread, tenant, "line" if line else "json" if as_json else "tables")
    showing.show(asking.Source(config, store, url), wanted, follow)


@app.command()
def replay(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="JSON or JSON Lines, gzipped or not.")],
    cache: Annotated[str, typer.Option(help="The kind of cache to simulate: prefix, markers or end.")] = "prefix",
    read_price: Annotated[float, typer.Option(min=0, help="Of a cached token, relative to plain input.")] = 0.1,
    write_price: Annotated[float, typer.Option(min=0, help="Of a token that is written to the cache.")] = 1.25,
    config: Config = None,
    tenant: TenantName = None,
    as_json: AsJson = False,
) -> None:
    """Run recorded conversations through the proxy against a simulated cache, and compare the bills."""
    from proxy.cli import replaying

    replaying.replay(files, cache, (read_price, write_price), config, tenant, as_json)


def main() -> None:
    try:
        app(prog_name="agentbar")
    except CommandError as error:
        print("\n".join(f"agentbar: {line}" for line in str(error).splitlines()), file=sys.stderr)
        sys.exit(error.status)
