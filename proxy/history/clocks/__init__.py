"""Tells which times in a system prompt are the app's clock. In doubt a time is none, and so is left alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from xxhash import xxh32_hexdigest

from proxy.history.clocks.labels import Label, has_words, label_of
from proxy.history.clocks.times import MAY_HOLD_TIME, WrittenTime, days_in, times_in

_DAY_SECONDS = 86400
# Under words that we do not know, only a time that is this very moment is a clock.
_AHEAD_SECONDS, _BEHIND_SECONDS = 60, 300
_LINES_AT_EACH_END = 24  # Of the lines with a time. A prompt that has more holds a log or a timetable.
_TIMES_IN_A_LINE = 8
_LABEL_CHARS = 120
_LIST_LINES = 8
_FIELD = re.compile(r"[:\uff1a=]\s*[^\s{\[]|>[^<]+</")
_NAMES_THE_MODEL = re.compile(r"^\W*you(?: are|'re)\b|\b(?:assistant|agent|bot)\W*$", re.I)
_EXAMPLE_TITLE = re.compile(r"[^\w/]*(?:for )?(?:examples?|samples?)\b", re.I)
_DATE_FIELD = re.compile(r"\W*date\b", re.I)


class Reading(NamedTuple):
    """A time that is a clock if it is near enough to the present."""

    line: int
    time: WrittenTime
    label: Label
    key: str
    """A hash of its label, and its number among the readings, by which a thread knows it again."""

    def is_clock(self, now: float) -> bool:
        if (age := self.time.age(now)) is None:
            return True
        return abs(age) <= _DAY_SECONDS if self.is_labelled else -_AHEAD_SECONDS <= age <= _BEHIND_SECONDS

    @property
    def is_labelled(self) -> bool:
        return self.label != "unknown"


def readings_in(lines: Sequence[str]) -> tuple[Reading, ...]:
    timed = [number for number, line in enumerate(lines) if MAY_HOLD_TIME.search(line)]
    del timed[_LINES_AT_EACH_END:-_LINES_AT_EACH_END]
    times = (each for number in timed for each in islice(_labelled_times(lines, number), _TIMES_IN_A_LINE))
    readings = [each for each in times if _may_be_clock(each)]
    # The same label again and again, as in a log, marks entries.
    uses = Counter(each.key for each in readings)
    readings = [each for each in readings if each.label == "present" or uses[each.key] == 1]
    return tuple(each._replace(key=f"{each.key}{number}") for number, each in enumerate(readings))


def replaced(line: str, times: Iterable[WrittenTime], stand_in: str) -> str:
    for time in sorted(times, reverse=True):
        line = line[: time.start] + stand_in + line[time.end :]
    return line


def without_clocks(lines: Sequence[str], clocks: Sequence[Reading]) -> str:
    """The prompt as it is from one request to the next. Zones stay, since they tell one user from another."""
    left = list(lines)
    for clock in reversed(clocks):
        left[clock.line] = replaced(left[clock.line], [clock.time], f"\0{clock.time.zone}\0")
    return "\n".join(left)


def _labelled_times(lines: Sequence[str], number: int) -> Iterator[Reading]:
    line, above = lines[number], [each[-_LABEL_CHARS:] for each in lines[max(0, number - _LIST_LINES) : number]]
    heading, done, label = _heading(above), 0, None
    for time in times_in(line):
        before = line[max(done, time.start - _LABEL_CHARS) : time.start]
        if line.startswith("|"):  # In a table, the label has a cell of its own.
            before = before.rstrip("| ")
        if label and not has_words(before) and "." not in before:  # The same moment again, in another form.
            label = "other" if before.strip() in ("-", "\u2013", "~") else label
        elif has_words(before):
            label = label_of(before, heading)
        else:
            label = _label_from_above(above, heading, line[time.end : time.end + _LABEL_CHARS])
        if label == "time" and not time.days and above and _DATE_FIELD.match(above[-1]):
            time = time._replace(days=days_in(above[-1]))
        if not time.days and _EXAMPLE_TITLE.match(heading):
            label = "other"
        key = xxh32_hexdigest(f"{done > 0}{time.is_epoch}{re.sub(r'[0-9]', '', before[-24:])}".encode())[:6]
        done = time.end
        yield Reading(number, time, label, key)


def _heading(above: list[str]) -> str:
    """The title of the run of `name: value` lines that these end with. A sentence is none, nor the model's role."""
    title = next((line for line in reversed(above) if not _FIELD.search(line)), "").strip()
    return "" if title.endswith((".", "。", "!")) or _NAMES_THE_MODEL.search(title) else title


def _label_from_above(above: list[str], heading: str, after: str) -> Label:
    """For a time that begins its line, as under `## Current time`."""
    title = next((line for line in reversed(above[-2:]) if line.strip()), "")
    is_title = title.rstrip().endswith((":", "\uff1a", ">")) or title.startswith("#")
    label = label_of(title if is_title else "", heading)
    if not has_words(after) or label in ("present", "other"):
        return label
    return "other" if label_of(after, "") == "other" else "unknown"


def _may_be_clock(reading: Reading) -> bool:
    time, label = reading.time, reading.label
    if label == "other" or time.starts_range:
        return False
    return label in ("present", "time") or (bool(time.days) and not time.is_epoch)
