import json
from datetime import UTC, datetime

import pytest

from benchmarks.agent_logs import START, call, iso, result, text
from proxy.cli import replaying
from proxy.replay.recordings import RecordingError, read_recordings

TOOLS = [{"type": "function", "function": {"name": "read"}}]


def asks(number):
    function = {"name": "read", "arguments": json.dumps({"n": number})}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": f"c{number}", "function": function}]}


def request(number, task="Go", system="Be useful. " * 900):
    rounds = [(asks(at), {"role": "tool", "tool_call_id": f"c{at}", "content": "ok"}) for at in range(number)]
    opening = [{"role": "system", "content": system}, {"role": "user", "content": task}]
    return {"model": "gpt-4o", "tools": TOOLS, "messages": opening + [each for pair in rounds for each in pair]}


def reply(number):
    return {"id": f"r{number}", "choices": [{"message": asks(number)}], "usage": {"prompt_tokens": 2500}}


def har(n, at):
    sent = {"method": "POST", "url": "https://x.invalid/llm/v1/chat/completions", "headers": [{"name": ":path"}]}
    answer = {"status": 200, "content": {"text": json.dumps(reply(n))}}
    return {
        "startedDateTime": iso(at),
        "request": sent | {"postData": {"text": json.dumps(request(n))}},
        "response": answer,
    }


WRAPPERS = {
    "bare": lambda n, at: request(n),
    "with its reply appended": lambda n, at: request(n) | {"messages": [*request(n)["messages"], asks(n)]},
    "OpenAI's batch": lambda n, at: {
        "custom_id": n,
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": request(n),
    },
    "a batch of params": lambda n, at: {"custom_id": n, "params": request(n)},
}
TIMED = {
    "a pair": lambda n, at: {"timestamp": at, "request": request(n), "response": reply(n)},
    "a pair of texts": lambda n, at: {
        "request_created_at": iso(at),
        "request_body": json.dumps(request(n)),
        "response_body": json.dumps(reply(n)),
    },
    "a trace of HTTP": lambda n, at: {
        "request": {"timestamp": at * 1000, "url": "https://x.invalid/v1/chat/completions", "body": request(n)},
        "response": {"status_code": 200, "body": reply(n)},
    },
    "LiteLLM's payload": lambda n, at: {
        "startTime": at,
        "model": "gpt-4o",
        "messages": request(n)["messages"],
        "model_parameters": {"tools": TOOLS},
        "response": reply(n),
    },
    "a generation": lambda n, at: {"startTime": iso(at), "input": request(n), "output": asks(n)},
    "a HAR entry": har,
}


@pytest.fixture
def saved(tmp_path):
    def save(entries):
        (file := tmp_path / "log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        return file

    return save


@pytest.fixture
def replayed(saved, capsys):
    def replay(entries, config=None):
        replaying.replay([saved(entries)], None, (None, None), config, None, as_json=True, all_ways=False)
        return json.loads(capsys.readouterr().out)

    return replay


@pytest.mark.parametrize("form", WRAPPERS | TIMED)
def test_six_growing_requests_are_one_conversation_of_six(saved, replayed, form):
    entries = [(WRAPPERS | TIMED)[form](number, START + 10 * number) for number in range(6)]
    (recording,) = read_recordings(saved(entries))
    sent = [{key: step.body[key] for key in request(0)} for step in recording.steps]
    assert sent == [request(number) for number in range(6)]
    assert [step.say.calls[0].id for step in recording.steps[:5]] == ["c0", "c1", "c2", "c3", "c4"]
    figures = replayed(entries)
    assert (figures["conversations"], figures["ways"]["default"]["requests"]) == (1, 6)
    assert figures["ways"]["direct"]["hit_rate"] > 0.8


@pytest.mark.parametrize("form", TIMED)
def test_times_order_the_requests_and_expire_the_cache(replayed, form):
    entries = [TIMED[form](number, START + 1000 * number) for number in (2, 1, 0)]
    figures = replayed([{"log": {"entries": entries}}] if form == "a HAR entry" else entries)
    assert (figures["conversations"], figures["ways"]["direct"]["hit_rate"]) == (1, 0)


def test_conversations_that_interleave_are_told_apart_and_share_the_cache(replayed):
    figures = replayed([request(number, task) for number in range(3) for task in ("Go", "Stay")])
    assert (figures["conversations"], figures["ways"]["direct"]["requests"]) == (2, 6)
    assert figures["ways"]["direct"]["hit_rate"] > 0.8


def test_a_clock_in_the_system_prompt_hides_no_growth_and_dates_the_log(saved):
    entries = [
        request(number, system=f"Since 2020-01-01 09:00. Now: {iso(START + 60 * number)}") for number in range(4)
    ]
    (recording,) = read_recordings(saved(entries))
    assert (len(recording.steps), recording.steps[0].at) == (4, START)


@pytest.mark.parametrize("form", ["%A, %B %d, %Y at %I:%M:%S %p", "%Y年%m月%d日 %H:%M:%S", "%d.%m.%Y, %H:%M:%S"])
def test_a_clock_in_any_form_dates_the_log(saved, form):
    clocks = (datetime(2025, 3, 20, 15, minute, tzinfo=UTC) for minute in range(4))
    entries = [request(number, system=f"Be brief.\nNow: {clock:{form}}") for number, clock in enumerate(clocks)]
    (recording,) = read_recordings(saved(entries))
    assert recording.steps[0].at == datetime(2025, 3, 20, 15, tzinfo=UTC).timestamp()


def test_a_moving_marker_hides_no_growth_and_the_first_request_has_the_dialect_of_the_rest(saved):
    marker = {"cache_control": {"type": "ephemeral"}}
    first = [{"role": "user", "content": [text("Go") | marker]}]
    later = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": [call("a", "ls")]}]
    later.append({"role": "user", "content": [result("a", "ok") | marker]})
    (recording,) = read_recordings(saved({"model": "claude-sonnet-4-6", "messages": each} for each in (first, later)))
    assert [step.path for step in recording.steps] == ["/v1/messages"] * 2


@pytest.mark.parametrize(
    ("key", "path"), [("input", "/v1/responses"), ("contents", "/v1beta/models/m:generateContent")]
)
def test_the_other_dialects_grow_too(saved, key, path):
    turns = [{"role": role, "content": f"Words {at}"} for at, role in enumerate(["user", "assistant"] * 3)]
    if key == "contents":
        turns = [{"role": t["role"].replace("assistant", "model"), "parts": [{"text": t["content"]}]} for t in turns]
    (recording,) = read_recordings(saved({"model": "m", key: turns[:end]} for end in (1, 3, 5)))
    assert [(step.path, step.say.text) for step in recording.steps] == [
        (path, "Words 1"),
        (path, "Words 3"),
        (path, ""),
    ]


def test_scored_runs_stay_apart_even_if_one_continues_another(saved):
    recordings = read_recordings(saved([request(1) | {"reward": 0.0}, request(2) | {"resolved": True}]))
    assert [(len(each.steps), each.outcome) for each in recordings] == [(2, "failed"), (3, "solved")]


@pytest.mark.parametrize("ending", [",}", "},", "]}"])
def test_a_mistake_at_the_very_end_is_an_error_and_no_cut(tmp_path, ending):
    lines = "\n".join(json.dumps(request(number)) for number in range(3))
    (file := tmp_path / "log.jsonl").write_text(lines[:-1] + ending)
    with pytest.raises(RecordingError, match="line 3: not JSON"):
        read_recordings(file)
