import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.injectors.driving import after, alerts, begin, chores, lines
from tests.support.agent import everywhere
from tests.support.world import blocks_in

SEARCH = ("search", {"query": "policy"}, "No results.")
BROKEN = ("bash", {"command": "make"}, "Exit code 2\nno rule")


@everywhere
async def test_the_third_equal_success_is_a_repeat_and_another_call_ends_it(world, dialect):
    agent = begin(world, dialect)
    assert not lines(await after(agent, SEARCH, SEARCH), "alert")
    [alert] = lines(await after(agent, SEARCH), "alert")
    assert "search" in alert and "3 times" in alert
    assert (await agent.state())["alerts"] == [{"kind": "repeat", "tool": "search", "count": 3}]
    assert not lines(await after(agent, *chores(1)), "alert")


@everywhere
async def test_a_cycle_is_seen_across_turns_and_shuffled_keys(world, dialect):
    agent = begin(world, dialect)
    spellings = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}]
    await after(agent, *(move for text in spellings for move in [("read", text, "x"), ("bash", text, "y")]))
    assert await alerts(agent) == {"cycle": 3}
    assert "read > bash" in agent.world.block


@pytest.mark.parametrize("length", [2, 3, 4, 5, 6])
async def test_cycles_of_up_to_five_are_flagged_as_the_third_lap_ends(world, length):
    agent, moves = begin(world), chores(length) * 3
    await after(agent, *moves[:-1])
    assert await alerts(agent) == {}
    await after(agent, moves[-1])
    assert await alerts(agent) == ({"cycle": 3} if length <= 5 else {})


@pytest.mark.parametrize(
    "form",
    [
        "Chunk ID: a{0}b\nWall time: 0.0{0} seconds\nProcess exited with code 0\nOutput:\nnothing",
        '{{"request_id": "r-{0}", "elapsed_ms": 1{0}, "hits": []}}',
        "nothing at 2027-01-15T08:00:0{0}Z, trace 123e4567-e89b-12d3-a456-42661417400{0}",
        "a long report\n" * 400 + "8 passed in 0.{0}s",
        '{{"hits": [], "took_ms": {0}, "time_ms": {0}, "execution_time": 0.{0}, "responseTime": 0.{0}}}',
        '{{"hits": [], "created": 170000000{0}, "time": 170000000{0}123}}',
        '{{"hits": [], "id": "{0}HEX", "query_id": "HEX{0}"}} (ref {0}HEX)'.replace("HEX", "a" * 31),
        "ничего in 1{0} milliseconds\nreal 0m0.{0}s",
    ],
    ids=["codex", "json", "prose", "long", "timings", "epochs", "hex", "units"],
)
async def test_ids_and_timings_do_not_make_results_differ(world, form):
    agent = begin(world)
    await after(agent, *(("bash", {}, form.format(number)) for number in range(3)))
    assert await alerts(agent) == {"repeat": 3}


@everywhere
@pytest.mark.parametrize(
    "form",
    ["{}%", '{{"state": "running", "done": {}}}', "running, {}s left", "08:00:{}", "encoded {} seconds of 600",
     "at {}s / 600s", '{{"duration_processed": {}}}', "Current time: 10:00:{}", '{{"time": 17000000{}}}',
     "checksum {}" + "a" * 30, '{{"state": "running", "id": {}}}'],
)  # fmt: skip
async def test_polling_that_makes_progress_is_no_loop(world, dialect, form):
    block = await after(begin(world, dialect), *(("status", {"job": 1}, form.format(n)) for n in (10, 40, 50)))
    assert not lines(block, "alert")


async def test_different_pictures_are_different_results(world):
    agent = begin(world, "messages")
    for data in ("AAAA", "BBBB", "CCCC", "CCCC", "CCCC"):
        assert not lines(await after(agent), "alert")
        await agent.step("screenshot", {}, [{"type": "image", "source": {"type": "base64", "data": data}}])
    await after(agent)
    assert await alerts(agent) == {"repeat": 3}


async def test_running_a_test_again_after_each_edit_is_no_loop(world):
    agent = begin(world)
    for number, result in enumerate(["8 passed"] * 3 + ["Exit code 1\n3 failed", "Exit code 1\n2 failed"]):
        assert not lines(await after(agent, ("edit", {"n": number}, "ok"), ("bash", {}, result)), "alert")


async def test_nor_is_it_when_the_edit_and_the_test_share_a_turn(world):
    agent = begin(world)
    for number in range(2):
        await agent.send(Say(calls=[ToolUse("edit", {"n": number}), ToolUse("bash", {})]))
        assert not lines(await after(agent.results("ok", "Exit code 1")), "alert")


