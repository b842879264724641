"""`python -m benchmarks.judging RECORDINGS FOLDER --seed N`: draws blocks of real runs for a reader to judge.

FOLDER gets one file for each run that was drawn from: its history in short, with each drawn block where it was sent.
"""

import argparse
import asyncio
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.real_runs import Moment, read_runs, replay
from injectors.text import as_text
from proxy.dialects.parts import Part
from proxy.wire.slices import Json

_NEAR_MESSAGES = 4  # Those just before a drawn block are given at greater length.
_CHARS = {"call": 170, "result": 130, "user": 330, "model": 110}


async def draw(runs: list[list[Json]], seed: int, count: int) -> list[list[tuple[int, Moment]]]:
    """By run, the drawn requests with their numbers. Every request is as likely as any other."""
    total = sum(len(log["meta"]["steps"]) for run in runs for log in run)
    wanted, seen, drawn = sorted(Random(seed).sample(range(total), count)), 0, []
    for run in runs:
        moments = [moment async for moment in replay(run)]
        drawn.append(
            [(number, moments[at - seen]) for number, at in enumerate(wanted, 1) if 0 <= at - seen < len(moments)]
        )
        seen += len(moments)
    return drawn


def page(logs: list[Json], drawn: list[tuple[int, Moment]]) -> Iterator[str]:
    """The run up to its last drawn block."""
    dialect, last = drawn[0][1].dialect, drawn[-1][1]
    for log in logs:
        blocks = {moment.end: (number, moment) for number, moment in drawn if moment.log is log}
        yield "=== A history begins. If it is not the first, the one before has been compacted. ==="
        messages: list[Json] = [*log["messages"], {}]  # A block can follow the last.
        for index, message in enumerate(messages):
            if index in blocks:
                yield f"\n##### BLOCK {blocks[index][0]} #####\n{blocks[index][1].block}\n"
                if blocks[index][1] is last:
                    return
            scale = 4 if any(0 < end - index <= _NEAR_MESSAGES for end in blocks) else 1
            parsed = dialect.parse_item(message)
            yield from filter(None, (_line(part, parsed.role, scale) for part in parsed.parts))


def _line(part: Part, role: str, scale: int) -> str:
    if part.kind == "call":
        return f"CALL {part.name} {_short(as_text(part.value), _CHARS['call'] * scale)}"
    if part.kind == "result":
        flag = "(is_error) " if part.is_error else ""
        return f"  -> {flag}{_short(_without_banner(part.text), _CHARS['result'] * scale)}"
    if part.kind == "text" and role != "system" and part.text.strip():
        return f"{role.upper()}: {_short(part.text, _CHARS[role] * scale)}"
    return ""


def _without_banner(text: str) -> str:
    lines = text.split("\n", 5)
    return f"[{lines[2]}] {lines[-1]}" if text.startswith("Chunk ID") and len(lines) == 6 else text


def _short(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.judging", description=__doc__)
    parser.add_argument("recordings", type=Path, help="holds runs/*.jsonl.gz")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=150)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    runs = read_runs(given.recordings)
    for run, drawn in zip(runs, asyncio.run(draw(runs, given.seed, given.count)), strict=True):
        if drawn:
            (given.folder / f"{drawn[0][0]:03}-{run[0]['id']}.txt").write_text("\n".join(page(run, drawn)), "utf-8")


if __name__ == "__main__":
    main()
