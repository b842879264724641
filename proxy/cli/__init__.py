"""The `agentbar` command."""

import io
import sys

from proxy import terminal
from proxy.failure import CommandError

# httpx loads its own command line unless that import fails, and with it rich and pygments: 6 MB in every worker.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has a code page with few characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A client asks for its status line at every message, and loading typer would take longer than the answer.
    if sys.argv[1:] == ["show", "--line"] and terminal.print_line_of_this_run():
        return
    from proxy.cli.commands import app

    try:
        app(prog_name="agentbar")
    except CommandError as error:
        print("\n".join(f"agentbar: {terminal.printable(line)}" for line in str(error).split("\n")), file=sys.stderr)
        sys.exit(error.status)
