from itertools import pairwise

import pytest

from injectors.served.plan import REWRITE
from proxy.cli.tables import print_stats
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS
from tests.support.pruning import COLD, ids_in, output, results, stubs, tool_names, worked
from tests.support.world import prompt_of

PRUNE = {"after_tokens": 3000, "batch_tokens": 2000, "keep_steps": 3}
OUTPUT = "a line of output\n" * 100


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_old_results_become_stubs_in_rare_batches_and_stay_so(world, tmp_path, dialect):
    w = world(prune=PRUNE, top={"store": f"sqlite:///{tmp_path}/state.db"})
    agent = w.agent(dialect).user("A long request. " * 100)
    for number in range(24):
        await agent.step(result=f"{number}: {OUTPUT}")
        if number == 15:
            await w.restart()
    pairs = list(pairwise(w.seen))
    breaks = [
        later for earlier, later in pairs if prompt_of(later)[: len(earlier.blocks) - 1] != prompt_of(earlier)[:-1]
    ]
    assert 2 <= len(breaks) <= 4
    assert all(len(stubs(later)) - len(stubs(earlier)) in (0, 5) for earlier, later in pairs)
    assert all(stubs(later)[: len(stubs(earlier))] == stubs(earlier) for earlier, later in pairs)
    assert all(text.endswith(OUTPUT) for seen in w.seen for text in results(seen)[-3:])
    assert "\n" not in stubs(w.seen[-1])[0] and "A long request. " * 100 in [b.text for b in w.seen[-1].blocks]
    assert await agent.counts() == {"read": 23}
    await agent.send(Say(calls=[ToolUse("recall_result", {"id": ids_in(w.seen[-1])[0]})]), "Done.")
    assert results(w.seen[-1])[-1] == f"0: {OUTPUT}"


async def test_a_thread_under_way_gets_the_tool_with_its_first_batch(world):
    w = world()
    agent = await worked(w, id="c", steps=4)
    w.reconfigure(prune=PRUNE)
    for number in range(6):
        await agent.step(result=output(number))
    assert stubs(w.seen[-1]) and all(bool(stubs(seen)) == ("recall_result" in tool_names(seen)) for seen in w.seen)


async def test_an_open_failure_is_not_pruned(world):
    w = world(prune=PRUNE)
    agent = w.agent().user("Go")
    for number in range(10):
        await agent.step("bash" if number == 2 else "read", result=("Error: " if number == 2 else "") + OUTPUT)
    assert stubs(w.seen[-1]) and f"Error: {OUTPUT}" in results(w.seen[-1])


@pytest.mark.parametrize(("options", "model"), [({}, "any"), ({"prune": PRUNE}, "claude-opus-5-6")])
async def test_nothing_is_pruned_by_default_or_in_a_bound_history(world, options, model):
    w = world(**options)
    agent = w.agent("messages", model=model).user("Go")
    for _ in range(16):
        await agent.step(result=OUTPUT)
    assert not stubs(w.seen[-1])


def thoughts(seen):
    return [block.text for block in seen.blocks if block.kind == "thinking"]


async def think(agent, name, steps=10):
    for number in range(steps):
        await agent.step(result=output(number), thinking=f"{name} {number}")


@pytest.mark.parametrize("prune", ["auto", PRUNE])
@pytest.mark.parametrize("last_words", ["Done.", ""])
async def test_signed_thinking_goes_with_a_batch_when_the_user_speaks_to_a_cold_cache(
    world, tmp_path, prune, last_words
):
    top = {"store": f"sqlite:///{tmp_path}/state.db"}
    w = world(prune=prune, serve_tools=["todos"], provider={"binds_thinking": True}, top=top)
    agent = w.agent("messages", model="claude-opus-5-6", cache_control={"type": "ephemeral"}).user("Go")
    await agent.send(Say(calls=[ToolUse(REWRITE, {"todos": []})], thinking="hidden"), Say("Well?", thinking="so"))
    await think(agent.user("On"), "first")
    w.now += COLD
    await agent.send(Say("Done.", thinking="mid-turn"))
    await agent.user("And?").send(Say(last_words, thinking="warm"))
    assert not any(stubs(seen) or "recall_result" in tool_names(seen) for seen in w.seen)
    assert "hidden" in thoughts(w.seen[-1])

    for batch in ("second", "third"):
        w.now += COLD
        start, earlier = len(w.seen), len(stubs(w.seen[-1]))
        await agent.user("More").send(keep=False)
        await think(agent, batch)
        await w.restart()
        recall = ToolUse("recall_result", {"id": ids_in(w.seen[-1])[0]})
        await agent.send(Say(calls=[recall], thinking="which?"), Say("Done.", thinking="that"))
        assert len(stubs(w.seen[start])) > earlier and not thoughts(w.seen[start])
        assert thoughts(w.seen[-1]) == [*(f"{batch} {number}" for number in range(10)), "which?"]
        assert results(w.seen[-1])[-1] == output(0)
        assert all(prompt_of(new)[: len(old.blocks)] == prompt_of(old) for old, new in pairwise(w.seen[start:]))
    assert not {"resent", "thinking_dropped"} & set((await w.get("stats"))["reasons"])


@pytest.mark.parametrize(
    ("settings", "dialect", "fields", "said"),
    [
        ({"prune": "auto"}, "messages", {"model": "claude-opus-5-6"}, "`prune` did nothing for 2 requests: the model"),
        ({"prune": PRUNE}, "chat", {"model": "claude-opus-5-6"}, "only on the Messages API"),
        ({"prune": PRUNE}, "chat", {"n": 2}, "cannot take `recall_result`"),
        ({"mode": "replace"}, "messages", {"model": "claude-opus-5-6"}, '`mode = "replace"` did nothing'),
        ({"cache_markers": "add"}, "chat", {"model": "gpt-5.5"}, "reads no cache markers"),
        ({"prune": "auto", "cache_markers": "add"}, "messages", {"model": "claude-opus-4-8"}, ""),
    ],
)
async def test_stats_say_where_a_setting_can_do_nothing(world, capsys, settings, dialect, fields, said):
    w = world(**settings)
    await worked(w, dialect, steps=2, **fields)
    print_stats(await w.get("stats"))
    printed = capsys.readouterr().out
    assert said in printed and ("did nothing" in printed) == bool(said)


async def test_a_summary_that_is_given_up_after_a_rewind_costs_no_stub_and_no_thinking(world):
    w = world(prune="auto", provider={"binds_thinking": True})
    agent = w.agent("messages", id="c", model="claude-opus-5-6").user("Go")
    for name in ("first", "second"):
        await think(agent, name)
        await agent.send(f"The {name} is done.")
        rewound = agent.fork().user("Otherwise")
        w.now += COLD
        agent.user("More")
    await think(agent, "abandoned", steps=2)
    await rewound.fork().user("Your task is to create a detailed summary of the conversation so far").send()
    await rewound.send()
    assert stubs(w.seen[-1]) and "thinking_dropped" not in rewound.result
    assert await rewound.counts() == {"read": 20}
