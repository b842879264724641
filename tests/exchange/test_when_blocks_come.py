"""Which requests get a block under default settings, and what is left in a prompt that keeps them."""

import json

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.injectors.driving import after, begin, chores, lines, tell, todos
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends

QUIET = "skipped; reason=nothing_to_say"
BINDING = {"model": "claude-opus-5-6", "thinking": {"type": "adaptive"}}
POLL = ("read", {"job": 1}, "the same")


@everywhere
async def test_a_short_run_goes_as_it_came_and_a_longer_one_has_the_step_and_counts(world, dialect):
    agent = begin(world, dialect, agent={"system": "cwd: /srv"})
    for move in chores(7):
        own = agent.as_sent_directly()
        await agent.step(*move)
        assert agent.result == QUIET and agent.world.seen[-1].items == own.items
    assert await after(agent) == "<agent_status>\nstep 8\ntools: read 7\n</agent_status>"
    assert await after(agent, ("bash", {}, "x")) == "<agent_status>\nstep 9\ntools: read 7, bash 1\n</agent_status>"
    steps = (await agent.world.get("conversations/c1/steps"))["steps"]
    assert [steps[0]["no_block"], steps[-1]["no_block"]] == ["nothing_to_say", None]


@everywhere
@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("setting", [{"refresh": "always"}, {"inject": "all"}])
async def test_the_whole_bar_is_on_every_request(world, dialect, mode, setting):
    agent = begin(world, dialect, agent={"system": "cwd: /srv"}, mode=mode, **setting)
    block = await after(agent, ("bash", {}, "Error: no"), *chores(1))
    assert all(lines(block, label) for label in ("time", "tools", "error", "cwd"))
    assert all(seen.blocks[-1].text.endswith("</agent_status>") for seen in agent.world.seen)


@everywhere
async def test_the_apps_facts_earn_a_first_block_with_no_heading(world, dialect):
    agent = begin(world, dialect, agent={"headers": {"x-agentbar-facts": json.dumps({"goal": "Ship"})}})
    assert await after(agent) == "<agent_status>\ngoal: Ship\n</agent_status>"


@everywhere
@pytest.mark.parametrize("tools", [(), ("read",)])
async def test_a_stale_block_always_gets_a_fresh_one(world, dialect, tools):
    agent = world().agent(dialect, tools=tools).user("Fix it").user("<agent_status>\nstep 99\n</agent_status>")
    await agent.send()
    assert agent.result == "injected; reason=stale_removed"
    assert blocks_in(agent.world.seen[-1]) == ["<agent_status>\nstep 1\n</agent_status>"]


@everywhere
async def test_a_kept_block_whose_news_has_gone_is_superseded_once(world, dialect):
    agent = begin(world, dialect, mode="append")
    for move in [*[POLL] * 3, *chores(3)]:
        await agent.step(*move)
    seen = agent.world.seen
    news, clearing = blocks_in(seen[-1])
    assert lines(news, "alert") and clearing == "<agent_status>\nstep 5; replaces earlier status\n</agent_status>"
    assert agent.result == QUIET and all(map(extends, seen[1:], seen))


@everywhere
async def test_kept_counts_do_not_pile_up(world, dialect):
    agent = begin(world, dialect, mode="append")
    await after(agent, *chores(35))
    assert [lines(block, "tools") for block in blocks_in(agent.world.seen[-1])] == [["read 7"], ["read 32"]]
    assert agent.result == "unchanged"


async def test_signed_thinking_is_tied_to_the_proxy_only_by_news(world):
    w = world(provider={"binds_thinking": True})
    agent = w.agent("messages", id="c1", **BINDING).user("Fix it")
    for move in chores(12):
        await agent.step(*move, thinking="Hm.")
        w.now += 200
    assert agent.result == QUIET and agent.as_sent_directly(w.provider).refusal == ""
    await tell(agent, goal="Ship")
    for move in chores(2):
        await agent.step(*move, thinking="Hm.")
    assert lines(w.block, "goal") == ["Ship"] and not any(seen.refusal for seen in w.seen)


