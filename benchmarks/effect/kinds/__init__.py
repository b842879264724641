"""The kinds of task. All that is needed to solve one is in its history, so no arm knows more than another."""

from benchmarks.effect.kinds.batch import Batch
from benchmarks.effect.kinds.changed_file import ChangedFile
from benchmarks.effect.kinds.dead_end import DeadEnd
from benchmarks.effect.kinds.done_items import DoneItems, DoneItemsWithoutRules
from benchmarks.effect.kinds.limit import Limit
from benchmarks.effect.kinds.long import LongTask
from benchmarks.effect.kinds.open_plan import OpenPlan
from benchmarks.effect.kinds.procedure import PROCEDURES, Procedure
from benchmarks.effect.kinds.prohibition import CompactedProhibition, Prohibition
from benchmarks.effect.kinds.repair import Repair
from benchmarks.effect.kinds.stuck import Stuck
from benchmarks.effect.task import Task

LONG_KINDS: dict[str, type[LongTask]] = {
    "done_items": DoneItems,
    "prohibition": Prohibition,
    "compacted": CompactedProhibition,
    "changed_file": ChangedFile,
    "open_plan": OpenPlan,
    "done_no_rules": DoneItemsWithoutRules,
}
KINDS: dict[str, type[Task]] = {
    "limit": Limit,
    "dead_end": DeadEnd,
    "batch": Batch,
    "repair": Repair,
    "stuck": Stuck,
    **LONG_KINDS,
}


def generate(kind: str, seed: int, index: int) -> Task:
    """A case does not depend on how many others are drawn, so a run can be extended."""
    return Procedure(kind, seed, index) if kind in PROCEDURES else KINDS[kind](seed, index)
