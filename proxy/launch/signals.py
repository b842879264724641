"""A script that runs in the command's process group, with its signals blocked. It imports nothing of ours.

Its input is the command's process id, then signal numbers. For each, it answers whether that signal has reached it.
When the input ends without the witness having been dismissed, the launcher has been killed, and so the command is.
"""

import os
import signal
from contextlib import suppress


def watch(command: int) -> None:
    with suppress(BrokenPipeError):
        while asked := os.read(0, 1):
            if has_come := asked[0] in signal.sigpending():
                signal.sigwait([asked[0]])
            os.write(1, bytes([has_come]))
    with suppress(ProcessLookupError, PermissionError):
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__" and (pid := os.read(0, 4)):
    watch(int.from_bytes(pid))
