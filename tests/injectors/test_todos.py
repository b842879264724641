import json

import pytest

from tests.injectors.driving import after, alerts, begin, chores, lines, plan, tell, todos
from tests.support.agent import everywhere

EXPECTED = [("1", "Read", "completed"), ("2", "Fix", "in_progress"), ("3", "Test", "pending")]
REFUSALS = [
    "Invalid status 'x'",
    "Rejected: only one item may be in_progress",
    "Update refused",
    "Todo 1 not found",
    '{"status": "rejected"}',
    '{"updated": false}',
    '{"message": "No such task"}',
]
SUMMARY = "This session is being continued from an earlier one. Much was done."


def items(words="content", **more):
    return [{words: content, "status": status, **more} for _, content, status in EXPECTED]


WITH_IDS = [dict(zip(("id", "content", "status"), item, strict=True)) for item in EXPECTED]
SCRIPT = """await tools.update_plan({plan: [{step: "Read", status: "completed"}, {step: 'Fix', status: 'in_progress'},
  {step: "Test", status: "pending"},]});"""
RAN = "Script completed\nWall time 0.1 seconds\nOutput:\n\n{}"
SHAPES = {
    "langchain": [("write_todos", {"todos": items()})],
    "codex": [("update_plan", {"explanation": "x", "plan": items("step")})],
    "codex, code mode": [("exec", SCRIPT, RAN)],
    "claude code": [("TodoWrite", {"todos": items(activeForm="Working")})],
    "claude code, tasks": [
        *(("TaskCreate", {"subject": words}, f"Task #{n} created successfully: {words}") for n, words, _ in EXPECTED),
        ("TaskCreate", {"subject": "Oops"}, "Task #4 created successfully: Oops"),
        ("TaskUpdate", {"taskId": "4", "status": "deleted"}),
        ("TaskUpdate", {"taskId": "1", "status": "completed"}),
        ("TaskUpdate", {"taskId": 2, "status": "in_progress"}),
        ("TaskUpdate", {"taskId": "3", "status": "completed"}, "Task not found"),
    ],
    "claude code, a listing": [
        ("TaskCreate", {"subject": "Read"}, "Task #1 created successfully: Read"),
        ("TaskCreate", {"subject": "Oops"}, "Task #4 created successfully: Oops"),
        ("TaskList", {}, "#1 [completed] Read (helper)\n#2 [pending] Fix\n#3 [pending] Test [blocked by #2]"),
        ("TaskGet", {"taskId": "2"}, "Task #2: Fix\nStatus: in_progress\nDescription: x"),
    ],
    "crush": [("todos", {"todos": items(active_form="Working")})],
    "kimi code": [("TodoList", {"todos": items("title")}), ("TodoList", {})],
    "continue": [("Checklist", {"checklist": "- [x] Read\n- [-] Fix\n- [ ] Test"})],
    "hermes": [("todo", {"todos": WITH_IDS})],
    "opencode": [("todowrite", {"todos": items(priority="high")})],
    "qwen code": [("todo_write", {"todos": WITH_IDS})],
    "gemini cli": [("write_todos", {"todos": items("description")})],
    "openhands": [
        ("task_tracker", {"command": "plan", "task_list": items("title")}),
        ("task_tracker", {"command": "view", "task_list": []}),
    ],
    "roo code": [("update_todo_list", {"todos": "- [x] Read\n- [-] Fix\n- [ ] Test"})],
    "the app's own, by our names": [
        ("rewrite_todo_list", {"todos": [item | {"status": "pending"} for item in WITH_IDS]}),
        ("update_todo_status", {"id": "1", "status": "Done"}),
        ("update_todo_status", {"id": "2", "status": "in-progress"}),
    ],
    "a list sent as a string": [("mcp__plans__write_todos", {"todos": json.dumps(items())})],
    "merged": [("todo_write", {"todos": WITH_IDS[:2]}), ("todo_write", {"merge": True, "todos": WITH_IDS[2:]})],
}


