"""What each release stored opens whole. Nothing here reads the wording of a block that today's code writes."""

import json
import lzma
from datetime import datetime
from functools import cache
from pathlib import Path

import pytest
import redis

from proxy.simulator.replies import Say, ToolUse
from tests.stored_format.release import DESK, report, settings_of
from tests.support.pruning import ids_in, output, results
from tests.support.reports import listed, requests_by
from tests.support.world import blocks_in, prompt_of

RELEASES = sorted(Path(__file__).parent.glob("release_*"))
CARRIED = ("checks", "files", "jobs", "errors", "todos", "slots", "flow", "flows", "constraints", "goal", "environment")


@cache
def unpacked(path):
    return lzma.decompress(path.read_bytes())


class Release:
    """A copy of a release's store, and what its writer saw."""

    def __init__(self, world, url, saved):
        self._world, self._url, self.saved = world, url, saved

    def open(self, story=None):
        """Today's proxy on the store, under the story's settings and with its agents where they were left."""
        saved = self.saved["stories"][story] if story else self.saved
        w, agents = self._world(**settings_of(self._url, saved["defaults"])), {}
        w.now = saved["now"] + 30  # Past the seconds in which a request is taken for a retry.
        for name, left in saved.get("agents", {}).items():
            agents[name] = agent = w.agent()
            vars(agent).update(left["client"], left=left)
        return w, agents


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(world, backend, request, tmp_path):
    saved = json.loads(unpacked(request.param / f"{backend}.json.xz"))
    if backend == "sqlite":
        (tmp_path / "state.db").write_bytes(unpacked(request.param / "state.db.xz"))
        return Release(world, f"sqlite:///{tmp_path}/state.db", saved)
    with redis.Redis.from_url(url := request.getfixturevalue("redis_server").url) as client:
        for key, value in saved["keys"].items():
            client.restore(key, 0, value.encode("latin-1"))
    return Release(world, url, saved)


def known_to(old, new):
    """`new` without the fields that have been added since `old` was written."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        return {name: known_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(known_to, old, new))
    return new


async def gets_through(agent, name, **arguments):
    """Whether the client is given this call of the model's."""
    twin = agent.fork()
    response = await twin.send(Say(calls=[ToolUse(name, arguments)]), "I cannot.")
    assert response.status_code == 200, response.text
    return bool(twin.calls)


async def test_reports_give_the_same_figures(release):
    w, _ = release.open()
    w.now = release.saved["now"]
    for path, old in release.saved["reports"].items():
        assert known_to(old, await report(w, path)) == old, path


async def test_each_conversation_has_its_state_and_steps(release):
    for story, saved in release.saved["stories"].items():
        w, agents = release.open(story)
        w.now = saved["now"]
        for name, agent in agents.items():
            state, steps = agent.left["state"], agent.left["steps"]
            for old, path in ((state, state["id"]), (steps, f"{state['id']}/steps")):
                new = await w.get(f"conversations/{path}", thread=state["thread"])
                assert known_to(old, new) == old, (story, name)


@pytest.mark.parametrize("story", ["limits", "recallable", "fixed_size", "appended", "compacted"])
async def test_each_conversation_goes_on_with_the_same_prefix(release, story):
    w, agents = release.open(story)
    for name, agent in agents.items():
        state, prefix = agent.left["state"], agent.left["prompt"]
        if w.config["defaults"].get("mode") != "append" and "<agent_status>" in prefix[-1][-1]:
            prefix = prefix[:-1]
        w.now = datetime.fromisoformat(state["updated_at"]).timestamp()  # A cold cache would be a time to prune.
        for _ in range(2):
            w.now += 30
            await agent.step("Read" if story == "compacted" else "read")
            assert (agent.id, agent.thread) == (state["id"], state["thread"]), name
            assert [list(block) for block in prompt_of(w.seen[-1])[: len(prefix)]] == prefix, name
        assert (await agent.state())["step"] == state["step"] + 2, name


@pytest.mark.parametrize("release", RELEASES[2:], indirect=True, ids=lambda folder: folder.name)
async def test_a_conversation_in_compressed_records_goes_on_with_the_same_prefix(release):
    await test_each_conversation_goes_on_with_the_same_prefix(release, "drifting")


