"""The sections' CPU time on histories that are seen for the first time, as a share of what it was at COMMIT.

The time is that of the fold, the block and the checkpoint. The two versions take turns, each in a process of its own,
and each history counts with its fastest round.
"""

import argparse
import gc
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.speed import gateways, load
from injectors.clients import phrases_for
from injectors.events import ModelReplied
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.tracker import Tracker
from proxy.conversations.events import events_of
from proxy.dialects import CHAT, MESSAGES, RESPONSES
from proxy.history.canonical import refine
from proxy.wire.slices import Json

CLIENTS = {"chat": (CHAT, ""), "messages": (MESSAGES, "claude-cli/2"), "responses": (RESPONSES, "codex_exec/0")}
ROUNDS = 4


def made_up_logs() -> list[Json]:
    """Three of the speed benchmark's histories of 1,000 steps."""
    random.seed(0)
    return [{"dialect": "chat"} | json.loads(load.Conversation(load.HUGE).body()) for _ in range(3)]


def logs_in(folder: Path) -> Iterator[Json]:
    for file in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            yield from map(json.loads, lines)


def seconds_for(log: Json, tracker: Tracker) -> float:
    dialect, agent = CLIENTS[log["dialect"]]
    state, role = tracker.start(Facts(), 0), ""
    phrases = state.view.phrases = phrases_for({"user-agent": agent})
    events: list[Any] = []
    for item in log["messages"]:
        message = refine(dialect.parse_item(item), not role, phrases)
        if message.role == "model" and role != "model":
            events.append(ModelReplied())
        events += (event for part in message.parts for event in events_of(part, phrases))
        role = message.role
    start = time.process_time()
    state.fold(events)
    state.block()
    state.checkpoint()
    return time.process_time() - start


def one_round(folder: Path | None) -> list[float]:
    """Every fifth history only warms the process up, since some patterns are compiled on first use."""
    tracker = Tracker(StatusOptions(), lambda name, error: sys.exit(f"{name}: {error!r}"))
    logs = list(logs_in(folder)) if folder else made_up_logs()
    gc.freeze()  # The collector is set as in a worker.
    gc.set_threshold(20_000)
    for log in logs[::5]:
        seconds_for(log, tracker)
    return [seconds_for(log, tracker) for index, log in enumerate(logs) if index % 5]


def compare(commit: str, arguments: list[str]) -> None:
    def round_in(tree: str) -> list[float]:
        output = subprocess.check_output([sys.executable, __file__, *arguments], env=os.environ | {"PYTHONPATH": tree})
        return list(json.loads(output))

    with tempfile.TemporaryDirectory() as folder:
        trees = [gateways.tree_of(commit, Path(folder)), str(Path(__file__).parent.parent)]
        rounds = [round_in(tree) for tree in trees * ROUNDS]
    then = 1000 * sum(map(min, *rounds[0::2]))
    now = 1000 * sum(map(min, *rounds[1::2]))
    print(f"{len(rounds[0])} histories: {now:.0f} ms, and {then:.0f} at {commit}: {now / then:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_sight", description=__doc__)
    parser.add_argument("commit", nargs="?", help="without one, this version's seconds are printed")
    parser.add_argument(
        "--logs", type=Path, help="a folder of logs as `real_runs` reads them; else 1,000 made-up steps"
    )
    given = parser.parse_args()
    if given.logs and not any(given.logs.glob("*.jsonl.gz")):
        parser.error(f"{given.logs} has no *.jsonl.gz")
    if given.commit:
        compare(given.commit, ["--logs", str(given.logs)] if given.logs else [])
    else:
        print(json.dumps(one_round(given.logs)))


if __name__ == "__main__":
    main()