@everywhere
@pytest.mark.parametrize("moves", SHAPES.values(), ids=SHAPES)
async def test_every_shape_of_plan_tool_is_followed(world, dialect, moves):
    agent = begin(world, dialect)
    block = await after(agent, *moves)
    assert await plan(agent) == EXPECTED
    assert 'todos: 1 of 3 done\n  2 [in_progress] "Fix"\n  3 [pending] "Test"\n' in block


@pytest.mark.parametrize(
    "words",
    [
        ("已完成", "进行中", "待办"),
        ("完了", "作業中", "未着手"),
        ("Terminé", "en cours", "à faire"),
        ("готово", "в работе", "?"),
    ],
)
async def test_statuses_are_read_in_other_languages(world, words):
    agent = begin(world)
    await after(agent, todos(*words))
    assert [status for *_, status in await plan(agent)] == ["completed", "in_progress", "pending"]


@pytest.mark.parametrize(("word", "status"), [("verified", "completed"), ("failed", "pending"), ("todo", "pending")])
async def test_an_unknown_status_does_not_reopen_an_item(world, word, status):
    agent = begin(world)
    await after(agent, todos("completed"), todos(word))
    assert await plan(agent) == [("1", "Task 1", status)]


async def test_config_describes_other_shapes(world):
    shapes = {
        "board": {"plan": {"items": "board.cards", "id": "key", "content": "name", "status": "column"}},
        "move": {"plan": {"id": "key", "status": "to"}},
    }
    agent = begin(world, tools=shapes)
    cards = [{"key": "a", "name": "Read", "column": "todo"}, {"key": "b", "name": "Fix", "column": "doing"}]
    await after(agent, ("board", {"board": {"cards": cards}}), ("move", {"key": "a", "to": "skipped"}))
    assert await plan(agent) == [("a", "Read", "cancelled"), ("b", "Fix", "in_progress")]


@pytest.mark.parametrize(
    "move",
    [
        todos("completed", result="Error: call it once a turn"),
        ("write_todos", {"todos": [{"status": "completed"}]}),
        ("write_todos", "{not json"),
        *(todos("completed", result=refusal) for refusal in REFUSALS),
        *(("update_todo_status", {"id": "1", "status": "completed"}, refusal) for refusal in REFUSALS),
        ("update_plan", {"plan": "gold", "extras": []}),
        ("exec", SCRIPT, "Script failed\nScript error:\nboom"),
        ("read", {}, json.dumps({"todos": items()})),
        ("read", {}, "Task #7 created successfully: Send the keys"),
    ],
)
async def test_a_refused_or_unreadable_update_or_a_mere_result_changes_nothing(world, move):
    agent = begin(world)
    await after(agent, todos("in_progress"), move)
    assert await plan(agent) == [("1", "Task 1", "in_progress")]


@pytest.mark.parametrize("move", [todos(), ("exec", "await tools.update_plan({plan: computed})", RAN)])
async def test_a_plan_that_is_emptied_or_cannot_be_known_is_not_shown(world, move):
    assert not lines(await after(begin(world), todos("in_progress"), move), "todos")


async def test_items_keep_their_times_through_a_rewrite(world):
    agent = begin(world)
    await after(agent, todos("pending", "pending"))
    await agent.step(*todos("completed", "pending"))
    agent.world.now += 60
    await after(agent)
    times = [(item["created_at"][11:], item["updated_at"][11:]) for item in (await agent.state())["todos"]]
    assert times == [("08:00:00Z", "08:01:00Z"), ("08:00:00Z", "08:00:00Z")]


async def test_the_current_item_shows_its_calls_and_one_closed_after_a_failure_says_so(world):
    agent = begin(world)
    assert '"Task 1" (2 calls)' in await after(agent, todos("in_progress", "pending"), *chores(2))
    assert '"Task 1" (3 calls, last one failed)' in await after(agent, ("bash", {}, "Exit code 1"))
    block = await after(agent, todos("completed", "in_progress"))
    assert '1 [completed] "Task 1" (closed straight after a failed call)\n  2 [in_progress] "Task 2"\n' in block


