import re
from itertools import pairwise

import pytest

from proxy.dialects.usage import Usage
from proxy.ledger.records import RequestStats
from proxy.planning.pruning import auto
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere
from tests.support.pruning import COLD, ids_in, output, results, stubs, tool_names, worked
from tests.support.world import prompt_of


def breaks(w):
    """The requests that changed more of the one before than its block."""
    pairs = enumerate(pairwise(w.seen), 1)
    return [n for n, (old, new) in pairs if prompt_of(new)[: len(old.blocks) - 1] != prompt_of(old)[:-1]]


@everywhere
async def test_old_results_go_in_rare_batches_and_the_bill_falls(world, dialect):
    bills = []
    for w in (world(), world(prune="auto")):
        agent = await worked(w, dialect, steps=60)
        bills.append(sum(1.25 * each.tokens.input - 1.15 * each.tokens.read for each in w.seen))
    assert 2 <= len(breaks(w)) <= 10 and bills[1] < 0.85 * bills[0]
    assert all(stubs(later)[: len(stubs(earlier))] == stubs(earlier) for earlier, later in pairwise(w.seen))
    assert not any(text.startswith("[pruned") for seen in w.seen for text in results(seen)[-8:])
    assert all(tool_names(seen) == tool_names(w.seen[0]) >= {"recall_result"} for seen in w.seen)
    expected = r'\[pruned: 2559 characters from read {"n": ?1}; recall_result {"id":"\w{10}"} returns them]'
    assert re.fullmatch(expected, stubs(w.seen[-1])[0])
    assert await agent.counts() == {"read": 59}


async def test_dearer_writes_make_it_wait_longer(world):
    firsts = []
    for write in (1, 3):
        w = world(prune="auto", prices={"*": {"input": write, "output": 1, "read": 0.1}})
        await worked(w, steps=35)
        firsts.append(breaks(w)[0])
    assert firsts[0] + 3 < firsts[1]


@pytest.mark.parametrize("cause", ["expired", "system_changed", "model_changed", "tools_changed", None])
async def test_a_cold_cache_is_used_at_once_and_its_cause_is_named(world, cause):
    w = world(prune="auto")
    agent = await worked(w, id="c", steps=10)
    w.now += COLD if cause == "expired" else 200
    agent.system += " And brief." * (cause == "system_changed")
    agent.fields["model"] += "-2" * (cause == "model_changed")
    agent.tools = ("write",) * (cause == "tools_changed") + agent.tools
    await agent.send()
    assert not stubs(w.seen[-2]) and len(stubs(w.seen[-1])) == (2 if cause else 0)
    assert set((await w.get("stats"))["losses"]) == ({cause} if cause else set())


@pytest.mark.parametrize("is_cached", [True, False])
async def test_a_line_that_always_changes_counts_only_if_the_cache_sees_it(world, monkeypatch, is_cached):
    w = world(prune="auto")
    use = w.provider.cache.use
    if not is_cached:
        without_system = lambda blocks: [block for block in blocks if block.role != "system"]  # noqa: E731
        monkeypatch.setattr(w.provider.cache, "use", lambda model, blocks, now: use(model, without_system(blocks), now))
    agent = w.agent(id="c").user("Go")
    for number in range(30):
        agent.system = f"Request {number}. Be useful."
        await agent.step(result=output(number))
    batches = len({len(stubs(seen)) for seen in w.seen}) - 1
    assert batches >= 10 if is_cached else 1 <= batches <= 3


async def test_pruning_goes_on_after_a_compaction_by_the_provider(world):
    w = world(prune="auto")
    agent = await worked(w, "responses", id="c", steps=10)
    w.now += COLD
    await agent.step()
    await agent.send(keep=False, path="/v1/responses/compact")
    assert stubs(w.seen[-2]) and stubs(w.seen[-1]) == stubs(w.seen[-2])
    agent.history = [agent.history[0], {"type": "compaction", "encrypted_content": "abc"}]
    for number in range(10):
        w.now += COLD
        await agent.step(result=output(number))
    assert len(stubs(w.seen[-1])) == 1


