"""A script that runs in the command's process group, with its signals blocked. It imports nothing of ours.

For each signal number on standard input, it answers whether that signal has reached it. When the input ends without
the witness having been dismissed, the launcher has been killed, and so the command is.
"""

import os
import signal
import sys
from contextlib import suppress


def watch(command: int) -> None:
    with suppress(BrokenPipeError):
        while asked := os.read(0, 1):
            if has_come := asked[0] in signal.sigpending():
                signal.sigwait([asked[0]])
            os.write(1, bytes([has_come]))
    with suppress(ProcessLookupError, PermissionError):
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]))
