"""Both modes' promises, over random histories with retries, forks, refusals, restarts and changes of mode."""

import asyncio
import tempfile
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS
from tests.support.world import World, blocks_in, extends, prompt_of

MOVES = """call call parallel answer retry overloaded refused fork switch mode restart""".split()


def without_blocks(seen):
    prompt = [(role, key, text) for role, key, text in prompt_of(seen) if not text.startswith("<agent_status>")]
    return [(role, key, text.partition("\n\n<agent_status>")[0]) for role, key, text in prompt]


async def play(w, dialect, name, weak_ids, moves):
    agent = w.agent(dialect, id=name).user("Fix it")
    agent.mode, agent.answered, agent.expected = "append", None, Counter()
    branches = [agent]
    for number, (move, seconds, pick) in enumerate(moves):
        w.now += seconds
        if move == "fork":
            branches.append(agent.fork(expected=agent.expected.copy()))
        elif move == "switch":
            agent = branches[pick % len(branches)]
        elif move == "mode":
            agent.mode = ("append", "replace", "observe")[pick % 3]
        elif move == "restart":
            await w.restart()
        else:
            own = agent.as_sent_directly()
            names = {"call": ["read"], "parallel": ["read", "bash"]}.get(move, [])
            calls = [ToolUse(tool, {"n": number}, "call_0" if weak_ids else None) for tool in names]
            status = {"overloaded": 529, "refused": 400}.get(move, 200)
            say = Say(f"Reply {number}.", calls, status=status)
            await agent.send(say, keep=move != "retry", headers={"x-agentbar-mode": agent.mode})
            sent = w.seen[-2] if move == "refused" and "resent" in agent.result else w.seen[-1]
            assert agent.response.status_code == status
            assert without_blocks(sent) == prompt_of(own)
            assert await agent.counts() == agent.expected
            if agent.mode == "replace":
                is_due = w.config["defaults"]["refresh"] == "always" or agent.expected.total() >= 7
                assert len(blocks_in(sent)) in ((1,) if is_due else (0, 1))
                assert not blocks_in(sent) or sent.blocks[-1].text.endswith("</agent_status>")
            elif agent.mode == "append" and agent.answered:
                assert extends(sent, agent.answered)
            if status == 200 and move != "retry":
                agent.answered = sent
                agent.expected.update(names)
                agent.results(*[f"result {number}"] * len(names)) if names else agent.user(f"Next {number}")


@settings(max_examples=120)
@given(
    st.sampled_from(DIALECTS),
    st.sampled_from(["c1", None]),
    st.sampled_from(["user", "inline"]),
    st.sampled_from(["auto", "always"]),
    st.booleans(),
    st.lists(
        st.tuples(st.sampled_from(MOVES), st.sampled_from([0, 2, 700]), st.integers(0, 5)), min_size=8, max_size=25
    ),
)
def test_replace_sends_one_block_and_append_only_extends(dialect, name, placement, refresh, weak_ids, moves):
    async def run(folder):
        w = World(placement=placement, refresh=refresh, top={"store": f"sqlite:///{folder}/state.db"})
        try:
            await play(w, dialect, name, weak_ids, moves)
        finally:
            await w.close()

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(folder))
