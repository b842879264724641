"""Tells whether a running proxy has the variables that its config now reads. A process keeps those of its start."""

import os
from pathlib import Path

from proxy.failure import CommandError


def check_variables(pid: int, names: set[str]) -> None:
    """Raises CommandError, which names each variable that has another value there than here, and no value."""
    theirs = _variables_of(pid)
    stale = [name for name in sorted(names) if theirs.get(name, "").strip() != os.environ.get(name, "").strip()]
    if stale:
        raise CommandError("\n".join(_complaint(name, name in theirs) for name in stale))


def _complaint(name: str, was_set: bool) -> str:
    cause = "has changed since" if was_set else "was not set when"
    return (
        f"the environment variable {name} {cause} the proxy started, and a reload reads no variables; "
        'restart it, or keep the key in a file and write "file:PATH"'
    )


def _variables_of(pid: int) -> dict[str, str]:
    try:
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
    except OSError as error:
        raise CommandError(
            f"cannot read the variables of process {pid}: {error.strerror}; this needs Linux, and the proxy's user"
        ) from error
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}