async def test_a_history_that_the_client_has_edited_is_pruned_anew(world):
    w = world(prune="auto")
    agent = await worked(w, id="c", steps=12)
    w.now += COLD
    await agent.step()
    agent.history[2]["content"] = "[cleared]"
    await agent.step()
    await agent.send(Say(calls=[ToolUse("recall_result", {"id": ids_in(w.seen[-1])[0]})]), "Done.")
    assert len(stubs(w.seen[-1])) == 4 and results(w.seen[-1])[-1] == output(1)


async def test_a_retry_of_a_request_that_pruned_is_the_same_request(world):
    w = world(prune="auto")
    agent = await worked(w, steps=10)
    w.now += COLD
    await agent.send(keep=False)
    await agent.send()
    assert stubs(w.seen[-1]) and prompt_of(w.seen[-1]) == prompt_of(w.seen[-2])


async def test_stats_give_the_saving_and_no_cure_for_a_planned_rewrite(world):
    w = world(prune="auto")
    await worked(w, steps=30)
    stats = await w.get("stats")
    spared = sum(len(output(0)) - len(stub) for seen in w.seen for stub in stubs(seen)) / 4
    assert stats["estimates"]["saved"]["prune"]["tokens"] == pytest.approx(spared, rel=0.01) and spared
    assert list(stats["losses"]) == ["pruned"] and stats["losses"]["pruned"]["cure"] is None
    assert stats["losses"]["pruned"]["requests"] == len(breaks(w))


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
REFUSAL = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
RED = "FAILED tests/test_a.py::test_b - assert 1 == 2\n=== 1 failed, 3 passed in 0.1s ===\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("book", {}, "Error: " + output(0)),
        ("bash", {"command": "make"}, "Exit code 2\n" + output(0)),
        ("bash", {"command": "pytest | tail -200"}, output(0) + RED),
        ("bash", {"command": "pytest; cat notes.txt"}, RED + output(0)),
        ("agent", {"task": "Run the tests"}, output(0) + RED),
        ("bash", {"command": "rm -r a"}, REFUSAL + output(0)),
        ("ask_user", {}, output(0)),
        ("screenshot", {}, [{"type": "text", "text": output(0)}, IMAGE]),
        ("read", {}, "short"),
        ("activate_skill", {"name": "style"}, output(0)),
        ("load", {}, '<skill_content name="style">' + output(0)),
        ("bash", {"command": "cat ~/.codex/skills/style/SKILL.md"}, output(0)),
        ("read", {"path": "web/AGENTS.md"}, output(0)),
        (
            "read",
            {},
            output(0) + "<system-reminder>\nInstructions from: /app/web/AGENTS.md\nBe brief.</system-reminder>",
        ),
        ("mcp__shop__get_policy", {}, output(0)),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("prune", ["auto", {"after_tokens": 100}], ids=["auto", "table"])
async def test_what_is_never_pruned(world, prune, tool, arguments, result):
    w = world(prune=prune, tools={"get_policy": {"keep": True}})
    agent = w.agent("messages").user(request := "A long request. " * 100)
    await agent.step(tool, arguments, result)
    for number in range(14):
        w.now += COLD
        await agent.step(result=output(number))
    assert w.seen[-1].items[2] == agent.history[2] and w.seen[-1].items[0]["content"] == request
    assert [text.startswith("[pruned") for text in results(w.seen[-1])[:3]] == [False, True, True]


@pytest.mark.parametrize(
    ("dialect", "options"),
    [
        ("messages", {"model": "claude-opus-5-6"}),
        ("chat", {"n": 2}),
        ("chat", {"tools": ()}),
        ("chat", {"headers": {"x-agentbar-mode": "observe"}}),
        ("responses", {"conversation": "held"}),
    ],
)
async def test_where_the_tool_is_not_offered_nothing_is_pruned(world, dialect, options):
    w = world(prune="auto", provider={"strict": False})
    agent = await worked(w, dialect, steps=10, **options)
    w.now += COLD
    await agent.send()
    assert not any(stubs(seen) or "recall_result" in tool_names(seen) for seen in w.seen)


