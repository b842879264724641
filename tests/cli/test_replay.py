import gzip
import json
import random

import pytest

from proxy.cli import replaying
from proxy.failure import CommandError
from proxy.replay.recordings import RecordingError, read_recordings
from proxy.simulator import caches
from proxy.simulator.prompt import BodyReader
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import decode_object, write
from tests.support.agent import DIALECTS, PATHS
from tests.support.servers import run_command

CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
STEP = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "Error: no such file. " * 100},
]
MESSAGES = [
    {"role": "system", "content": "Be useful, café. " * 200},
    {"role": "user", "content": "Fix it\u2028now"},
    *STEP * 8,
    {"role": "assistant", "content": "I give up."},
]
TRAJECTORY = {"id": "one", "messages": MESSAGES, "tools": [{"type": "function", "function": {"name": "read"}}]}


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


FORMS = {
    "a list of messages": json.dumps(MESSAGES, indent=1).encode(),
    "a message a line": lines(*MESSAGES).encode(),
    "a trajectory": json.dumps(TRAJECTORY, indent=1).encode(),
    "a trajectory a line": lines(TRAJECTORY).encode(),
    "a list of trajectories": json.dumps([TRAJECTORY]).encode(),
    "a list of lists": json.dumps([MESSAGES]).encode(),
    "gzipped": gzip.compress(lines(TRAJECTORY).encode()),
    "from Notepad": lines(*MESSAGES).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "from PowerShell": lines(*MESSAGES).encode("utf-16"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="recording"):
        (file := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


@pytest.fixture
def replayed(capsys):
    def replay(*files, cache="prefix", prices=(0.1, 1.25), config=None, tenant=None):
        replaying.replay(list(files), cache, prices, config, tenant, as_json=True)
        return json.loads(capsys.readouterr().out)

    return replay


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_requests(saved, form):
    (recording,) = read_recordings(saved(FORMS[form]))
    assert [step.body["messages"] for step in recording.steps] == [MESSAGES[:end] for end in range(2, 19, 2)]
    assert recording.steps[-1].say.text == "I give up."


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
async def test_captures_and_message_lists_in_each_dialect(world, saved, dialect, stream):
    agent, captured = world().agent(dialect, id="c1", stream=stream).user("Fix it"), []
    for number in range(3):
        exchange = {
            "method": "POST",
            "path": PATHS[dialect] + "?beta=true",
            "body": json.loads(json.dumps(agent.body())),
        }
        response = await agent.send(Say(calls=[ToolUse("read", {"n": number})], thinking="Hm."))
        agent.results("ok")
        captured.append(exchange | {"headers": agent.headers, "status": 200, "response": response.text})
    other_routes = {"method": "GET", "path": "/v1/models"}
    files = [(lines(other_routes, *captured), [], "any-model"), (lines(agent.history), [[]], "simulated")]
    for content, unanswered, model in files:
        (recording,) = read_recordings(saved(content))
        assert {step.path for step in recording.steps} == {PATHS[dialect].replace("any-model", model)}
        calls = [[json.loads(call.text) for call in step.say.calls] for step in recording.steps]
        assert calls == [[{"n": 0}], [{"n": 1}], [{"n": 2}], *unanswered]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(TRAJECTORY) + "\n" + lines(TRAJECTORY).replace(":", "", 1).strip(), "line 3: not JSON"),
        (lines(TRAJECTORY)[:50], "line 1: not JSON"),
        (lines({"custom_id": "a", "response": {"body": {}}}), "line 1: a batch's results hold no requests"),
        (lines(TRAJECTORY)[:50] + "\n" + lines(TRAJECTORY), "line 1: not JSON"),
        (lines(TRAJECTORY)[:13] + "\n" + lines(TRAJECTORY), "line 1: not JSON"),
        ('[\n{"role": "user"},\n{"role" "user"}\n]', "line 3: not JSON"),
        ('[{"role": "user"},\n {"role": "user"},\n {"role" "user"}]', "line 3: not JSON"),
        (lines(TRAJECTORY, {"turns": []}), "line 2: expected a list of messages"),
        (lines(TRAJECTORY, {"messages": ["hello"]}), "line 2: expected a list of messages"),
        (lines(TRAJECTORY, 7), "line 2: expected a list of messages"),
        (json.dumps([*MESSAGES[:2], None]), "entry 3: expected a list of messages"),
        (lines(TRAJECTORY, [MESSAGES[1], {"role": "Assistant"}]), "line 2: message 2: the role 'Assistant' is not"),
        (lines(MESSAGES[1], {"role": None}), "line 2: the role None is not"),
        (lines({"path": "/v1/messages", "body": "{"}), "line 1: `body` is not a JSON object"),
        (lines(MESSAGES[1]).encode() + "café".encode("latin-1"), "line 2: not UTF-8"),
        (lines(TRAJECTORY) + "[" * 100_000, "line 2: nested too deeply"),
        (FORMS["gzipped"][:-20], "cannot be read"),
        ("", "holds no request"),
    ],
    ids=lambda value: value if len(value) < 60 else "content",
)
def test_a_bad_line_is_named(saved, content, cause):
    file = saved(content)
    with pytest.raises(RecordingError) as raised:
        read_recordings(file)
    assert str(raised.value).startswith(f"{file}: {cause}")


