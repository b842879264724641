"""One run, from finding the command to the summary."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

from proxy.failure import CommandError
from proxy.launch.base_urls import point
from proxy.launch.command import end_likewise, find, run_to_its_end
from proxy.launch.start import OPENAI, Machine
from proxy.terminal import RUN_VARIABLE, printable

_STOPPING_SECONDS = 20
_MAX_WARNINGS = 5


def run(command: list[str], config: Path | None, store: str | None, log: Path | None) -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    program = find(command[0])
    with tempfile.TemporaryDirectory(prefix="agentbar-run-") as folder, closing(Machine(Path(folder))) as machine:
        pointed = point(command, os.environ, Path.cwd(), Path.home(), machine)
        if not machine.ports:
            machine.through(OPENAI)  # The command is not told of this port, but the dashboard needs one.
        notes = [f"the base URL for {host} is left alone: it is not a plain URL" for host in machine.unusable]
        own_log = Path(folder, "log")
        order: dict[str, Any] = {"config": config and str(config), "store": store, "ports": machine.ports}
        order |= {
            "folder": folder,
            "logs_requests": bool(log),
            "resume": [*_own_command(config, store), *pointed.resume],
        }
        with _start_companion(machine, pointed.network, log or own_log) as companion:
            ready = _greeting(companion, order, log or own_log)
            machine.close()
            _announce(ready, [*dict.fromkeys([*pointed.notes, *notes])])
            code = run_to_its_end(program, pointed.command, pointed.variables | {RUN_VARIABLE: ready["status"]})
            with own_log.open("a+", errors="replace") as kept:  # Opened first, since the companion removes the folder.
                summary = _stop(companion)
                kept.seek(0)
                _say([*_warnings_in(kept), *summary])
    end_likewise(code)


def _start_companion(machine: Machine, network: dict[str, str], log: Path) -> "subprocess.Popen[bytes]":
    try:
        file = log.open("ab")
    except OSError as error:
        raise CommandError(f"cannot write the log {log}: {error.strerror}") from error
    with file:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "proxy.launch.proxy_process"],  # -P, since the project may have a `proxy` too.
            env=os.environ | network,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=file,
            pass_fds=[port.descriptor for port in machine.ports],
            start_new_session=True,
        )


def _greeting(companion: "subprocess.Popen[bytes]", order: dict[str, Any], log: Path) -> dict[str, Any]:
    assert companion.stdin and companion.stdout
    with suppress(BrokenPipeError):
        os.write(companion.stdin.fileno(), json.dumps(order).encode() + b"\n")
    if not (line := companion.stdout.readline()):
        last_words = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.is_file() else ""
        raise CommandError(f"the proxy did not start: {last_words or 'it was killed'}")
    ready: dict[str, Any] = json.loads(line)
    if "error" in ready:
        raise CommandError(ready["error"])
    return ready


def _announce(ready: dict[str, Any], notes: list[str]) -> None:
    # Only a terminal gets the link, which holds the token. Anything else may be a log.
    _say([*([f"dashboard: {ready['dashboard']}"] if os.isatty(2) else []), *ready["notes"], *notes])
    if ready["erases"]:
        from proxy.server.expiry import give_time_to_stop

        give_time_to_stop()


def _stop(companion: "subprocess.Popen[bytes]") -> list[str]:
    """The run's summary."""
    try:
        return list(json.loads(companion.communicate(timeout=_STOPPING_SECONDS)[0]))
    except (subprocess.TimeoutExpired, ValueError):
        companion.kill()
        return ["the proxy ended before the command did, so there is no summary; `agentbar show` has what was stored"]


def _warnings_in(log: Iterable[str]) -> list[str]:
    """The proxy's, each once. They have waited so as not to land in the client's screen."""
    messages: dict[str, None] = {}
    for line in log:
        with suppress(ValueError, KeyError, TypeError):
            messages[json.loads(line)["message"]] = None
    return list(messages)[:_MAX_WARNINGS]


def _own_command(config: Path | None, store: str | None) -> list[str]:
    store = "URL" if store and ("@" in store or "password=" in store) else store
    options = [*(["--config", str(config)] if config else []), *(["--store", store] if store else [])]
    return ["agentbar", "run", *options, "--"]


def _say(lines: Iterable[str]) -> None:
    with suppress(OSError):  # The terminal may be gone.
        os.write(2, "".join(f"agentbar: {printable(line)}\n" for line in lines).encode(errors="replace"))
