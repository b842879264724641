"""What a run must have shown. Each function gives the faults that it finds."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from typing import Any

from benchmarks.live.story import Act
from injectors.block import OPEN
from proxy.simulator.provider import Seen
from proxy.simulator.replies import ToolUse

_BLOCK = re.compile(rf"{OPEN}.*?</agent_status>", re.S)
_STEP = re.compile(r"\bstep:? (\d+)")


def fresh_block(seen: Seen) -> str:
    """The block after the model's last turn, if there is one."""
    after = max((at for at, block in enumerate(seen.blocks) if block.role == "assistant"), default=0)
    found = _BLOCK.findall("\n".join(block.text for block in seen.blocks[after:]))
    return found[-1] if found else ""


def wrong_counts(acts: list[tuple[Act, ToolUse]], steps: list[Seen], state: dict[str, Any]) -> Iterator[str]:
    calls, failures = Counter(call.name for _, call in acts), Counter(call.name for act, call in acts if act.fails)
    expected = {name: {"calls": number, "failures": failures[name]} for name, number in calls.items()}
    if state["tools"] != expected:
        yield f"the tools were counted as {state['tools']}, not {expected}"
    if not len(steps) == state["requests"] == len(acts) + 1:
        yield f"{len(steps)} requests came and {state['requests']} were in the thread, not {len(acts) + 1}"
    if [check["outcome"] for check in state["checks"]] != ["passed"]:
        yield f"the checks ended as {state['checks']}"
    if [file.rpartition("/")[2] for file in state["files"]] != ["calc.py"]:
        yield f"the changed files were {state['files']}"
    if not any(map(fresh_block, steps)):
        yield "no request had a block"
    for number, seen in enumerate(steps, 1):
        if (said := _STEP.search(fresh_block(seen))) and int(said[1]) != number:
            yield f"the block of step {number} says {said[0]}"


def broken_prefixes(steps: list[Seen]) -> Iterator[str]:
    """Each prompt must begin with the one before it, less at most that one's fresh block."""
    for number, (earlier, later) in enumerate(pairwise(steps), 2):
        before, after, block = _prompt(earlier), _prompt(later), fresh_block(earlier)
        kept = before[: before.rindex(block)].rstrip() if block else before
        if not after.startswith(kept):
            at = len(commonprefix([kept, after]))
            yield f"step {number} changed the prefix: {before[at : at + 60]!r} became {after[at : at + 60]!r}"


def _prompt(seen: Seen) -> str:
    return "\n".join(block.text for block in seen.blocks)
