"""A second process, which plays some of the ways. Most of a replay's time is the proxy's own, once for each."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe, Process
from typing import Any

from proxy.replay.steps import Node, Recording, RecordingError
from proxy.replay.ways import Played, Player

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Worker:
    """It runs ahead, and its steps are taken one by one, so that an early end leaves all ways at the same step."""

    def __init__(self, player: Player) -> None:
        self._pipe, theirs = Pipe()
        self._process = Process(target=_work, args=(player, theirs, self._pipe), daemon=True)
        self._process.start()
        theirs.close()

    def give(self, recording: Recording, ways: Sequence[str]) -> bool:
        """False on one core, where taking turns is slower, and for a recording that is nested too deeply to send."""
        if _CORES == 1:
            return False
        with suppress(RecursionError, ConnectionError):
            self._pipe.send((_nodes_oldest_first(recording), recording, ways))
            return True
        return False

    def take(self) -> dict[str, Played]:
        try:
            return dict(self._pipe.recv())
        except (EOFError, ConnectionError):
            raise RecordingError("the replay's second process has ended early; memory may have run out") from None

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _nodes_oldest_first(recording: Recording) -> list[Node]:
    """Pickled first, since pickle would otherwise recurse once for each item of a long history."""
    nodes: dict[Node, None] = {}
    for step in recording.steps:
        new, node = [], step.history
        while node and node not in nodes:
            new.append(node)
            node = node.before
        nodes |= dict.fromkeys(reversed(new))
    return list(nodes)


def _work(player: Player, pipe: Any, parents_end: Any) -> None:
    async def play_each() -> None:
        while True:
            async for played in player.play(*pipe.recv()[1:]):
                pipe.send(played)

    parents_end.close()  # Or we would outlive a parent that is killed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)  # The parent gives the same warnings.
    with suppress(EOFError, ConnectionError):
        asyncio.run(play_each())
