"""Which times in a prompt are taken for a clock. In each case, the clocks stand between « and »."""

import time

import pytest

from proxy.history.clocks import readings_in, replaced

NOW = 1_798_189_533  # Friday, 2026-12-25 09:05:33 UTC

FORMS = [
    "2026-12-25T09:05:33Z",
    "2026-12-25T10:05:33.123456+01:00",
    "2026-12-25T04:05-05:00",
    "2026-12-25 09:05",
    "2026-12-25 04:05:33 EST",
    "2026-12-25 14:35:33 UTC+5:30",
    "2026-12-25 01:05:33 -0800 PST",
    "2026/12/25 18:05 Asia/Tokyo",
    "20261225T090533Z",
    "9:05 AM",
    "9:05\u202fam",
    "9:05 p.m.",
    "9 AM",
    "09:05",
    "09:05:33 UTC",
    "12/25/2026, 9:05:33 AM",
    "25/12/26 09:05",
    "25.12.2026, 10:05 Uhr",
    "25-Dec-2026 09:05",
    "Friday, December 25, 2026 at 9:05 AM PT",
    "Friday, December 25th, 9:05am",
    "9:05 AM on Friday, 25 December 2026",
    "Friday 09:05",
    "Fri, 25 Dec 2026 09:05:33 GMT",
    "Fri Dec 25 09:05:33 UTC 2026",
    "Fri Dec 25 2026 10:05:33 GMT+0100",
    "Freitag, 25. Dezember 2026 um 10:05",
    "vendredi 25 décembre 2026 à 10h05",
    "viernes, 25 de diciembre de 2026, 10:05",
    "2026年12月25日 09:05",
    "2026年12月25日(金) 18時5分",
    "2026年12月25日 星期五 下午5点05分33秒",
    "2026년 12월 25일 오후 6시 5분",
    "1798189533",
    "1798189533123",
    "1798189533.25",
]
LABELS = [
    "Current time: «T»",
    "Be brief. The current date and time is «T» and the user is Ann.",
    "It is «T».",
    "It's now «T», so greet accordingly.",
    "You help with bookings and right now it is «T»",
    "Today is «T»",
    "Now: «T»",
    "- **Time (UTC)**: «T»",
    "You are a booking assistant.\nTimestamp: «T»",
    "The user's local time is «T»",
    "The current time in New York is «T»",
    '{"user": "ann", "currentTime": "«T»"}',
    "<env><current_datetime>«T»</current_datetime></env>",
    "## Current time\n\n«T»\n",
    "<now>\n«T»\n</now>",
    "Be brief.\r\nSERVER_TIME=«T»\r\nBe kind.",
    "We open at 9:00 and close at 17:00. The time is «T».",
    "Date of birth: 1990-05-15\nCurrent time: «T»",
    "你是客服。当前时间\uff1a«T»",
    "現在の日時は«T»です。",
    "현재 시각: «T»",
    "Aktuelle Uhrzeit: «T»",
    "La fecha y hora actual es «T»",
    "Il est «T»",
]
NOT_LABELS = [
    "Deadline: T",
    "The deadline is now T",
    "Your report is due today at T",
    "Mind the deadline, it is T",
    "We open at T",
    "Opening hours: T to 5:00 PM",
    "Date of birth: T",
    "The current delivery time is T",
    "Departure (local time): T",
    "Order number T",
    "Last login: T",
    "If the current time is T or later, say that we are closed.",
    "Write times like this, e.g. T",
    "Appointment:\n  Doctor: Lee\n  Time: T",
    "Deadline:\nT",
    "Timestamp: T\nSaid: hello\nTimestamp: T\nSaid: goodbye",
    "截止时间\uff1aT",
]
CASES = [
    "Server time is UTC+05:30",
    "Local time is GMT-5:30",
    "Your time: -08:00",
    'Never say "the current time is 10:00".',
    "Example:\nCurrent time: 10:30\nAnswer: good morning",
    "<example>\nCurrent time: 10:30 AM\n</example>\nCurrent time: «9:05 AM»",
    "| Current time | «09:05» |",
    "| Closing time | 18:00 |",
    "| Time | Talk |\n|---|---|\n| 09:00 | Welcome |",
    "You are an order assistant\nTime: «2026-12-25 09:05»",
    "# Booking assistant\nDate: «2026-12-25T09:05:33Z»",
    "Be brief.\n«2026-12-25 17:05»",
    "[«2026-12-25T09:05:30Z»] You are a helper.",
    "Context refreshed «2026-12-25 10:05:30+01:00»",
    "Date: 2026-12-25\nTime: «09:05»",
    "Now: «2026-12-25 09:05 UTC» («1798189533»); deadline: 2026-12-25 17:00 UTC",
    "Today is 2026-12-25.",
    "The current time is 2024-05-15 15:00:00 EST.",
    "The current time is 2026-12-27 09:05.",
    "The current time is 2026-13-45 09:05.",
    "Date: 2027-03-02\nTime: 14:30",
    "Webinar: 2026-12-25 17:00",
    "Time: 09:00-12:00",
    "Today: 9:00 AM - 5:00 PM",
    "Today at 17:00 there is a fire drill.",
    "Mon-Fri 9:00 to 17:00",
    "Customer 1798189533, phone +1798189533, account #1798189533",
    "Current user id: 1798189533",
    "1798189533",
    "Timestamp: 1598189533",
    "See John 3:16, use a 16:10 screen, and connect to 10.0.0.1:22.",
]


def found_in(marked, now=NOW):
    lines = marked.replace("«", "").replace("»", "").split("\n")
    for clock in reversed([each for each in readings_in(lines) if each.is_clock(now)]):
        written = lines[clock.line][clock.time.start : clock.time.end]
        lines[clock.line] = replaced(lines[clock.line], [clock.time], f"«{written}»")
    return "\n".join(lines)


@pytest.mark.parametrize("form", FORMS)
def test_a_clock_is_found_whole_under_every_label(form):
    prompts = [label.replace("«T»", f"«{form}»") for label in LABELS]
    assert [found_in(each) for each in prompts] == prompts


@pytest.mark.parametrize("form", FORMS)
def test_the_present_moment_is_no_clock_where_the_words_say_otherwise(form):
    prompts = [f"{label[:-1]}{form}" if label.endswith("T") else label for label in NOT_LABELS]
    prompts = [each.replace(" T ", f" {form} ").replace(" T\n", f" {form}\n") for each in prompts]
    assert [found_in(each) for each in prompts] == prompts


@pytest.mark.parametrize("prompt", CASES)
def test_other_prompts(prompt):
    assert found_in(prompt) == prompt


def test_a_date_without_a_year_is_read_across_new_year():
    new_year = NOW + 7 * 86400 - 8 * 3600
    assert time.gmtime(new_year)[:3] == (2027, 1, 1)
    assert found_in("Now: «Dec 31, 8:05 PM»", new_year) == "Now: «Dec 31, 8:05 PM»"
