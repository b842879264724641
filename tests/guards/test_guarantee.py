"""The guarantee itself, over retries, restarts, replicas and races."""

import asyncio
import json
from collections import Counter
from random import Random

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.simulator.provider import SimulatedProvider
from tests.guards.desk import CANCELLING, ONE_CALL, calling, got, start
from tests.support.agent import everywhere, streamed_and_not
from tests.support.upstream import RawUpstream
from tests.support.world import World, extends

LIMIT = 2
RULES = {
    "mode": "append",
    "enforce": ["limits", "requires"],
    "tools": CANCELLING["tools"] | {"phone": {"limit": LIMIT, "per": "booking"}},
}
CALLS = st.tuples(
    st.sampled_from(["phone", "phone", "email", "get_booking", "cancel_booking"]),
    st.fixed_dictionaries({"booking": st.sampled_from(["the first booking", "the second booking"])}),
)
SENDS = st.fixed_dictionaries(
    {
        "calls": st.lists(CALLS, min_size=1, max_size=4),
        "replica": st.integers(0, 1),
        "restarts": st.sampled_from([False] * 5 + [True]),
        "is_lost": st.sampled_from([False, False, True]),
        "insured": st.booleans(),
        "stream": st.booleans(),
    }
)


class App:
    """Keeps the rules by itself, from the calls that it has run."""

    def __init__(self):
        self.phoned, self.insured = Counter(), {}

    def allowed(self, calls):
        phoned, allowed = self.phoned.copy(), []
        for name, arguments in calls:
            booking = arguments["booking"]
            phoned[booking] += name == "phone"
            if {"phone": phoned[booking] <= LIMIT, "cancel_booking": self.insured.get(booking)}.get(name, True):
                allowed.append((name, arguments))
        return allowed

    def run(self, call, insured):
        self.phoned[call.value["booking"]] += call.name == "phone"
        if call.name == "get_booking":
            self.insured[call.value["booking"]] = insured
        return json.dumps({"insured": insured})


def cutting_anywhere(answer, random):
    def cut(*request):
        whole = answer(*request)
        data = b"".join(whole.chunks)
        ends = [0, *sorted(random.sample(range(1, len(data)), 20)), len(data)]
        return whole._replace(chunks=[data[begin:end] for begin, end in zip(ends, ends[1:], strict=False)])

    return cut


def history_in(seen):
    return [(block.role, block.id, block.text) for block in seen.blocks if block.message >= 0]


async def play(sends, dialect, store, random):
    replicas = [World(top={"store": store, "store_timeout": 20}, **RULES) for _ in range(2)]
    for replica in replicas:
        replica.provider.answer = cutting_anywhere(replica.provider.answer, random)
    agent, app, before = start(replicas[0], dialect), App(), None
    try:
        for send in sends:
            agent.world, agent.fields["stream"] = replicas[send["replica"]], send["stream"]
            if send["restarts"]:
                await agent.world.restart()
            agent.world.seen.clear()
            response = await agent.send(calling(*send["calls"]), keep=False)
            assert response.status_code == 200
            received = [(call.name, call.value) for call in agent.reader.calls_in(agent.reply)]
            assert received == app.allowed(send["calls"])
            rounds = list(agent.world.seen)
            histories = list(map(history_in, [*(before or ()), *rounds]))
            assert all(
                later[: len(earlier)] == earlier for earlier, later in zip(histories, histories[1:], strict=False)
            )
            assert not before or extends(rounds[0], before[0])
            if not send["is_lost"]:
                agent.keep(agent.reply)
                results = [app.run(call, send["insured"]) for call in agent.calls]
                agent.results(*results) if results else agent.user("Go on")
                before = rounds
    finally:
        for replica in replicas:
            await replica.close()


@everywhere
@settings(max_examples=25)
@given(sends=st.lists(SENDS, min_size=4, max_size=10), seed=st.integers())
def test_no_forbidden_call_arrives_no_allowed_one_is_lost_and_the_history_only_grows(
    insisting, tmp_path_factory, dialect, sends, seed
):
    asyncio.run(play(sends, dialect, f"sqlite:///{tmp_path_factory.mktemp('store')}/state.db", Random(seed)))


@streamed_and_not
@pytest.mark.parametrize("racers", ["threads", "branches", "copies"])
async def test_fifty_racing_requests_on_two_replicas_release_one_call(
    world, proxy_process, redis_server, tmp_path, racers, stream
):
    provider, all_have_come = SimulatedProvider(), asyncio.Event()
    provider.script = lambda seen: calling(text="No.") if "Refused" in str(seen.body) else calling("phone")

    async def answer(connection):
        if len(upstream.received) >= 50:
            all_have_come.set()
        await all_have_come.wait()
        reply = provider.answer(connection.target, {}, connection.body)
        await connection.start(200, reply.headers)
        await connection.chunk(b"".join(reply.chunks))
        await connection.chunk(b"")

    async def race(number):
        agent = start(world(), stream=stream, system=f"Agent {number}" if racers == "threads" else "Agent")
        agent.history += [{"role": "assistant", "content": "Ready."}]
        agent.user("Phone" if racers == "copies" else f"Phone, {number}")
        response = await http.post(replicas[number % 2].url + agent.path, json=agent.body(), headers=agent.headers)
        assert response.status_code == 200
        return len(agent.reader.calls_in(agent._assemble(response)))

    config = (
        f'store = "{redis_server.url}"\nstore_timeout = 20\n[defaults]\nenforce = ["limits"]\ntools.phone.limit = 1'
    )
    (tmp_path / "agentbar.toml").write_text(config)
    async with RawUpstream() as upstream, httpx.AsyncClient(timeout=60) as http:
        upstream.handler = answer
        replicas = [proxy_process("--config", "agentbar.toml", "--upstream", upstream.url) for _ in range(2)]
        assert sum(await asyncio.gather(*map(race, range(50)))) == 1


@pytest.mark.parametrize(("seconds_later", "calls"), [(2, ["phone"]), (600, [])])
async def test_a_retry_gets_the_call_again_and_a_later_rerun_does_not(world, seconds_later, calls):
    agent = start(w := world(**ONE_CALL))
    await agent.send(calling("phone"), keep=False)
    w.now += seconds_later
    for _ in range(2):
        await agent.send(calling("phone"), "I cannot.", keep=False)
        assert [call.name for call in agent.reader.calls_in(agent.reply)] == calls


async def test_a_call_whose_result_never_came_keeps_its_place(world):
    await start(w := world(**ONE_CALL)).send(calling("phone"))
    await (second := w.agent(id="c1", tools=("phone",)).user("Another run")).send(calling("phone"), "I cannot.")
    assert got(second) == []


async def test_a_call_is_counted_once_across_a_compaction(world):
    agent = start(world(enforce=["limits"], tools={"phone": {"limit": 2}}), headers={"x-agentbar-thread": "t"})
    await agent.step("email")
    await agent.send(calling("phone"))
    agent.history = []
    await agent.user("So far: one mail, one call.").send(calling("phone", "phone"))
    assert got(agent) == ["phone"]
