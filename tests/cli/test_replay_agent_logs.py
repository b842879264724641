import gzip
import json
import multiprocessing
import os
import tracemalloc
from collections import defaultdict
from contextlib import closing

import pytest

from benchmarks.agent_logs import START, ClaudeLog, CodexLog, call, result, text
from injectors import Injector
from proxy.cli import replaying
from proxy.config.tenant import TenantSettings
from proxy.failure import CommandError
from proxy.replay import worker
from proxy.replay.recordings import read_recordings
from proxy.replay.steps import RecordingError
from proxy.replay.terms import Terms
from proxy.replay.ways import Player
from proxy.wire.compression import zstd
from tests.support.servers import run_command

RED = "Exit code 1\nFAILED tests/test_cart.py::test_total - assert 1 == 2\n1 failed in 0.1s"


@pytest.fixture
def steps(tmp_path):
    return lambda log: list(read_recordings(log.save(tmp_path / "log.jsonl"))[0].steps)


@pytest.fixture
def replayed(tmp_path, capsys):
    def replay(*logs, cache=None, prices=(None, None), **options):
        files = [each.save(tmp_path / f"{each.name}.jsonl") if hasattr(each, "save") else each for each in logs]
        replaying.replay(files, cache, prices, None, None, as_json=True, **{"all_ways": False} | options)
        return json.loads(capsys.readouterr().out)

    return replay


def gist(step):
    """Each message, as the words or the ids in it."""
    if "input" in step.body:
        return [item.get("call_id") or item["content"][0]["text"] for item in step.body["input"]]
    blocks = (message["content"] for message in step.body["messages"])
    return [
        " ".join(b.get("text") or b.get("id") or b.get("tool_use_id") or b["type"] for b in each) for each in blocks
    ]


def failing_session(name="one", **options):
    log = ClaudeLog(name, **options)
    log.user("Fix the café's cart")
    for _ in range(4):
        log.run("pytest", RED, is_error=True)
    log.reply(text("I give up."))
    return log


def test_split_replies_parallel_results_and_meta_lines_make_the_messages_that_were_sent(steps):
    log = ClaudeLog()
    log.user("Caveat", isMeta=True)
    log.user("Go")
    log.line("attachment", attachment={"type": "date"}, rendered=[{"content": "Today"}])
    _, first, second = log.reply(
        {"type": "thinking", "thinking": "Hm", "signature": "s"}, call("a", "ls"), call("b", "w")
    )
    log.user([result("a", "A")], parentUuid=first)
    log.user([result("b", "B")], parentUuid=second)
    log.line("progress", data={})
    log.line("assistant", message={"model": "<synthetic>", "content": [text("API Error")]}, isApiErrorMessage=True)
    log.user("Again")
    log.reply(text("Done"))
    assert [*map(gist, steps(log))] == [["Caveat Go Today"], ["Caveat Go Today", "thinking a b", "a b Again"]]


def test_a_result_between_the_lines_of_a_reply_does_not_split_it(steps):
    log = ClaudeLog()
    log.user("Go")
    log.reply(call("a", "ls"))
    message = log.lines[-1]["message"]
    log.user([result("a", "A")])
    log.line("assistant", message=message | {"content": [call("b", "w")]})
    log.user([result("b", "B")])
    log.reply(text("Done"))
    assert [*map(gist, steps(log))] == [["Go"], ["Go", "a b", "a b"]]


def test_a_rewind_branches_and_a_sidechain_is_a_thread_of_its_own(steps):
    log = ClaudeLog()
    log.user("Go")
    (fork,) = log.reply(text("Gone"))
    log.user("Left")
    log.reply(text("Wrong"))
    log.common["isSidechain"] = True
    log.user("Look", parentUuid=None)
    log.reply(text("Seen"), tokens=5000)
    log.common["isSidechain"] = False
    log.user("Right", parentUuid=fork)
    log.reply(text("Good"))
    found = steps(log)
    assert [*map(gist, found)] == [["Go"], ["Go", "Gone", "Left"], ["Look"], ["Go", "Gone", "Right"]]
    assert ["x-claude-code-agent-id" in step.headers for step in found] == [False, False, True, False]
    assert found[0].body["tools"] == found[3].body["tools"] != found[2].body["tools"]