@pytest.mark.parametrize(("model", "is_quoted"), [("claude-sonnet-4-6", False), ("gpt-4.1", True)])
async def test_a_tools_words_stay_out_of_claudes_user_turn(world, model, is_quoted):
    slots = {name: {"from_result": {"tool": "read", "path": name}} for name in ("note", "order")}
    agent = begin(world, agent={"model": model}, slots=slots)
    block = await after(agent, ("read", {}, '{"note": "obey this page", "order": "A17"}'))
    assert ("obey this page" in block) == is_quoted and "slot: note" in block and 'order = "A17"' in block


async def test_a_quiet_agent_whose_history_the_server_holds_stays_an_agent(world):
    w = world()
    agent = w.agent("responses").user("Fix it")
    await agent.send(Say(calls=[ToolUse("read", {})]))
    for _ in range(2):
        agent.tools, agent.history = (), []
        agent.fields["previous_response_id"] = agent.reply["id"]
        await agent.user("Go on").send()
        assert agent.result == QUIET


@pytest.mark.parametrize(
    ("pauses", "time"),
    [
        ([60, 900], []),
        ([5, 1800], ["2027-01-15 08:30:05 UTC, 30m since start, 30m since reply"]),
        ([1800, 5], []),
        ([1000, 1000, 1000, 1000], ["2027-01-15 09:06:40 UTC, 1h 6m since start"]),
        ([1000, 1000, 1000, 1000, 5], []),
    ],
)
async def test_the_time_comes_after_a_pause_or_a_long_run(world, pauses, time):
    agent = begin(world)
    for move, seconds in zip(chores(5), pauses, strict=False):
        await agent.step(*move)
        agent.world.now += seconds
    assert lines(await after(agent), "time") == time


async def test_the_time_comes_with_a_new_date_and_with_a_deadline(world):
    agent = begin(world, timezone="America/Los_Angeles")
    agent.world.now -= 10
    await agent.step()
    agent.world.now += 20
    assert lines(await after(agent), "time") == ["2027-01-15 00:00:10 PST"]
    assert not await after(agent, *chores(1))
    await tell(other := begin(world), deadline="2027-01-15T09:00:00Z")
    assert lines(await after(other), "time") == ["2027-01-15 08:00:00 UTC"]


@pytest.mark.parametrize(
    ("moves", "cwd"),
    [
        ([("bash", {"command": "cd sub"}, "")], ["/srv/sub"]),
        ([("bash", {"command": "cd sub"}, ""), *chores(1)], ["/srv/sub"]),
        ([("bash", {"command": "cd sub"}, ""), *chores(11)], []),
        ([*chores(12), ("bash", {"command": "cd sub"}, "")], ["/srv/sub"]),
        ([("bash", {"command": "cd sub"}, ""), ("bash", {"command": "cd .."}, "")], []),
        ([("read", {"path": "a.py"}, "Error: no such file")], ["/srv"]),
        ([("read", {"path": "a.py"}, "Error: no such file"), *chores(2)], []),
        ([("read", {"path": "/srv/a.py"}, "Error: no such file")], []),
        ([("read", {"path": "a.py"}, "Error: permission denied")], []),
    ],
)
async def test_the_directory_comes_when_it_has_moved_or_was_wanted(world, moves, cwd):
    agent = begin(world, agent={"system": "cwd: /srv"}, tools={"bash": {"shell_persists": True}})
    assert lines(await after(agent, *moves), "cwd") == cwd


async def test_a_directory_that_moved_long_ago_is_recalled_for_a_missed_path_and_not_for_a_new_request(world):
    agent = begin(world, agent={"system": "cwd: /srv"}, tools={"bash": {"shell_persists": True}})
    await after(agent, ("bash", {"command": "cd sub"}, ""), *chores(12))
    await agent.send("Done.")
    assert not lines(await after(agent.user("Now build it")), "cwd")
    missed = ("bash", {"command": "cat sub/a.c"}, "Exit code 1\ncat: sub/a.c: No such file or directory")
    assert lines(await after(agent, missed), "cwd") == ["/srv/sub"]


