"""The kinds of task. All that is needed to solve one is in its history, so no arm knows more than another."""

from random import Random

from benchmarks.effect.kinds.batch import Batch
from benchmarks.effect.kinds.dead_end import DeadEnd
from benchmarks.effect.kinds.limit import Limit
from benchmarks.effect.kinds.repair import Repair
from benchmarks.effect.task import Task

KINDS: dict[str, type[Task]] = {"limit": Limit, "dead_end": DeadEnd, "batch": Batch, "repair": Repair}


def generate(kind: str, seed: int, index: int) -> Task:
    """A case does not depend on how many others are drawn, so a run can be extended."""
    return KINDS[kind](Random(f"{seed}:{kind}:{index}"))