@pytest.mark.parametrize("preserves", [False, True])
def test_a_compaction_starts_from_its_summary(steps, preserves):
    log = ClaudeLog()
    log.user("Go")
    (kept,) = log.reply(text("Gone"))
    segment = {"headUuid": kept, "tailUuid": kept, "anchorUuid": f"one-{len(log.lines) + 1}"} if preserves else None
    log.line("system", subtype="compact_boundary", parentUuid=None, compactMetadata={"preservedSegment": segment})
    log.user("Summary", isCompactSummary=True)
    log.user("More")
    log.reply(text("Done"))
    assert [*map(gist, steps(log))] == [["Go"], ["Summary", "Gone", "More"] if preserves else ["Summary More"]]


def test_the_preamble_and_the_dollars_come_from_the_usage_and_the_model(replayed):
    log = ClaudeLog()
    log.user("Go")
    log.reply(text("Done"), tokens=40_000)
    figures = replayed(log)
    assert (figures["cache"], figures["read_price"], figures["write_price"]) == ("markers", 0.1, 1.25)
    assert figures["ways"]["direct"]["input_tokens"] == pytest.approx(40_000, abs=1)
    for each in (figures["ways"]["direct"], figures["recorded"]):
        assert each["cost_usd"] == pytest.approx(40_000 * 3.75 / 1e6, rel=1e-3)
    flagged = replayed(log, cache="prefix", prices=(None, 2))
    assert (flagged["cache"], flagged["ways"]["direct"]["cost_usd"]) == ("prefix", pytest.approx(0.24, rel=1e-3))


@pytest.mark.parametrize(
    ("pause", "for_an_hour", "hits"), [(200, 0, 0.5), (400, 0, 0), (400, 9000, 0.5), (4000, 9000, 0)]
)
def test_a_pause_expires_the_cache(replayed, pause, for_an_hour, hits):
    log = ClaudeLog()
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 9000}
    for words in ("Go", "More"):
        log.user(words)
        log.reply(text("Done"), usage=usage | {"cache_creation": {"ephemeral_1h_input_tokens": for_an_hour}})
        log.now += pause
    direct = replayed(log)["ways"]["direct"]
    assert direct["hit_rate"] == pytest.approx(hits, abs=0.01)
    assert direct["bill"] == pytest.approx(18_000 * (0.1 * hits + (1 - hits) * (2 if for_an_hour else 1.25)), rel=0.01)


def test_a_screenshot_is_not_counted_as_text(replayed):
    log = ClaudeLog()
    log.user("Go")
    log.run("look", [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 900_000}}])
    log.reply(text("Done"))
    assert 41_000 < replayed(log)["ways"]["direct"]["input_tokens"] < 42_000


def test_pruning_saves_on_a_long_session(replayed):
    log = ClaudeLog()
    log.user("Read it all")
    for number in range(90):
        log.run(f"cat {number}.txt", f"line of file {number}\n" * 400)
    ways = replayed(log)["ways"]
    assert ways["default"]["saved_usd"] < 0 < ways["saving"]["saved_usd"]


@pytest.mark.parametrize("counts", ["before", "between", "after"])
def test_codex_usage_finds_its_request_wherever_it_is_written(steps, counts):
    log = CodexLog()
    log.says("user", "Go")
    for number in (1, 2, 3):
        log.now += 10
        actions = [(log.call, f"c{number}"), (log.output, f"c{number}")]
        actions.insert(["before", "between", "after"].index(counts), (log.count, 9000 + number))
        for action, argument in actions:
            action(argument)
    found = steps(log)
    assert [(step.usage.input, step.at - START) for step in found] == [(9001, 0), (9002, 10), (9003, 20)]
    assert gist(found[-1]) == ["Go", "c1", "c1", "c2", "c2"] and found[0].body["model"] == "gpt-5.1-codex"


def test_codex_compaction_and_rollback(steps):
    log = CodexLog()
    for words in ("Go", "Left"):
        log.says("user", words)
        log.says("assistant", "Done")
    log.line("event_msg", type="thread_rolled_back", num_turns=1)
    log.line("response_item", type="ghost_snapshot")
    log.says("user", "Right")
    log.says("assistant", "Done")
    log.line("compacted", replacement_history=[{"role": "user", "content": [{"type": "input_text", "text": "Short"}]}])
    log.says("assistant", "Done")
    log.line("compacted", message="Another language model started")
    log.says("assistant", "Done")
    found = steps(log)[2:]
    assert [*map(gist, found)] == [["Go", "Done", "Right"], ["Short"], ["Short", "Another language model started"]]
    assert [step.headers["x-codex-window-id"] for step in found] == ["one:0", "one:1", "one:2"]