def test_the_ways_are_compared(saved, replayed):
    figures = replayed(file := saved(lines(TRAJECTORY, TRAJECTORY)))
    direct, in_prompt, replace, append, default, saving = figures["ways"].values()
    assert default == replace and saving["alerts"] == default["alerts"]
    assert figures["simulated"] and figures["conversations"] == 2
    assert {way["requests"] for way in figures["ways"].values()} == {18}
    read = direct["hit_rate"] * direct["input_tokens"]
    assert direct["bill"] == pytest.approx(0.1 * read + 1.25 * (direct["input_tokens"] - read))
    for way in (replace, append):
        assert direct["relative_bill"] == 1 < way["relative_bill"] < in_prompt["relative_bill"] / 2
        assert way["alerts"]["failing"] == 2
    assert replayed(file) == figures
    assert replayed(file, prices=(1, 1))["ways"]["direct"]["bill"] == direct["input_tokens"]


def test_each_conversation_starts_cold_and_files_are_summed(saved, replayed):
    figures = replayed(saved(lines(TRAJECTORY), "one"), saved(lines(TRAJECTORY, TRAJECTORY), "two"))
    one, two = (ways["append"]["bill"] for ways in figures["files"].values())
    assert (two, figures["ways"]["append"]["bill"]) == pytest.approx((2 * one, 3 * one))


def test_a_cache_that_writes_at_the_end_shows_what_replace_would_cost(saved, replayed):
    config = saved('[defaults]\nrefresh = "always"', "agentbar.toml")
    ways = replayed(saved(lines(TRAJECTORY)), cache="end", config=config)["ways"]
    assert ways["replace"]["hit_rate"] == 0 and ways["append"]["hit_rate"] > 0.7


def test_a_tenants_sections_apply_and_its_keys_limits_and_store_do_not(saved, replayed, tmp_path):
    file, store = saved(lines(TRAJECTORY)), tmp_path / "state.db"
    tenant = 'sections = ["time"]\nkeys = ["a-key-of-some-length"]\nrequests_per_minute = 1\nholdout = 1.0'
    config = saved(f'store = "sqlite:///{store}"\n[tenants.acme]\n{tenant}', "agentbar.toml")
    lean, full = (replayed(file, config=config, tenant=name)["ways"]["replace"] for name in ("acme", None))
    assert (lean["blocks"], lean["requests"]) == (0, 9) and full["blocks"] and lean["bill"] < full["bill"]
    assert not store.exists()
    with pytest.raises(CommandError, match="there is no tenant zeta; the config has acme"):
        replayed(file, config=config, tenant="zeta")


def test_a_capture_with_odd_headers_and_errors_is_replayed(saved, replayed):
    exchange = {"path": PATHS["chat"], "body": {"model": "m", "messages": MESSAGES[:-1]}}
    headers = {"Content-Length": 1, "x-title": "café", "X-Agentbar-Mode": "observe"}
    captured = [exchange | {"status": 400}, exchange | {"status": 429}, exchange | {"headers": headers}]
    ways = replayed(saved(lines(*captured)))["ways"]
    assert {way["requests"] for way in ways.values()} == {1}
    assert (ways["replace"]["blocks"], ways["append"]["blocks"]) == (1, 1)


def test_the_command_prints_a_table_and_says_that_it_is_simulated(saved, tmp_path):
    result = run_command(tmp_path, "replay", "--all-ways", saved(FORMS["gzipped"]))
    assert (result.returncode, result.stderr) == (0, "")
    for text in ("Simulated", "direct", "status in the system prompt", "replace", "append", "1.000", "failing 1"):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["absent.json"], "absent.json: cannot be read"), (["absent.json", "--cache", "big"], "--cache must be one of")],
)
def test_the_command_fails_with_one_line(tmp_path, arguments, cause):
    result = run_command(tmp_path, "replay", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1) and cause in result.stderr


@pytest.mark.parametrize("kind", caches.KINDS)
def test_forgetting_what_has_expired_changes_no_figure(saved, replayed, monkeypatch, kind):
    marked = [*MESSAGES[:-2], MESSAGES[-2] | {"cache_control": {"type": "ephemeral"}}]
    times = (1_800_000_000 + seconds for seconds in (0, 200, 400, 900, 901))
    file = saved(lines(*({"timestamp": at, "request": {"messages": marked}} for at in times)))
    figures = replayed(file, cache=kind)
    monkeypatch.setattr(caches, "_SWEEP_AFTER_BLOCKS", 0)
    assert replayed(file, cache=kind) == figures
    assert figures["ways"]["direct"]["hit_rate"] == pytest.approx(3 / 5, abs=0.01)


def test_a_body_that_begins_as_the_last_one_did_is_read_as_if_it_were_alone():
    chance, reader, items = random.Random(0), BodyReader(), []
    for number in range(400):
        items.append(chance.choice([{"n": number, "text": "café]}"}, {"messages": []}, number, "], 1"]))
        if chance.random() < 0.3:
            items[chance.randrange(len(items))] = chance.choice([{"edited": number}, 1, 12, 1.5])
        del items[chance.choice([99, 99, 99, 3, 0]) :]
        dialect, field = chance.choice([("chat", "messages")] * 9 + [("responses", "input")])
        body = {"system": number // 20, field: items} | chance.choice([{}, {"tools": [number]}])
        data = chance.choice([write(body)] * 8 + [json.dumps(body).encode(), write(body)[:-1]])
        assert write(reader.read(data, dialect)) == write(decode_object(data))
