"""Lays lines out as an `<agent_status>` element within the size cap."""

from collections.abc import Sequence
from typing import NamedTuple

from injectors.base import Alert, Line, Urgency, View
from injectors.text import counted, defuse, short_digest

OPEN, CLOSE = "<agent_status>", "</agent_status>"
_SHORTEST_CUT = 40  # Less than this of a line says nothing.


class Block(NamedTuple):
    text: str
    gist: str
    """Changes when a line changes other than the time, the step and plain counts."""
    alerts: list[Alert]


def lay_out(lines: Sequence[Line], handoff: Sequence[Line], view: View, limit: int) -> Block:
    """`handoff` and the view's moved lines have budgets of their own, and do not count against `limit`."""
    # Where earlier turns are hidden, the step's number is not known.
    origin = f"runtime: {'this step' if view.partial else f'step {view.step}'}; later messages supersede"
    room = limit - len(OPEN) - len(CLOSE) - len(origin) - 2
    texts = [*fit([line for line in lines if line.text], room), *(defuse(line.text) for line in handoff)]
    gists = (line.text if line.gist is None else line.gist for line in (*lines, *handoff))
    return Block(
        "\n".join([OPEN, origin, *quoted(view.moved_lines), *texts, CLOSE]),
        short_digest("\n".join(filter(None, [*gists, *view.moved_lines]))),
        [line.alert for line in lines if line.alert],
    )


def quoted(moved_lines: Sequence[str]) -> list[str]:
    """Lines of the system prompt, as a block has them. Their label keeps them from passing for lines of ours."""
    return [f"prompt: {defuse(line)}" for line in moved_lines]


def fit(lines: Sequence[Line], room: int) -> list[str]:
    """The texts that fit in `room` characters, counting a newline each, and a note where some did not."""
    texts = [defuse(line.text) for line in lines]
    if sum(map(len, texts)) + len(texts) <= room:
        return texts
    room -= len(_omission(len(lines))) + 1
    kept: dict[int, str] = {}
    for index in sorted(range(len(lines)), key=lambda index: -lines[index].urgency):
        text = texts[index]
        if len(text) >= room:
            if lines[index].urgency >= Urgency.IMPORTANT and room > _SHORTEST_CUT:
                kept[index] = text[: room - 2] + "…"
            break
        kept[index] = text
        room -= len(text) + 1
    omitted = len(lines) - len(kept)
    return [kept[index] for index in sorted(kept)] + ([_omission(omitted)] if omitted else [])


def _omission(number: int) -> str:
    return f"omitted: {counted(number, 'line')}, for space"
