import asyncio
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS, everywhere, streamed_and_not
from tests.support.pruning import COLD, ids_in, output, pruned, results, stubs
from tests.support.stored import everything_in
from tests.support.world import World, extends, prompt_of


def recall(wanted, **part):
    return ToolUse("recall_result", {"id": wanted, **part})


def read():
    return Say(calls=[ToolUse("read", {"path": "next"})])


@everywhere
@streamed_and_not
@pytest.mark.parametrize("mode", ["replace", "append"])
async def test_a_recalled_result_stays_while_it_is_recent_and_then_goes_again(world, dialect, stream, mode):
    w = world(prune="auto", mode=mode)
    agent, ids = await pruned(w, dialect, stream=stream)
    response = await agent.send(Say(calls=[recall(ids[1])]), read())
    answered = w.seen[-1]
    assert results(answered)[-1] == output(1) and "recall_result" not in response.text
    agent.results("ok")
    await agent.step()
    kept = len(answered.blocks) - (mode == "replace")
    assert prompt_of(w.seen[-1])[:kept] == prompt_of(answered)[:kept]
    copies = []
    for _ in range(9):
        w.now += COLD
        await agent.step()
        copies.append(results(w.seen[-1]).count(output(1)))
    assert copies == [1] * 7 + [0] * 2
    assert any(text.startswith("[pruned again") and ids[1] in text for text in results(w.seen[-1]))
    await agent.send(Say(calls=[recall(ids[1])]), read())
    agent.results("ok")
    await agent.send()
    assert results(w.seen[-1]).count(output(1)) == 1


@everywhere
async def test_a_recall_beside_a_clients_call_is_answered_in_the_next_request(world, dialect):
    w = world(prune="auto")
    agent, ids = await pruned(w, dialect)
    await agent.send(Say(calls=[recall(ids[0]), ToolUse("read", {}), recall(ids[1], length=8)]))
    await agent.results("theirs").send()
    part = f"[characters 0 to 8 of {len(output(1))}]\nfile 001"
    assert set(results(w.seen[-1])[-3:]) == {output(0), "theirs", part}


@everywhere
@streamed_and_not
async def test_beside_a_guard_and_the_plan_tools(world, dialect, stream):
    w = world(prune="auto", serve_tools=["todos"], tools={"bash": {"limit": 1}}, enforce=["limits"])
    agent, ids = await pruned(w, dialect, stream=stream)
    await agent.step("bash")
    plan = ToolUse("rewrite_todo_list", {"todos": [{"content": "Read", "status": "pending"}]})
    await agent.send(Say(calls=[plan, ToolUse("bash", {}), recall(ids[0])]), "Done.")
    await agent.user("Go on").send()
    for seen in w.seen[-2:]:
        saved, refused, recalled = results(seen)[-3:]
        assert "Plan saved" in saved and "Refused" in refused and recalled == output(0)


async def test_an_inline_block_follows_the_recalled_text(world):
    w = world(prune="auto", mode="replace", placement="inline", refresh="always")
    agent, ids = await pruned(w)
    await agent.send(Say(calls=[recall(ids[0])]), "Done.")
    assert w.seen[-1].blocks[-1].text.startswith(output(0) + "\n\n<agent_status>")


