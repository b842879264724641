"""`python -m benchmarks.judging RECORDINGS FOLDER --seed N`: draws blocks of real runs for a reader to judge.

Only blocks that hold more than the step and counts are drawn. FOLDER gets one file for each run that was drawn from,
with each block where it was sent. Of the history it has the user's words, the steps just before a block and the one
after it, and the latest earlier calls that hold something the block names. A gap says how many calls it leaves out.
"""

import argparse
import asyncio
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.real_runs import Moment, read_runs, replay
from injectors.text import as_text
from proxy.dialects.parts import Part
from proxy.wire.slices import Json

_ROUTINE = re.compile(r"</?agent_status>|step \d+|tools: ")
_NAMED = re.compile(r'"([^"\n]{4,24})[^"\n]*"|\(id (\w+)\)|([\w-]+\.[a-z]{1,4})\b')
_CITED_STEP = re.compile(r"at step (\d+)")
_LAST_STEPS, _NEAR_STEPS, _EARLIER_CALLS = 2, 6, 3
_LONG, _MEDIUM, _SHORT = 260, 150, 80  # Characters of a call, and as many of its result.


class Entry(NamedTuple):
    """A call with its result, or what somebody said."""

    step: int
    speaker: str
    text: str
    result: str = ""


class Drawn(NamedTuple):
    number: int
    step: int
    block: str


async def pages(runs: list[list[Json]], seed: int, count: int) -> dict[str, str]:
    """By file name. Every block that has news is as likely as any other."""
    replayed = [[moment._replace(answers=[]) async for moment in replay(run)] for run in runs]
    telling = [
        (index, at)
        for index, moments in enumerate(replayed)
        for at, moment in enumerate(moments)
        if not all(map(_ROUTINE.match, moment.block.splitlines()))
    ]
    by_run: dict[int, list[Drawn]] = {}
    for number, (index, at) in enumerate(sorted(Random(seed).sample(telling, min(count, len(telling)))), 1):
        by_run.setdefault(index, []).append(Drawn(number, at + 1, replayed[index][at].block))
    return {
        f"{drawn[0].number:03}-{runs[index][0]['id']}.txt": _text(replayed[index], drawn)
        for index, drawn in by_run.items()
    }


def _text(moments: list[Moment], drawn: list[Drawn]) -> str:
    steps = [0, *(moment.state["step"] - 1 for moment in moments)]  # The state is that after the reply.
    return "".join(f"{line}\n" for line in _page(list(_entries(moments)), drawn, steps))


def _entries(moments: list[Moment]) -> Iterator[Entry]:
    """Each has the number of the last request before it."""
    dialect = moments[0].dialect
    for log in {id(moment.log): moment.log for moment in moments}.values():
        steps = {moment.end: step for step, moment in enumerate(moments, 1) if moment.log is log}
        step = min(steps.values()) - 1
        if step:
            yield Entry(step, "COMPACTED", "the model no longer sees what is above")
        messages = [dialect.parse_item(message) for message in log["messages"]]
        results = {part.id: part for message in messages for part in message.parts if part.kind == "result"}
        for index, message in enumerate(messages):
            step = steps.get(index, step)
            for part in message.parts:
                if part.kind == "call":
                    yield Entry(step, part.name, _arguments(part), _outcome(results.get(part.id)))
                elif part.kind == "text" and message.role != "system" and part.text.strip():
                    yield Entry(step, message.role.upper(), part.text)


def _page(entries: list[Entry], drawn: list[Drawn], steps: list[int]) -> Iterator[str]:
    """`steps` has the number that blocks give to each request. A retry repeats one."""
    room = [0] * len(entries)
    for each in drawn:
        for index, chars in _needed(entries, each, steps):
            room[index] = max(room[index], chars)
    waiting, left_out = list(drawn), Counter[str]()
    for entry, chars in zip(entries, room, strict=True):
        while waiting and waiting[0].step <= entry.step:
            yield _shown(waiting.pop(0))
        if not chars:
            left_out[entry.speaker] += not entry.speaker.isupper()
            continue
        if +left_out:
            yield f"[left out: {', '.join(f'{tool} {calls}' for tool, calls in (+left_out).items())}]"
        left_out, result = Counter(), entry.result and f" -> {_short(entry.result, chars)}"
        yield f"{steps[entry.step]} {entry.speaker}: {_short(entry.text, chars)}{result}"
    yield from map(_shown, waiting)


def _needed(entries: list[Entry], drawn: Drawn, steps: list[int]) -> Iterator[tuple[int, int]]:
    """The entries that a reader needs for one block, each with its characters."""
    names = {"".join(groups) for groups in _NAMED.findall(drawn.block)}
    cited = set(map(int, _CITED_STEP.findall(drawn.block)))
    naming = []
    for index, entry in enumerate(entries):
        age = drawn.step - entry.step
        if age < 0:
            break
        if 0 < age <= _LAST_STEPS or steps[entry.step] in cited:
            yield index, _LONG
        elif entry.speaker in ("USER", "COMPACTED") and not entry.text.startswith("<"):
            yield index, _MEDIUM if age < 30 else _SHORT
        elif age == 0 or (age <= _NEAR_STEPS and entry.speaker != "MODEL"):
            yield index, _SHORT
        elif any(name in entry.text or name in entry.result[:200] for name in names):
            naming.append(index)
    yield from ((index, _MEDIUM) for index in naming[-_EARLIER_CALLS:])


def _shown(drawn: Drawn) -> str:
    lines = drawn.block.splitlines()[1:-1]
    return "\n".join([f"##### BLOCK {drawn.number}", *lines, "#####"])


def _arguments(call: Part) -> str:
    return " ".join(map(as_text, call.value.values())) if isinstance(call.value, dict) else as_text(call.value)


def _outcome(result: Part | None) -> str:
    if not result:
        return ""
    lines = result.text.split("\n", 5)
    text = f"[{lines[2]}] {lines[-1]}" if result.text.startswith("Chunk ID") and len(lines) == 6 else result.text
    return f"(is_error) {text}" if result.is_error else text


def _short(text: str, limit: int) -> str:
    text = re.sub(r"(?<![\w.:/])/(?:[\w.@-]+/){3,}", "…/", " ".join(text.split()))
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.judging", description=__doc__)
    parser.add_argument("recordings", type=Path, help="holds runs/, or itself the runs' *.jsonl.gz")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=150)
    given = parser.parse_args()
    if not (runs := read_runs(given.recordings)):
        parser.error(f"{given.recordings} holds no runs")
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, page in asyncio.run(pages(runs, given.seed, given.count)).items():
        (given.folder / name).write_text(page, "utf-8")


if __name__ == "__main__":
    main()