async def test_a_failure_that_was_overcome_leaves_no_doubt(world):
    moves = [todos("in_progress"), ("bash", {}, "Exit code 1"), ("bash", {}, "fine"), todos("completed")]
    assert "todos: 1 of 1 done\n</" in await after(begin(world), *moves)


async def test_a_plan_goes_stale_unless_it_is_updated_or_finished(world):
    agent = begin(world, stale_plan_after=4)
    assert not lines(await after(agent, todos("in_progress"), *chores(3)), "alert")
    await after(agent, ("bash", {}))
    assert await alerts(agent) == {"stale_plan": 4}
    assert not lines(await after(agent, todos("completed"), *chores(5)), "alert")


@everywhere
async def test_a_finished_plan_does_not_come_back_after_a_compaction(world, dialect):
    agent = begin(world, dialect, "Do task A")
    await after(agent, todos("in_progress"), todos("completed"))
    await agent.send("A is done.")
    await agent.user("Now do B").step()
    compacted = agent.fork(history=[]).user(SUMMARY)
    assert 'latest_request: "Now do B"' in await after(compacted)
    block = await after(compacted, *chores(6))
    assert "write_todos 2" in block and "Now do B" not in block
    assert "task A" not in block and "Task 1" not in block and not lines(block, "todos")


@everywhere
async def test_open_items_outlast_a_compaction(world, dialect):
    agent = begin(world, dialect)
    await agent.step(*todos(*["completed"] * 5, "in_progress", "pending"))
    await agent.send("So far so good.")
    block = await after(agent.fork(history=[]).user(SUMMARY))
    assert 'todos: 5 of 7 done\n  6 [in_progress] "Task 6"\n  7 [pending] "Task 7"' in block


async def test_a_plan_that_the_app_writes_applies_once(world):
    agent = begin(world)
    await tell(agent, todos=[{"content": "Task 1"}, {"content": "Task 2"}])
    assert lines(await after(agent), "todos") == ["0 of 2 done"]
    await after(agent, ("update_todo_status", {"id": "1", "status": "completed"}), *chores(1))
    assert lines(agent.world.block, "todos") == ["1 of 2 done"]


@pytest.mark.parametrize("content", ["Invalid dates must raise", "Task 2 not found in the queue", "Cannot log in"])
@pytest.mark.parametrize("echo", ["{}: saved", "Updated: {}", '{{"message": "{}"}}'])
async def test_an_echoed_item_is_no_refusal(world, content, echo):
    agent, result = begin(world), echo.format(content)
    await after(agent, ("write_todos", {"todos": [{"content": content}]}, result))
    await after(agent, ("update_todo_status", {"id": "1", "status": "completed"}, result))
    assert await plan(agent) == [("1", content, "completed")]


async def test_empty_searches_are_attempts_up_to_a_limit(world):
    agent = begin(world, max_attempts=3)
    misses = [("search", {"q": number}, "No results found") for number in range(3)]
    block = await after(agent, todos("in_progress"), *misses[:2])
    assert "(2 calls, 2 attempts without success; last attempt: search found nothing)" in block
    assert "max_attempts" not in await alerts(agent)
    assert "item 1 has had 3 attempts" in await after(agent, misses[2])
    [item] = (await agent.state())["todos"]
    assert (item["attempts"], item["last_result"]) == (3, "search found nothing")
    assert "attempt" not in await after(agent, ("search", {"q": "owl"}, "Owls hunt at night."))


async def test_reading_and_editing_between_red_runs_are_no_attempts(world):
    agent = begin(world, max_attempts=3)
    red = ("bash", {"command": "pytest"}, "Exit code 1\n1 failed")
    between = [*chores(2), ("grep", {"pattern": "x"}, "No matches found"), ("edit_file", {"path": "a.py"}, "Edited.")]
    block = await after(agent, todos("in_progress"), red, *between, red, *between)
    assert "(10 calls, 2 attempts without success; last attempt: bash failed)" in block
    assert "attempt" not in await after(agent, ("bash", {"command": "python -m pytest"}, "Exit code 0\n1 passed"))