@everywhere
async def test_failing_twice_running_and_one_line_for_failing_and_repeat(world, dialect):
    agent = begin(world, dialect)
    await after(agent, BROKEN, (*BROKEN[:2], "Exit code 2\nanother cause"))
    assert await alerts(agent) == {"failing": 2}
    agent = begin(world, dialect)
    [alert] = lines(await after(agent, BROKEN, BROKEN), "alert")
    assert alert.endswith("failed 2 times; try another tool or other arguments")
    block = await after(agent, BROKEN)
    assert lines(block, "hint") and not lines(block, "alert")
    assert await alerts(agent) == {"failing": 3, "repeat": 3, "violation": 1}


@pytest.mark.parametrize(
    ("call", "is_correctable"),
    [
        (("book", {"date": "3 March"}, "Error: date must be ISO 8601"), True),
        (("book", {"date": "3 March"}, "Error: a booking of that size needs the approval of a manager"), False),
        (("send", {"amount": 5000}, "Error: the most is 1000"), False),
        (("transfer", {"euros": 5000}, "Error: the most is 1000"), False),
        (("bash", {"command": "git push"}, "Exit code 128\nfatal: no upstream branch"), False),
        (("book", {"day": "3"}, '{"status": 422, "error": "this needs the approval of a manager"}'), False),
        (("sync", {}, "Error: nothing to sync"), False),
        (("bash", {"command": "ruff check"}, "Exit code 1\nFound 1 error."), False),
        (
            ("bash", {"command": "./a.py"}, 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1'),
            False,
        ),
    ],
)
async def test_a_call_that_keeps_failing_is_to_be_corrected_where_its_arguments_may_be_at_fault(
    world, call, is_correctable
):
    agent = begin(world)
    twice, thrice = await after(agent, call, call), await after(agent, call)
    assert "2 times" in twice and "stop retrying" in thrice
    assert ("corrected arguments" in twice) == ("corrected arguments" in thrice) == is_correctable
    assert ("answer the user with the reason" in twice) == ("approval" in call[2])


@pytest.mark.parametrize(
    ("error", "is_refusal"),
    [
        ("refunds above 100 euros need a manager", True),
        ("transfers over 1000 euros need a second signature", True),
        ("main is protected, and takes changes only after a review", True),
        ("paid invoices are kept by law", True),
        ("manager approval is required", True),
        ("that is against the refund policy", True),
        ("a.cpp:9:5: error: 'int A::x' is protected within this context", False),
        ("a.ts(3,1): error TS2322: Type '\"needs approval\"' is not assignable", False),
        ("this project requires the package manager pnpm", False),
        ("the lockfile is frozen", False),
        ("blocked by CORS policy", False),
        ("required parameter review_id is missing", False),
        ("end_date must be after the review date", False),
        ("the request needs a valid signature header", False),
    ],
)
async def test_only_a_refusal_is_to_be_passed_on_to_the_user(world, error, is_refusal):
    call = ("act", {"id": 1}, f"Error: {error}")
    assert ("answer the user with the reason" in await after(begin(world), call, call)) == is_refusal


async def test_a_third_equal_failure_counts_whatever_lies_between_but_its_own_success(world):
    first, second, third = chores(3)
    agent = begin(world)
    await after(agent, BROKEN, first, (*BROKEN[:2], "Exit code 9"), second, BROKEN)
    assert await alerts(agent) == {}
    await after(agent, third, BROKEN)
    assert await alerts(agent) == {"failing": 3}
    await after(agent, (*BROKEN[:2], "built"), BROKEN)
    assert await alerts(agent) == {}


@everywhere
@pytest.mark.parametrize(
    ("text", "clears"), [("Try once more", True), ("<system-reminder>Keep a plan.</system-reminder>", False)]
)
async def test_only_a_real_user_message_clears_a_loop(world, dialect, text, clears):
    agent = begin(world, dialect)
    await after(agent, SEARCH, SEARCH, SEARCH)
    await after(agent.user(text), SEARCH)
    assert await alerts(agent) == ({} if clears else {"repeat": 4, "violation": 1})


@pytest.mark.parametrize(
    ("option", "lap", "kind"),
    [("repeat_after", [SEARCH], "repeat"), ("cycle_after", [SEARCH, *chores(1)], "cycle"),
     ("failing_after", [(*SEARCH[:2], "Error: down")], "failing")],
)  # fmt: skip
async def test_thresholds_can_be_set_for_one_tool(world, option, lap, kind):
    agent = begin(world, tools={"search": {option: 5}})
    await after(agent, *lap * 4)
    assert kind not in await alerts(agent)
    await after(agent, *lap)
    assert (await alerts(agent))[kind] == 5


@everywhere
async def test_stop_after_makes_the_model_answer_in_words_until_the_user_speaks(world, dialect):
    agent = begin(world, dialect, stop_after=4)
    await after(agent, *[SEARCH] * 4)
    choices = [seen.body.get("tool_choice") or seen.body.get("toolConfig") for seen in agent.world.seen]
    assert choices[:4] == [None] * 4
    assert choices[4] in ("none", {"type": "none"}, {"functionCallingConfig": {"mode": "NONE"}})
    await agent.send(Say(calls=[ToolUse(*SEARCH[:2])]))
    assert agent.calls == [] and "stop_after" in agent.result
    await after(agent.user("Go on"))
    assert {"tool_choice", "toolConfig"}.isdisjoint(agent.world.seen[-1].body)


@pytest.mark.parametrize("settings", [{}, {"stop_after": 3, "tools": {"search": {"repeat_after": 10}}}])
async def test_nothing_is_stopped_by_default_nor_a_poller_before_its_own_threshold(world, settings):
    agent = begin(world, **settings)
    await after(agent, *[SEARCH] * 7)
    assert not any("tool_choice" in seen.body for seen in agent.world.seen)


async def test_in_append_mode_an_alert_earns_a_block_and_its_rising_count_does_not(world):
    agent = begin(world, mode="append", sections=["time", "tools", "loops"])
    await after(agent, *[("s3", {}, "empty")] * 7)
    assert [len(blocks_in(seen)) for seen in agent.world.seen] == [0, 0, 0, 1, 1, 1, 1, 1]


async def turn(agent, *moves):
    await agent.send(Say(calls=[ToolUse(name, arguments) for name, arguments, _ in moves]))
    return await after(agent.results(*(result for *_, result in moves)))


async def test_a_turn_is_judged_whole_whatever_its_order(world):
    agent, moves = begin(world), chores(7)
    assert not lines(await turn(agent, SEARCH, SEARCH, SEARCH), "alert")
    for start in range(3):
        block = await turn(agent, *moves[start:], *moves[:start])
    assert await alerts(agent) == {"repeat": 3} and "the same 7 calls" in block


@pytest.mark.parametrize(
    ("tool", "fixed", "varying", "loops"),
    [
        ("bash", {"command": "git status"}, "description", True),
        ("bash", {"command": "git status"}, "timeout_ms", True),
        ("search", {"query": "a"}, "explanation", True),
        ("create_issue", {"title": "a"}, "description", False),
        ("think", {}, "thought", False),
    ],
)
async def test_captions_and_time_outs_do_not_make_calls_differ(world, tool, fixed, varying, loops):
    block = await after(begin(world), *((tool, fixed | {varying: str(number)}, "same") for number in range(3)))
    assert bool(lines(block, "alert")) == loops


@pytest.mark.parametrize(
    ("form", "loops"),
    [
        ('{{"sent": true, "messageId": {0}}}', True),
        ("Posted, id: m{0}", True),
        ('{{"id": {0}, "name": "n{0}"}}', False),
    ],
)
async def test_a_new_id_in_each_result_only_delays_the_alert(world, form, loops):
    agent = begin(world)
    assert not lines(await after(agent, *(("post", {}, form.format(number)) for number in range(4))), "alert")
    assert bool(lines(await after(agent, ("post", {}, form.format(4))), "alert")) == loops


async def test_a_stub_for_an_equal_result_hides_no_loop(world):
    agent, stub = begin(world), "[Duplicate output, left out]"
    await after(agent, *(("read", {}, result) for result in ("text", stub, stub)))
    assert await alerts(agent) == {"repeat": 3}


@pytest.mark.parametrize("call", [("bash", {"command": "sleep 30 && ./status"}), ("wait_agent", {})])
async def test_a_deliberate_wait_is_no_loop(world, call):
    assert not lines(await after(begin(world), *[(*call, "not yet")] * 5), "alert")


@pytest.mark.parametrize(
    ("poll", "result", "loops"),
    [
        (("BashOutput", {"bash_id": "b1"}), "<status>running</status>\n<stdout>Fetching</stdout>", False),
        (("BashOutput", {"bash_id": "b1"}), "Fetching", False),
        (("get_export", {"job_id": 7}), '{"status": "queued"}', False),
        (("BashOutput", {"bash_id": "b1"}), "<status>completed</status>", True),
    ],
)
async def test_polling_a_job_is_no_loop_while_it_lives(world, poll, result, loops):
    start = ("Bash", {"command": "./install"}, "Command running in background with ID: b1")
    assert bool(lines(await after(begin(world), start, *[(*poll, result)] * 3), "alert")) == loops


@pytest.mark.parametrize(
    ("lap", "loops"),
    [
        ([("push", {}, "stuck"), ("pull", {}, "stuck")], True),
        ([("deploy", {}, "Error: locked")], True),
        ([("get_build", {}, "busy"), ("get_queue", {}, "2")], False),
        ([("screenshot", {}, "a spinner")], False),
    ],
)
async def test_a_wait_hides_no_cycle_of_acts_and_makes_none_of_looks(world, lap, loops):
    agent = begin(world)
    await after(agent, *(move for seconds in (1, 2, 4) for move in [*lap, ("wait", {"seconds": seconds}, "ok")]))
    assert ("cycle" in await alerts(agent)) == loops
