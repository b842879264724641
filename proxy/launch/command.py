"""Runs the command in our own process group and on our terminal, so that it meets both as it would without us."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from proxy.failure import CommandError

_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_ENDS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2}
_HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH}
_WATCHED = _STOPS | _ENDS | _HARMLESS
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_NOT_FOUND, _NOT_RUNNABLE = 127, 126  # As a shell has them.


def find(name: str) -> str:
    """The program's path. Raises CommandError, with a shell's exit status."""
    if path := shutil.which(name):
        return path
    if "/" in name and os.path.isdir(name):
        raise CommandError(f"{name}: is a directory", _NOT_RUNNABLE)
    if shutil.which(name, os.F_OK):
        raise CommandError(f"{name}: permission denied", _NOT_RUNNABLE)
    raise CommandError(f"{name}: command not found", _NOT_FOUND)


def run_to_its_end(program: str, command: list[str], variables: dict[str, str]) -> int:
    """Its exit code, or minus the signal that ended it. Signals stay blocked, so that none cuts our tidying short."""
    for number in _HARMLESS:  # Some systems drop a signal that has no handler, blocked or not.
        signal.signal(number, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    script = [sys.executable, "-IS", str(Path(__file__).with_name("signals.py"))]
    # The witness starts first, so that no signal reaches the command and not it.
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as witness:
        assert witness.stdin
        # A signal that came meanwhile acts on us, since there was no command to get it.
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_SETMASK, mask))
        pid = _spawn(program, command, variables, mask)
        witness.stdin.write(pid.to_bytes(4))
        with open(os.devnull, "r+b") as nothing:  # The other end of a pipe must see it close when the command does so.
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        code = _wait(pid, witness)
        witness.kill()
    return code


def end_likewise(code: int) -> NoReturn:
    """A shell tells death by a signal from any exit code: after Ctrl-C, only the first ends a script."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the command's.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        _take(-code)
    sys.exit(code if code >= 0 else 128 - code)


def _spawn(program: str, command: list[str], variables: dict[str, str], mask: set[int | signal.Signals]) -> int:
    try:
        return os.posix_spawn(program, command, variables, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # A script without a first line that names its interpreter.
            return _spawn("/bin/sh", ["sh", program, *command[1:]], variables, mask)
        status = _NOT_FOUND if error.errno == errno.ENOENT else _NOT_RUNNABLE
        raise CommandError(f"{command[0]}: cannot be run: {error.strerror}", status) from error


def _wait(pid: int, witness: "subprocess.Popen[bytes]") -> int:
    # Without job control nobody would know to continue us, if a debugger stopped the command and let it go on.
    stops_too, is_stopped = _has_terminal(), False
    while True:
        number = signal.sigwait(_WATCHED)
        if number not in (signal.SIGCHLD, signal.SIGCONT):
            stops_too = stops_too or number in _STOPS
            if not _reached_the_group(number, witness):
                _send(pid, number)
            continue
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        if changed and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            return os.waitstatus_to_exitcode(status)
        is_stopped = os.WIFSTOPPED(status) if changed else is_stopped
        if number == signal.SIGCONT:
            witness.send_signal(number)
            if is_stopped:
                _send(pid, number)
        elif changed and is_stopped and stops_too:
            _take(os.WSTOPSIG(status))  # Only now, when the command has put the terminal in order.


def _reached_the_group(number: int, witness: "subprocess.Popen[bytes]") -> bool:
    """Then the command has it already, and many clients take a second Ctrl-C for "quit"."""
    if not _has_seen(witness, number):
        return False
    # Signals that wait merge into one. So a slow witness's one answer also stands for those that we have got since.
    while number in signal.sigpending():
        signal.sigwait([number])
        _has_seen(witness, number)
    return True


def _has_seen(witness: "subprocess.Popen[bytes]", number: int) -> bool:
    assert witness.stdin and witness.stdout
    try:
        witness.stdin.write(bytes([number]))
        return witness.stdout.read(1) == b"\1"
    except OSError:
        return False


def _send(pid: int, number: int) -> None:
    with suppress(PermissionError):  # As with sudo.
        os.kill(pid, number)


def _take(number: int) -> None:
    """Lets a signal do to us what it did to the command."""
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]))


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