async def test_spent_limits_stay_spent(release):
    _, agents = release.open("limits")
    for name, agent in agents.items():
        assert not await gets_through(agent, "phone"), name
        assert not await gets_through(agent, "refund", order="A1"), name
        assert await gets_through(agent, "refund", order="B2"), name


async def test_they_hold_for_a_new_run_under_the_same_id(release):
    w, _ = release.open("limits")
    agent = w.agent(id="limits in chat", tools=DESK).user("It is me again")
    assert not await gets_through(agent, "phone") and not await gets_through(agent, "refund", order="A1")
    assert await gets_through(agent, "refund", order="B2")


async def test_a_budget_has_the_steps_that_were_left(release):
    _, agents = release.open("steps")
    assert (await agents.pop("used up").send()).status_code == 429
    for name, agent in agents.items():
        await agent.step()
        assert (await agent.send(Say(calls=[ToolUse("read", {})]))).status_code == 200 and not agent.calls, name
        assert (await agent.user("More").send()).status_code == 429, name


async def test_dollars_stay_spent(release):
    _, agents = release.open("dollars")
    agent = agents["dear"]
    assert (await agent.send(Say(calls=[ToolUse("read", {})]))).status_code == 200 and not agent.calls
    assert (await agent.user("More").send()).status_code == 429


async def test_a_pruned_result_is_recalled(release):
    w, agents = release.open("recallable")
    for agent in agents.values():
        await agent.step()
        await agent.send(Say(calls=[ToolUse("recall_result", {"id": ids_in(w.seen[-1])[0]})]), "Thanks.")
        assert results(w.seen[-1])[-1] == output(0) and output(1) in results(w.seen[-1])


@pytest.mark.parametrize(
    ("release", "stub"),
    [(RELEASES[0], "[old result removed"), *((folder, "[pruned: ") for folder in RELEASES[1:])],
    indirect=["release"],
)
async def test_what_was_pruned_at_a_fixed_size_stays_so(release, stub):
    w, agents = release.open("fixed_size")
    await agents["responses"].send()
    assert results(w.seen[-1])[0].startswith(stub) and results(w.seen[-1])[-1] == output(6)


async def test_what_came_before_a_compaction_is_carried_through_the_next(release):
    _, agents = release.open("compacted")
    agent = agents["long"]
    old = {name: agent.left["state"][name] for name in (*CARRIED, "tools")}
    assert [name for name, value in old.items() if not value] == []
    await agent.send()
    assert known_to(old, await agent.state()) == old
    agent.history = []
    await agent.user("This session is being continued from a third.").send()
    assert known_to(old, await agent.state()) == old


async def test_a_chain_of_hand_offs_goes_on_and_can_be_erased(release):
    w, _ = release.open("handed_off")
    await w.agent(id="third step", tools=(), headers={"x-agentbar-parent": "second step"}).user("Title it").send()
    assert "turn their heads" in blocks_in(w.seen[-1])[-1] and "Owls look behind them." in blocks_in(w.seen[-1])[-1]
    assert (await w.admin("DELETE", "conversations/first step")).status_code == 204
    assert "turn their heads" not in json.dumps(await w.get("conversations/second step/steps"))


async def test_a_user_is_erased_by_label(release):
    w, _ = release.open()
    before = await requests_by(w, "label:user")
    assert (await w.admin("DELETE", "conversations", params={"label": "user:ann"})).json()["erased"] == 4
    assert await requests_by(w, "label:user") == {"bø": before["bø"], "(none)": before["(none)"] + before["ann"]}
    assert await listed(w, label="user:ann") == [] and len(await listed(w, label="user:bø")) == 4


@pytest.mark.parametrize("release", RELEASES[1:], indirect=True, ids=lambda folder: folder.name)
async def test_an_approval_and_a_tenants_counts_and_budget_hold(release):
    w, agents = release.open("permitted")
    other = w.agent(id="another ticket", tools=DESK).user("Phone")
    assert not await gets_through(other, "phone", to="A") and await gets_through(other, "phone", to="B")
    assert not await gets_through(agents["permitted"], "refund", amount=250)
    assert await gets_through(agents["permitted"], "refund", amount=120)
    w, _ = release.open("monthly")
    assert (await w.agent(id="later").user("Hello").send()).status_code == 429
