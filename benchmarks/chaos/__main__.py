"""One seeded chaos run: two replicas on Redis, with kills, reloads and pauses. Exits 1 if a check fails."""

import argparse
import asyncio
import resource
import signal
import sys
import time
from contextlib import ExitStack

from benchmarks.chaos import report
from benchmarks.chaos.checks import CHECKS
from benchmarks.chaos.run import run

_OPEN_FILES = 65_536


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--conversations", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.conversations < 1:
        parser.error("--conversations must be at least 1")
    # Each request under way holds two sockets here and two in a replica, which inherits the limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if most == resource.RLIM_INFINITY else most, most))
    # Dying at once would leave the replicas running, and perhaps Redis stopped.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    start = time.monotonic()
    with ExitStack() as processes:
        record = asyncio.run(run(arguments.seed, arguments.conversations, processes))
    failures = {name: list(check(record)) for name, check in CHECKS.items()}
    print(report.table(record, arguments.conversations, failures))
    print(f"\nSeed {arguments.seed}, {time.monotonic() - start:.0f} s.")
    for line in report.details(record, failures):
        print(line)
    return int(any(failures.values()))


if __name__ == "__main__":
    sys.exit(main())
