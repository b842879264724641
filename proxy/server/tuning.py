"""Settings of the process itself, for a worker. A program that mounts the app keeps its own."""

import ctypes
import gc
import platform
import sys
from contextlib import suppress

_YOUNG_OBJECTS = 20_000  # Python's 700 has the collector walk our tables every few requests.
_MAX_DESCRIPTORS = 65536
_SWITCH_SECONDS = 0.0002
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_memory() -> None:
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    if _GLIBC:
        # It would hand each long body's memory back to the kernel, and faulting that in again doubles our CPU time.
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Or each thread for long work would keep free memory of its own.


def favour_the_loop() -> None:
    """Shortens the loop's wait for the interpreter during long work, which is 5 ms after each system call."""
    sys.setswitchinterval(_SWITCH_SECONDS)


def give_back_memory() -> None:
    """Returns free pages to the system. A burst of long bodies leaves holes that nothing else would fill."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def allow_many_connections() -> None:
    """Raises the limit on descriptors. A stream takes two, and many systems start a process with 1,024."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MAX_DESCRIPTORS if hard < 0 else min(hard, _MAX_DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