async def test_thinking_that_turns_out_to_be_bound_keeps_its_stubs_and_its_recall(world):
    w = world(prune="auto", provider={"binds_thinking": True})
    agent, ids = await pruned(w, "messages")
    await agent.send(Say(calls=[recall(ids[0])]), Say(thinking="Hm.", calls=[ToolUse("read", {})]))
    agent.results("ok")
    for number in range(10):
        w.now += COLD
        await agent.step(result=output(number), thinking="Hm.")
        assert extends(w.seen[-1], w.seen[-2])
    assert not any(seen.refusal for seen in w.seen) and output(0) in results(w.seen[-1])[:12]


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"offset": 5, "length": 3}, "[characters 5 to 8 of 2559]\n000"),
        ({"offset": "2552"}, "[characters 2552 to 2559 of 2559]\noutput\n"),
        ({"offset": 0, "length": 10**9}, output(0)),
        ({"offset": None, "length": 0}, output(0)),
        ({"offset": 2559}, "Error: the offset is past the end; the result has 2559 characters."),
        ({"length": -1}, "Error: length must be a whole number of characters, 0 or more."),
        ({"offset": 1.5}, "Error: offset must be a whole number of characters, 0 or more."),
        ({"lines": 3}, "Error: the call has the unknown field 'lines'; the fields are id, offset, length."),
        ({"id": None}, "Error: the call lacks id."),
        ({"id": "nope"}, "Error: no result in this conversation has the id 'nope'"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_parts_and_bad_calls(world, part, expected):
    w = world(prune="auto")
    agent, ids = await pruned(w)
    await agent.send(Say(calls=[ToolUse("recall_result", {"id": ids[0]} | part)]), "Done.")
    assert results(w.seen[-1])[-1].startswith(expected)


async def test_another_conversations_id_brings_nothing(world):
    w = world(prune="auto")
    _, ids = await pruned(w)
    await w.agent().user("Other").send(Say(calls=[recall(ids[0])]), "Done.")
    assert results(w.seen[-1])[-1].startswith("Error: no result")


async def test_a_model_that_repeats_its_call_cannot_blow_up_the_request(world):
    w = world(prune="auto")
    agent, ids = await pruned(w)
    await agent.send(Say(calls=[recall(ids[0])] * 100), "Done.")
    assert 10 <= results(w.seen[-1]).count(output(0)) < 30


@everywhere
async def test_with_the_store_down(world, redis_server, dialect):
    w = world(prune="auto", top={"store": redis_server.url})
    agent, ids = await pruned(w, dialect)
    redis_server.kill()
    await agent.send(Say(calls=[recall(ids[0])]), "Done.")
    assert "store_unavailable" in agent.result and ids_in(w.seen[-1]) == ids and results(w.seen[-1])[-1] == output(0)
    await w.restart()
    await agent.user("Go on").send()
    assert not stubs(w.seen[-1]) and results(w.seen[-1])[0] == output(0)


async def test_nothing_of_a_result_is_stored(world, tmp_path):
    w = world(prune="auto", top={"store": f"sqlite:///{tmp_path}/state.db"})
    agent, ids = await pruned(w)
    await agent.send(Say(calls=[recall(ids[0])]), read())
    await agent.results("ok").send()
    stored = await everything_in(w.runtime.store)
    assert ids[0] in stored and "a line of output" not in stored


AWKWARD = st.sampled_from(
    ['"', "\\", "\r\n", "\0", "\u2028", "🙂", "\ud83d", ':"[pruned again: ', "<system-reminder>a</system-reminder>"]
)
TEXTS = st.lists(AWKWARD | st.text(max_size=20), max_size=6).map("".join)
RESULTS = st.builds(lambda before, after: f"{before}{' words' * 80}{after}", TEXTS, TEXTS)


@settings(max_examples=25)
@given(st.sampled_from(DIALECTS), st.booleans(), st.lists(RESULTS, min_size=1, max_size=4), st.integers(1, 400))
def test_any_pruned_result_comes_back_after_a_restart_and_on_another_replica(dialect, stream, texts, cut):
    async def run(first, second):
        agent = first.agent(dialect, stream=stream).user("Go")
        await agent.send(Say(calls=[ToolUse("read", {"n": number}) for number in range(len(texts) + 1)]))
        agent.results(*(originals := [output(0), *texts]))
        for _ in range(8):
            await agent.step()
        first.now = second.now = first.now + COLD
        await agent.step()
        pairs = zip(originals, results(first.seen[-1]), strict=False)
        gone = [text for text, sent in pairs if sent.startswith("[pruned: ")]
        ids = ids_in(first.seen[-1])
        assert len(ids) == len(gone) > 0
        await first.restart()
        for asked, following in ((first, second), (second, first)):
            agent.world = asked
            halves = [recall(ids[-1], length=cut), recall(ids[-1], offset=cut)]
            await agent.send(Say(calls=[*map(recall, ids), *halves]), "Done.")
            *whole, head, rest = answers = results(asked.seen[-1])[-len(ids) - 2 :]
            assert whole == gone and head.partition("\n")[2] + rest.partition("\n")[2] == gone[-1]
            agent.world = following
            await agent.user("Go on").send()
            assert results(following.seen[-1])[-len(answers) :] == answers
            agent.user("Again")

    async def with_replicas(folder):
        replicas = [World(prune="auto", top={"store": f"sqlite:///{folder}/state.db"}) for _ in range(2)]
        try:
            await run(*replicas)
        finally:
            for each in replicas:
                await each.close()

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(with_replicas(folder))
