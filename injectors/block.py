"""Lays lines out as an `<agent_status>` element within the size cap."""

from collections.abc import Sequence
from typing import NamedTuple

from injectors.base import Alert, Line, Urgency, View
from injectors.options import StatusOptions
from injectors.text import counted, defuse, short_digest

OPEN, CLOSE = "<agent_status>", "</agent_status>"
COUNTS = "tools"
"""The label of the line that the step goes with. By itself the step only distracts a small model."""
_SHORTEST_CUT = 40  # Less than this of a line says nothing.


class Block(NamedTuple):
    text: str
    gist: str
    """Changes when the news does. Empty where a later block would have nothing to take back."""
    alerts: list[Alert]
    has_news: bool
    is_empty: bool
    """It has not even a routine line."""


def lay_out(
    lines: Sequence[Line], handoff: Sequence[Line], view: View, options: StatusOptions, replaces: bool
) -> Block:
    """`replaces` says that the prompt still holds an earlier block.

    `handoff` and the view's moved lines have budgets of their own, and do not count against `max_block_chars`.
    """
    gives_way = not options.whole_bar and any(line.pointed and line.text for line in lines)
    shown = [line for line in lines if line.text and not (gives_way and line.routine)]
    has_news = bool(handoff or view.moved_lines) or not all(line.routine for line in shown)
    is_empty = not (has_news or shown)
    has_counts = any(line.text.startswith((f"{COUNTS}:", f"{COUNTS} (")) for line in shown)
    heading = [_heading(view, replaces)] if options.whole_bar or has_counts or replaces or is_empty else []
    room = options.max_block_chars - len("\n".join([OPEN, *heading, CLOSE]))
    texts = [*quoted(view.moved_lines), *fit(shown, room), *(defuse(line.text) for line in handoff)]
    gists = (line.text if line.gist is None else line.gist for line in (*shown, *handoff) if not line.routine)
    news = "\n".join(filter(None, [*gists, *view.moved_lines]))
    return Block(
        text="\n".join([OPEN, *heading, *texts, CLOSE]),
        gist=news and short_digest(news),
        alerts=[line.alert for line in lines if line.alert],
        has_news=has_news,
        is_empty=is_empty,
    )


def _heading(view: View, replaces: bool) -> str:
    """Where earlier turns are hidden, the step's number is not known."""
    step = "this step" if view.partial else f"step {view.step}"
    return f"{step}; replaces earlier status" if replaces else step


def quoted(moved_lines: Sequence[str]) -> list[str]:
    """Lines of the system prompt, as a block has them. Their label keeps them from passing for lines of ours."""
    return [f"prompt: {defuse(line)}" for line in moved_lines]


def fit(lines: Sequence[Line], room: int, *, cuts: bool = True) -> list[str]:
    """The texts that fit in `room` characters, counting a newline each, and a note where some did not.

    Without `cuts`, a line that is too long gives way to the others.
    """
    texts = [defuse(line.text) for line in lines]
    if sum(map(len, texts)) + len(texts) <= room:
        return texts
    room -= len(_omission(len(lines))) + 1
    kept: dict[int, str] = {}
    for index in sorted(range(len(lines)), key=lambda index: -lines[index].urgency):
        text = texts[index]
        if len(text) < room:
            kept[index] = text
            room -= len(text) + 1
        elif cuts:
            if lines[index].urgency >= Urgency.IMPORTANT and room > _SHORTEST_CUT:
                kept[index] = text[: room - 2] + "…"
            break
    omitted = len(lines) - len(kept)
    return [kept[index] for index in sorted(kept)] + ([_omission(omitted)] if omitted else [])


def _omission(number: int) -> str:
    return f"omitted: {counted(number, 'line')}, for space"
