"""Reads the words before a time, to tell "Current time:" from "Deadline:" and "We open at"."""

import re
from itertools import takewhile
from typing import Literal

Label = Literal["present", "time", "none", "unknown", "other"]
"""It says that the time is the present; it says only "time" or "it is"; there are no words; they are not known to us;
they name something else."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOW = _words(
    "now currently presently jetzt maintenant actuellement ahora agora adesso nu сейчас 现在 現在 此刻 ただいま 今 지금"
)
_CURRENT = _words(
    "current present aktuelle aktuelles aktueller actuelle actuelles actual actuales atual atuais attuale corrente "
    "huidige текущее текущая текущие 当前 當前 目前 현재"
)
_TODAY = _words("today heute aujourd hoy hoje oggi vandaag сегодня 今天 今日 本日 오늘")
_TIME = _words(
    "time date datetime timestamp clock epoch unix ts utc zeit uhrzeit datum zeitstempel heure horodatage hora fecha "
    "data ora tijd время дата 时间戳 时间 時間 时刻 時刻 日期 日時 시간 시각 날짜"
)
_IT = _words("it es il son são sono het")
_FILLER = _words(
    "the s is and of day at as right exact exactly about approximately local system server user your my wall real "
    "reads iso gmt in ms millis milliseconds seconds since for here generated rendered request "
    "die das und ist la le l et est nous sommes hui y las a o e é è de en и "
    "北京 系统 本地 的 是 为 為 和 与 の は と 은 는 및"
)
_VOCABULARY = _NOW | _CURRENT | _TODAY | _TIME | _IT | _FILLER
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af"
_KNOWN_UNSPACED = sorted((word for word in _VOCABULARY if re.match(f"[{_UNSPACED}]", word)), key=len, reverse=True)
_WORD = re.compile(rf"{'|'.join(_KNOWN_UNSPACED)}|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SENTENCE_END = re.compile(r"[.!?;|]\s|[。\uff01\uff1f\uff1b]|</\w+>")
_CLAUSE_END = re.compile(r"[,\uff0c、(\[{<]|\s[-\u2013\u2014]\s|\b(?:and|but|that)\b(?! (?:the )?time\b)")
# "(UTC)", and the place in "the time in New York is".
_ASIDE = re.compile(r"\([^()]{0,40}\)|(?<=\s)(?:in|for) (?:(?:[A-Z][\w/]*,? ?){1,3}|[\w' ]{0,20}(?:zone|location))")
_SUPPOSING = re.compile(r"\b(?:if|when|whenever|unless|once|until|suppose|example|e\.g|format|wenn|si)\b|如果|例", re.I)
_QUOTING = re.compile(r"""\b(?:say|reply|respond|answer|write)\b[^"\u201c]{0,20}["\u201c]""", re.I)
_SOMETHING_ELSE = re.compile(
    r"\b(?:deadline|due|expir|until|before|after|open|clos|hours|born|birth|dob\b|appointment|meeting|booking|reserv"
    r"|flight|depart|arriv|deliver|pick|ship|order|invoice|ticket|event|schedul|start|beg[ai]n|end(?:s|ed)?\b|last\b"
    r"|next\b|previous|creat|placed|paid|log(?:ged|in|s)?\b|sign|remind|alarm|cut.?off|valid|maintenance|incident"
    r"|frist|termin|geburt|öffnung|échéance|rendez|naissance|plazo|cita\b|nacimiento|prazo|срок)"
    r"|截止|期限|締切|締め切|营业|営業|出生|生年|预约|予約|会议|会議|订单|注文|마감|예약",
    re.I,
)


def label_of(before: str, heading: str) -> Label:
    """What the words `before` a time call it. `heading` is the title of the list that its line is in, if any."""
    sentence = _HUMP.sub(" ", _SENTENCE_END.split(before.replace("e.g.", "example"))[-1]).replace("_", " ")
    if _SUPPOSING.search(sentence) or _QUOTING.search(sentence):
        return "other"
    clauses = (_WORD.findall(each.lower()) for each in reversed(_CLAUSE_END.split(_ASIDE.sub(" ", sentence))))
    words = next(filter(None, clauses), [])
    known = set(takewhile(_VOCABULARY.__contains__, reversed(words)))
    is_all_known = _VOCABULARY.issuperset(words)
    if _says_present(known, is_all_known):
        return "present"
    if _SOMETHING_ELSE.search(sentence) or _SOMETHING_ELSE.search(heading.replace("_", " ")):
        return "other"
    if not words:
        return "none"
    is_today = known & _TODAY and "at" not in known
    return "time" if is_all_known and (known & (_TIME | _IT) or is_today) else "unknown"


def has_words(text: str) -> bool:
    return bool(_WORD.search(text))


def _says_present(known: set[str], is_whole_clause: bool) -> bool:
    """In "the meeting is now" and "delivery is today at", the known words are not the whole clause."""
    if known & _CURRENT and known & _TIME:
        return True
    return bool(known & _NOW) and (is_whole_clause or bool(known & _IT))
