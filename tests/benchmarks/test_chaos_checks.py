"""Each check of the chaos run can fail, and excuses only what a recorded fault explains."""

import json

import pytest

from benchmarks.chaos import checks, report, upstream
from benchmarks.chaos.records import CUT, Arrival, Fault, Record, Request, Thread

PAUSED, KILLED = 10, 20
FAULTS = [Fault("pause", PAUSED, PAUSED + 2), Fault("kill", KILLED, KILLED, replica=0)]


def sent(at, history="", status=200, marks=("mine",), replica=0, **fields):
    """Each letter of `history` is a message, and a capital is a block."""
    parts = tuple(letter.encode() for letter in history)
    arrivals = [Arrival(parts, sum(map(str.isupper, history)), frozenset(marks))] if history else []
    return Request(1, replica, at, at + 0.5, status, arrivals=arrivals, **fields)


def record_of(*requests, counted=(2, 1)):
    return Record([Thread("mine", "c1", list(requests), {"search": (2, 1)}, {"search": counted})], FAULTS)


def failing(record):
    return [check for check in checks.CHECKS.values() if list(check(record))]


def test_what_the_faults_explain_passes():
    bare = sent(PAUSED, "ab", result="skipped; reason=store_unavailable")
    refused = sent(PAUSED + 1, status=503, retry_after=2, error="store_unavailable")
    record = record_of(sent(1, "aA"), bare, refused, sent(KILLED, "aAbcB", CUT), sent(21, "aAbcC"))
    assert failing(record) == []
    assert checks.without_blocks_in_pauses(record) == [bare]


@pytest.mark.parametrize(
    ("check", "record"),
    [
        (checks.broken_prefixes, record_of(sent(1, "aA"), sent(2, "abB"))),
        (checks.broken_prefixes, record_of(sent(1, "aA"), sent(PAUSED, "ab"), sent(15, "abcC"))),
        (checks.broken_prefixes, record_of(sent(1, "aA"), sent(PAUSED, "aAbB"), sent(15, "aAbcC"))),
        (checks.broken_prefixes, record_of(sent(1, "a"), sent(2, "ab"))),
        (checks.false_outages, record_of(sent(1, "aA", result="unchanged; reason=store_unavailable"))),
        (checks.false_outages, record_of(sent(1, "", 503, retry_after=2, error="store_unavailable"), sent(4, "aA"))),
        (checks.wrong_counts, record_of(sent(1, "aA"), counted=(2, 0))),
        (checks.crossings, record_of(sent(PAUSED, "aA", marks=("mine", "theirs")))),
        (checks.bad_refusals, record_of(sent(1, status=502, retry_after=2), sent(4, "aA"))),
        (checks.bad_refusals, record_of(sent(1, status=503), sent(4, "aA"))),
        (checks.bad_refusals, record_of(sent(1, status=503, retry_after=2))),
        (checks.bad_refusals, record_of(sent(KILLED, status=CUT, replica=1), sent(21, "aA"))),
    ],
)
def test_a_fault_fails_its_own_check_and_is_described(check, record):
    assert failing(record) == [check]
    assert "step 1, replica" in "\n".join(report.details(record, {"name": list(check(record))}))


def test_the_upstream_finds_marks_and_refuses_thinking_after_a_changed_history():
    def arrival(*messages):
        return upstream.read(json.dumps({"messages": messages}).encode())

    task = {"role": "user", "content": "MARK7Z <agent_status>"}
    first = arrival(task)
    reply = {"role": "assistant", "content": [{"type": "thinking", "signature": upstream.signature(first.parts)}]}
    assert (first.marks, first.blocks) == ({"MARK7Z"}, 1)
    assert not arrival(task, reply).refused
    assert arrival(task | {"content": "MARK7Z"}, reply).refused