async def test_a_clients_own_tool_of_that_name_stays_its_own(world):
    w = world(prune="auto")
    agent = await worked(w, steps=10, tools=("read", "recall_result"))
    w.now += COLD
    await agent.send(Say(calls=[ToolUse("recall_result", {"id": "a"})]))
    assert not stubs(w.seen[-1]) and [call.name for call in agent.calls] == ["recall_result"]


async def test_a_request_that_cannot_take_the_tool_gets_its_results_whole(world):
    w = world(prune="auto")
    agent = await worked(w, id="c", steps=10)
    w.now += COLD
    await agent.step()
    await agent.fork(tools=()).send()
    assert stubs(w.seen[-2]) and results(w.seen[-1])[:10] == [output(number) for number in range(10)]


@pytest.mark.parametrize("is_known", [True, False])
async def test_a_compaction_fits_where_the_step_before_it_did(world, monkeypatch, is_known):
    w = world(prune="auto")
    agent = await worked(w, "responses", id="c", steps=20)
    w.now += COLD
    await agent.step()
    window, answer = w.seen[-1].tokens.input + 1000, w.provider.answer

    def within_window(path, headers, data):
        w.provider.script = lambda seen: Say(status=400 if len(data) > 4.8 * window else 200)
        return answer(path, headers, data)

    monkeypatch.setattr(w.provider, "answer", within_window)
    asking = agent.fork(tools=(), system="Write minutes.") if is_known else agent.fork(tools=()).user("In a word?")
    response = await asking.send(keep=False, path="/v1/responses/compact" if is_known else None)
    assert response.status_code == 200 and len(stubs(w.seen[-1])) == 12
    assert ("resent" in asking.result) != is_known


@pytest.mark.parametrize("prune", ["auto", {"after_tokens": 20000, "batch_tokens": 4000}])
async def test_a_server_that_counts_only_what_it_computed_is_not_believed(world, monkeypatch, prune):
    w = world(prune=prune, mode="append")
    monkeypatch.setattr(auto, "_last_stats", lambda inputs: RequestStats(usage=[Usage(40)]))
    agent = w.agent().user("Go")
    for number in range(40):
        await agent.step(result=output(number), text="A long thought. " * 100)
    assert 1 <= len(breaks(w)) <= 6


async def test_a_thread_under_way_keeps_its_tools_when_the_setting_changes(world):
    w = world()
    earlier = await worked(w, id="earlier", steps=10)
    w.reconfigure(prune="auto")
    later = await worked(w, id="later", steps=10)
    w.now += COLD
    await earlier.step()
    assert not stubs(w.seen[-1]) and "recall_result" not in tool_names(w.seen[-1])
    await later.step()
    w.reconfigure(prune=None)
    await later.send(Say(calls=[ToolUse("recall_result", {"id": ids_in(w.seen[-1])[0]})]), "Done.")
    assert results(w.seen[-1])[-1] == output(0)


async def test_a_request_weighs_only_what_has_just_grown_old(world, monkeypatch):
    judged, read = [], auto.Result
    monkeypatch.setattr(auto, "Result", lambda call, text, *rest: judged.append(text) or read(call, text, *rest))
    agent = world(prune="auto").agent().user("Go")
    for number in range(40):
        await agent.step(result=("Error: " if number % 2 else "") + output(number))
    assert judged and max(map(judged.count, judged)) == 2  # As it grows old, and in its batch.


async def test_tools_that_come_as_an_item_are_joined_by_ours(world):
    w = world(prune="auto")
    agent = w.agent("responses", model="gpt-6.3-astra", tools=())
    agent.history = [{"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "read"}]}]
    agent.user("Go")
    for number in range(11):
        w.now += COLD
        await agent.step(result=output(number))
    assert len(stubs(w.seen[-1])) == 2 and [tool["name"] for tool in w.seen[-1].body["tools"]] == ["recall_result"]