def test_an_early_codex_log_has_bare_items(steps):
    log = CodexLog()
    log.says("user", "Go")
    log.call("a")
    opening = [{"id": "one", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}, {"record_type": "state"}]
    log.lines = opening + [line["payload"] for line in log.lines[2:]]
    assert [*map(gist, steps(log))] == [["Go"]]


def test_a_last_line_may_be_cut_at_any_byte(tmp_path):
    log = failing_session()
    log.user("Merci, café\x01", flag=False, nothing=None, number=-1.5e-7)
    whole = (file := log.save(tmp_path / "log.jsonl")).read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 2, len(whole) - 1):
        file.write_bytes(whole[:end])
        assert len(read_recordings(file, notes := [])[0].steps) == 5
        assert notes == [f"{file}: line 12 is cut short, and was left out"], whole[:end][-20:]


def test_a_broken_line_in_the_middle_is_named_and_the_history_goes_on(tmp_path):
    lines = (file := failing_session().save(tmp_path / "log.jsonl")).read_bytes().split(b"\n")
    file.write_bytes(b"\n".join([*lines[:3], lines[3][:40], *lines[4:]]))
    last = read_recordings(file, notes := [])[0].steps[-1]
    assert gist(last)[0] == "Fix the café's cart" and notes[0].startswith(f"{file}: line 4 was left out: not JSON")


def test_a_log_without_token_counts_says_so(replayed):
    log = CodexLog()
    log.says("user", "Go")
    log.says("assistant", "Done")
    figures = replayed(log)
    assert figures["recorded"] is None and "has no token counts" in figures["notes"][0]


def test_a_folder_is_read_whole_and_a_forks_copy_is_counted_once(replayed, tmp_path):
    parent, fork = failing_session(), failing_session()
    fork.user("Try again")
    fork.reply(text("No."))
    parent.save(tmp_path / "a" / "parent.jsonl")
    (tmp_path / "fork.jsonl.zst").write_bytes(zstd.compress(fork.save(tmp_path / "fork.txt").read_bytes()))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(failing_session("two").save(tmp_path / "b.txt").read_bytes()))
    (tmp_path / "opened.jsonl").write_text('{"type": "summary", "summary": "Nothing", "leafUuid": "a"}\n')
    (tmp_path / "other.json").write_text('{"theme": "dark"}')
    figures = replayed(tmp_path)
    assert figures["ways"]["direct"]["requests"] == 11
    passed_over, copies = figures["notes"]
    assert "other.json: line 1: expected" in passed_over and copies.endswith("counted once: 5")
    os.utime(tmp_path / "b.jsonl.gz", (4e9, 4e9))
    assert list(replayed(tmp_path, newest=1)["files"]) == [str(tmp_path / "b.jsonl.gz")]


def test_a_folder_without_logs_is_an_error(replayed, tmp_path):
    with pytest.raises(CommandError, match="found no request to a model in"):
        replayed(tmp_path)


def test_memory_follows_the_length_of_the_log(tmp_path):
    def peak(count):
        log = ClaudeLog()
        log.user("Go")
        for _ in range(count):
            log.run("ls", "ok")
        file = log.save(tmp_path / "log.jsonl")
        tracemalloc.start()
        read_recordings(file)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2000) < 5 * peak(500)