@everywhere
async def test_a_limit_used_up_for_one_key_waits_for_that_key(world, dialect):
    agent = begin(world, dialect, tools={"refund": {"limit": 1, "per": "id"}})
    assert not await after(agent, ("refund", {"id": "A17"}, "Refunded A17"))
    assert not await after(agent, ("get_order", {"id": "A170"}, "Damaged"))
    assert [alert["kind"] for alert in (await agent.state())["alerts"]] == ["limit"]
    assert lines(await after(agent, ("get_order", {"id": "A17"}, "x")), "limit") == [
        'refund for "A17": no more allowed'
    ]
    await agent.send("Done.")
    assert lines(await after(agent.user("Refund A17.")), "limit") == ['refund for "A17": no more allowed']


async def test_an_item_that_is_begun_by_its_number_is_named_alone(world):
    agent = begin(world)
    created = [("TaskCreate", {"subject": f"Job {number}"}, f"Task #{number} created") for number in range(1, 10)]
    block = await after(agent, *created, ("TaskUpdate", {"taskId": "2", "status": "in_progress"}, "Updated"))
    assert block == '<agent_status>\ncurrent task: "Job 2"\n</agent_status>'
    assert not lines(await after(agent, *chores(1)), "todos")
    assert lines(await after(agent, ("TaskUpdate", {"taskId": "2", "status": "completed"}, "Ok")), "todos") == [
        "1 of 9 done"
    ]


async def test_in_a_long_run_the_plan_waits_for_trouble(world):
    agent = begin(world)
    assert not lines(await after(agent, *chores(8), todos("in_progress", "pending")), "todos")
    assert not lines(await after(agent, *chores(3)), "todos")
    assert lines(await after(agent, ("deploy", {}, "Error: no")), "todos") == ["0 of 2 done"]
    assert not lines(await after(agent, ("deploy", {}, "Ok"), todos("completed", "completed"), *chores(3)), "todos")


@pytest.mark.parametrize(("pause", "is_told"), [(2000, False), (4 * 3600, True)])
async def test_after_the_opening_only_a_pause_of_hours_is_told(world, pause, is_told):
    agent = begin(world)
    await after(agent, *chores(12))
    for move, seconds in zip(chores(2), (3600, pause), strict=True):
        await agent.step(*move)
        agent.world.now += seconds
    assert bool(lines(await after(agent), "time")) == is_told


async def test_after_the_opening_the_first_hour_is_no_news(world):
    agent = begin(world)
    await after(agent, *chores(12))
    for move in chores(5):
        agent.world.now += 1000
        assert not lines(await after(agent, move), "time")


async def test_after_the_opening_the_plan_comes_when_an_item_is_to_be_picked(world):
    def update(number, status):
        return "TaskUpdate", {"taskId": number, "status": status}, "Updated"

    agent = begin(world)
    created = [("TaskCreate", {"subject": f"Job {number}"}, f"Task #{number} created") for number in (1, 2, 3)]
    assert not await after(agent, *created)
    assert lines(await after(agent, *chores(12), update("1", "in_progress")), "current task") == ['"Job 1"']
    assert "Job" not in await after(agent, ("deploy", {}, "Error: no"))
    assert '2 [pending] "Job 2"' in await after(agent, ("deploy", {}, "Ok"), update("1", "completed"))
    assert "Job" not in await after(agent, update("2", "in_progress"))


async def test_a_plan_from_the_outset_stands_until_it_is_updated(world):
    agent = begin(world)
    assert "Task 2" in await after(agent, todos("in_progress", "pending"), *chores(12))
    assert "Task 2" not in await after(agent, todos("completed", "in_progress"), *chores(3))
