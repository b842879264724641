"""Finds the times of day in a line, each with the date, weekday and zone that are written around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple


@cache
def _compile(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Chinese and Japanese have no spaces, so here a word also ends where their letters begin."""
    letter = r"[0-9A-Za-z_\u00c0-\u04ff]"
    return re.compile(pattern.replace(r"\b", rf"(?:(?<!{letter})|(?!{letter}))"), flags)


# In English, German, French, Spanish, Portuguese, Italian, Dutch and Russian.
_MONTHS = (
    "jan(?:uary?|vier|v|eiro|uari)?|enero|gennaio|января",
    "feb(?:ruary?|rero|braio|ruari)?|févr(?:ier)?|fevereiro|февраля",
    "mar(?:ch|s|zo|ço)?|märz|maart|марта",
    "apr(?:ile?)?|avril|abril|апреля",
    "ma(?:yo?|io?|ggio)|mei|мая",
    "jun(?:e|io?|ho)?|juin|giugno|июня",
    "jul(?:y|io?|ho)?|juillet|luglio|июля",
    "aug(?:ust(?:us)?)?|août|agosto|августа",
    "sep(?:t|tember|tembre|tiembre)?|setembro|settembre|сентября",
    "o[ck]t(?:ober|obre|ubre)?|outubro|ottobre|октября",
    "nov(?:ember|embre|iembre|embro)?|ноября",
    "d[eé][cz](?:ember|embre|embro)?|dici?embre|декабря",
)
_MONTH = rf"\b(?:{'|'.join(_MONTHS)})\b\.?"
_WEEKDAY = (
    r"[(\uff08]?(?:\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"
    r"|lunes|martes|miércoles|jueves|viernes|sábado|domingo|\w{5,7}-feira|\w{4,7}dì|sabato|domenica|\w{2,6}dag"
    r"|понедельник|вторник|среда|четверг|пятница|суббота|воскресенье)\b\.?"
    r"|(?:星期|周|週)[一二三四五六日天]|[月火水木金土日]曜日?|(?<=[(\uff08])[月火水木金土日]|[월화수목금토일]요일)[)\uff09]?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?:[,\s-]{1,2}(?:de )?\d{4}(?![\d:])(?: г\.)?)?"  # noqa: RUF001
_DATE = (
    r"(?<![\d:])(?:\d{4}(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)\d\d?(?:\.(?= [오\d]))?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|(?:\d{4} ?[年년] ?)?\d\d? ?[月월] ?\d\d? ?[日号일]"
    rf"|(?:the )?{_DAY}[ -](?:of |de )?{_MONTH}{_YEAR}|{_MONTH} {{1,2}}{_DAY}(?![\d:]){_YEAR})"
)
_FULL_DATE = rf"(?:(?:{_WEEKDAY},? ?)?(?P<date>{_DATE})(?:,? ?{_WEEKDAY})?|{_WEEKDAY})"
_JOINT = r"[\s,\uff0c_@|·-]{0,3}(?:(?:at|on|um|am|à|a las?|às|alle|om|в) )?"
# The patterns of dates are slow to compile, so that waits until a prompt holds a time.
_BEFORE = rf"{_FULL_DATE}(?:T|{_JOINT})$"
_AFTER = rf"{_JOINT}{_FULL_DATE}"
_HALF = r"\s?(?:[ap]\.m\.|[ap]m\b)"
_TIME = _compile(
    r"(?:(?:上午|下午|晚上|凌晨|中午|午前|午後|오전|오후) ?)?"
    r"(?<![\d:.+])(?<![ (]-)(?<!UTC-)(?<!GMT-)(?P<hour>[01]?\d|2[0-3])"  # After a sign it is a zone's offset.
    r"(?:(?:[:\uff1ah]|\.(?=\d\d Uhr)|[時时点點시] ?)(?P<minute>[0-5]\d|\d(?=[分분]))[分분]?"
    r"(?:(?:[:\uff1a]| ?(?=\d\d?[秒초]))(?P<second>[0-5]?\d)(?:[.,]\d{1,9}|[秒초])?)?(?!:?\d)"
    rf"(?:{_HALF}| Uhr)?|{_HALF})"
    r"|(?<![0-9a-z_#./+-])(?:(?P<epoch>[12]\d{9})(?:\d{3}){0,3}(?:\.\d{1,9})?(?![0-9a-z_/-])|(?P<compact>\d{8}T\d{6}))",
    re.I,
)
_AFTERNOON = _compile(r"p\.?m|下午|晚上|午後|오후", re.I)
_MORNING = _compile(r"a\.?m|凌晨|午前|오전", re.I)
_ZONE = _compile(
    r"(?:Z\b| ?(?:UTC|GMT)? ?(?P<hours>[+-](?:0\d|1[0-4]|(?<=[CT].)\d))(?::?(?P<minutes>00|30|45))?(?![\d:])"
    r"| ?\b(?:UTC|MSK|MES?Z|[A-Z]{1,2}[SDEMAC]T|[ECMP]T)\b| ?[(\[]?\b[A-Z][a-z]+(?:/[A-Z][A-Za-z_]+){1,2}[)\]]?){0,3}"
)
_LATE_YEAR = _compile(r" \d{4}\b")  # As the `date` command writes it.
_RANGE_GOES_ON = _compile(
    r"\s?(?:[-\u2013\u2014~\uff5e]|to|until|till|and|or|bis|à|a|至|到|から)\s?\d\d?[:h時点 ap]", re.I
)
_AROUND_CHARS = 70
MAY_HOLD_TIME = re.compile(r"\d(?:[:\uff1ah時时点點시] ?\d|\s?[aApP]\.?[mM](?![a-z])|\.\d\d Uhr|\d{9}|T\d{6})")
"""Found in every line that holds a time, and quick to search for."""

Day = tuple[int, int, int]
"""Year, month and day. The year is 0 where none is written."""


class WrittenTime(NamedTuple):
    start: int
    end: int
    days: tuple[Day, ...]
    """None for a time without a date, and two for a date such as 3/4/2027."""
    seconds: int
    """From that day's midnight in UTC. A time without an offset is taken for UTC."""
    zone: str = ""
    is_epoch: bool = False
    starts_range: bool = False

    def age(self, now: float) -> float | None:
        """The seconds from it until now, by its nearest reading. None where it has no date."""
        this_year, ages = datetime.fromtimestamp(now, UTC).year, []
        for year, month, day in self.days:
            for each in [year] if year else range(this_year - 1, this_year + 2):
                with suppress(ValueError):
                    ages.append(now - datetime(each, month, day, tzinfo=UTC).timestamp() - self.seconds)
        return min(ages, key=abs, default=float("inf")) if self.days else None


def times_in(line: str) -> Iterator[WrittenTime]:
    done = 0
    while found := _TIME.search(line, done):
        if found["epoch"]:
            time = WrittenTime(*found.span(), ((1970, 1, 1),), int(found["epoch"]), is_epoch=True)
        else:
            time = _with_date_and_zone(found, line, done)
        done = time.end
        yield time


def days_in(line: str) -> tuple[Day, ...]:
    """The readings of the line's first date."""
    return _days(found[0]) if (found := _compile(_DATE, re.I).search(line)) else ()


def _with_date_and_zone(found: re.Match[str], line: str, earliest: int) -> WrittenTime:
    start, end = found.span()
    before = _compile(_BEFORE, re.I).search(line, max(earliest, start - _AROUND_CHARS), start)
    starts_range = _starts_range(found, line)
    zone = None if starts_range else _ZONE.match(line, end)
    end, date = zone.end() if zone else end, before["date"] or "" if before else ""
    if date and not re.search(r"\d{4}", date) and (year := _LATE_YEAR.match(line, end)):
        end, date = year.end(), date + year[0]
    elif not date and (after := _compile(_AFTER, re.I).match(line, end)):
        end, date = after.end(), after["date"] or ""
    days, seconds = _days_and_seconds(found, date)
    start = before.start() if before else start
    return WrittenTime(start, end, days, seconds - _offset(zone), zone[0].strip() if zone else "", False, starts_range)


def _starts_range(found: re.Match[str], line: str) -> bool:
    """09:00-12:00 is a range, and T09:00-12:00 a time with its offset."""
    is_by_machine = found["second"] or found["compact"] or line.endswith("T", 0, found.start())
    return not is_by_machine and bool(_RANGE_GOES_ON.match(line, found.end()))


def _days_and_seconds(found: re.Match[str], date: str) -> tuple[tuple[Day, ...], int]:
    if compact := found["compact"]:
        month, day, hour, minute, second = (int(compact[at : at + 2]) for at in (4, 6, 9, 11, 13))
        return ((int(compact[:4]), month, day),), hour * 3600 + minute * 60 + second
    hour = int(found["hour"])
    if _AFTERNOON.search(found[0]):
        hour = hour % 12 + 12
    elif _MORNING.search(found[0]):
        hour %= 12
    return _days(date) if date else (), hour * 3600 + int(found["minute"] or 0) * 60 + int(found["second"] or 0)


def _offset(zone: re.Match[str] | None) -> int:
    if not zone or not zone["hours"]:
        return 0
    size = abs(int(zone["hours"])) * 3600 + int(zone["minutes"] or 0) * 60
    return -size if zone["hours"].startswith("-") else size


def _days(date: str) -> tuple[Day, ...]:
    first, *rest = map(int, re.findall(r"\d+", date))
    if month := next((n for n, name in enumerate(_MONTHS, 1) if _compile(rf"\b(?:{name})\b", re.I).search(date)), 0):
        return ((rest[0] if rest else 0, month, first),)
    if len(rest) == 1:
        return ((0, first, rest[0]),)
    if first > 31:
        return ((first, rest[0], rest[1]),)
    year = rest[1] if rest[1] > 99 else 2000 + rest[1]
    return (year, first, rest[0]), (year, rest[0], first)