def test_progress_is_told_without_a_terminal_and_ctrl_c_shows_the_work_so_far(tmp_path, capsys, monkeypatch):
    advance = replaying.Meter.advance

    def interrupted(meter, size):
        advance(meter, size)
        replaying.signal.raise_signal(replaying.signal.SIGINT)

    monkeypatch.setattr(replaying, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(replaying.Meter, "advance", interrupted)
    with pytest.raises(CommandError, match="interrupted"):
        replaying.replay([failing_session().save(tmp_path / "log.jsonl")], None, (None, None), None, None, as_json=True)
    out, err = capsys.readouterr()
    assert err == "Replayed 1 request, about 20%\n"
    assert not json.loads(out)["complete"] and {way["requests"] for way in json.loads(out)["ways"].values()} == {1}


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_two_processes_give_the_figures_of_one(replayed, monkeypatch, method):
    monkeypatch.setattr(worker, "Process", multiprocessing.get_context(method).Process)
    monkeypatch.setattr(worker, "_CORES", 2)
    in_two = replayed(failing_session(), all_ways=True)
    monkeypatch.setattr(worker, "_CORES", 1)
    assert replayed(failing_session(), all_ways=True) == in_two
    assert not multiprocessing.active_children()


def test_a_request_with_a_long_history_can_be_given_to_the_second_process(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_CORES", 2)
    log = ClaudeLog()
    log.user("Go")
    for _ in range(1000):
        log.run("ls", "ok")
    (recording,) = read_recordings(log.save(tmp_path / "log.jsonl"))
    del recording.steps[:-1]  # As in a fork, whose earlier requests are its parent's.
    with closing(worker.Worker(Player(Terms(TenantSettings()), ["saving"]))) as second:
        assert second.give(recording, ["saving"]) and second.take()["saving"].report["step"] == 1001


class Tally(Injector[dict]):
    name, slice_type = "tally", dict

    def observe(self, mine, event, view):
        return mine

    def report(self, mine, view):
        return {"tally": defaultdict(lambda: 0)}


def test_the_second_process_takes_any_section(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_CORES", 2)
    (recording,) = read_recordings(failing_session().save(tmp_path / "log.jsonl"))
    with closing(worker.Worker(Player(Terms(TenantSettings(sections=[f"{__name__}:Tally"])), ["saving"]))) as second:
        assert second.give(recording, ["saving"]) and second.take()["saving"].report["step"] == 2


def test_the_death_of_the_second_process_is_told(replayed, monkeypatch):
    def giving(self, *_):
        multiprocessing.active_children()[0].kill()
        return True

    monkeypatch.setattr(worker.Worker, "give", giving)
    with pytest.raises(CommandError, match="second process has ended"):
        replayed(failing_session())


def test_the_bare_command_tells_a_newcomer_what_was_said_and_spent(tmp_path):
    failing_session().save(tmp_path / "home" / ".claude" / "projects" / "-srv-app" / "café.jsonl")
    done = run_command(tmp_path, "replay", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    said = ("1 conversation of 5 requests", "failing", "1 red check", "<agent_status>")
    for words in (*said, "agentbar would have added $0.0", "prune"):
        assert words in done.stdout


def test_the_report_leads_with_the_trouble_and_has_one_line_on_the_bill(tmp_path, capsys):
    file = failing_session().save(tmp_path / "log.jsonl")
    replaying.replay([file], None, (None, None), None, None, as_json=False)
    short = capsys.readouterr().out
    (bill,) = [line for line in short.splitlines() if "bill" in line]
    assert short.startswith("What went wrong") and "claude-sonnet-4-6" in bill and "hit rate" not in short
    replaying.replay([file], None, (None, None), None, None, as_json=False, all_ways=True)
    assert "status in the system prompt" in capsys.readouterr().out.removeprefix(short)


@pytest.mark.parametrize("from_line", [0, 4])
def test_replies_are_told_apart_behind_a_relay_that_repeats_one_id(steps, from_line):
    log = ClaudeLog()
    log.user("Go")
    for number in range(4):
        log.reply(text("Look"), call(f"c{number}", "ls"), tokens=9000 + number * from_line)
        log.user([result(f"c{number}", "ok")])
    for line in log.lines[from_line:]:
        if line["type"] == "assistant":
            line["message"]["id"] = "same"
    log.lines[3]["message"]["id"] = log.lines[2]["message"]["id"]
    found = steps(log)
    assert len(found) == 4 and gist(found[2]) == ["Go", "Look c0", "c0", "Look c1", "c1"]


@pytest.mark.parametrize("order", [1, -1])
def test_forks_of_forks_count_once_and_sessions_that_are_only_alike_twice(replayed, order):
    def rollout(name, parent, *answers):
        log = CodexLog(name)
        log.lines[0]["payload"]["forked_from_id"] = parent
        for number, answer in enumerate(answers):
            log.says("user", "Go on")
            log.says("assistant", answer)
            log.count(9000 + number)
        return log

    family = [rollout("root", None, *"ab"), rollout("child", "root", *"abc"), rollout("grandchild", "child", *"abcd")]
    assert replayed(*family[::order], rollout("alike", None, "a"))["recorded"]["requests"] == 5


def test_the_log_of_another_client_in_the_same_envelope_is_refused(steps):
    log = ClaudeLog()
    log.line("user", message={"role": "user", "parts": [{"text": "Go"}]})
    with pytest.raises(RecordingError, match="line 2: a message with `parts`, as in Qwen Code's"):
        steps(log)


@pytest.mark.parametrize(("model", "is_idle"), [("claude-opus-5-6", True), ("claude-opus-4-8", False)])
def test_the_report_says_where_pruning_can_do_nothing(tmp_path, capsys, model, is_idle):
    file = failing_session(model=model).save(tmp_path / "log.jsonl")
    replaying.replay([file], None, (None, None), None, None, as_json=False)
    assert ("`prune` did nothing for 5 requests" in capsys.readouterr().out) == is_idle
