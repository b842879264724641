"""The guarantee itself, over retries, restarts, replicas and races."""

import asyncio
import itertools
import json
from collections import Counter
from random import Random

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.guards.desk import CANCELLING, ONE_CALL, TOOLS, calling, failing, got, start
from tests.support.agent import everywhere, streamed_and_not
from tests.support.provider import StrictProvider
from tests.support.upstream import RawUpstream
from tests.support.world import World, extends

LIMIT = 2
SCOPES = ["conversation", "tenant"]
BOOKINGS = ["the first booking", "the second booking"]
DECLINED = "Tool execution was not approved."
AGENTS = [
    {},
    {"system": "You escalate."},
    {"headers": {"x-claude-code-agent-id": "helper"}},
    {"system": "You work for a partner.", "prefix": "mcp__desk__"},
    {"system": "You answer another ticket.", "id": "c2"},
]
CALLS = st.tuples(
    st.sampled_from(["phone", "phone", "email", "get_booking", "cancel_booking"]),
    st.fixed_dictionaries({"booking": st.sampled_from(BOOKINGS)}),
)
SENDS = st.fixed_dictionaries(
    {
        "agent": st.sampled_from([0, *range(len(AGENTS))]),
        "calls": st.lists(CALLS, min_size=1, max_size=4),
        "form": st.sampled_from(["plain", "plain", "plain", "script", "choices"]),
        "replica": st.integers(0, 1),
        "restarts": st.sampled_from([False] * 5 + [True]),
        "is_lost": st.sampled_from([False, False, True]),
        "fault": st.sampled_from([None] * 4 + ["down", "lost writes", "late writes"]),
        "is_declined": st.sampled_from([False] * 4 + [True]),
        "insured": st.booleans(),
        "stream": st.booleans(),
    }
)


class App:
    """Keeps the rules by itself, from the calls that it has run."""

    def __init__(self, scope):
        self.scope, self.phoned, self.insured = scope, Counter(), {}

    def allowed(self, ticket, calls):
        phoned, allowed = self.phoned.copy(), []
        for name, arguments in calls:
            subject, is_insured = self._subject(ticket, arguments), self.insured.get((ticket, arguments["booking"]))
            phoned[subject] += name == "phone"
            if {"phone": phoned[subject] <= LIMIT, "cancel_booking": is_insured}.get(name, True):
                allowed.append((name, arguments))
        return allowed

    def run(self, ticket, name, arguments, insured):
        self.phoned[self._subject(ticket, arguments)] += name == "phone"
        if name == "get_booking":
            self.insured[ticket, arguments["booking"]] = insured
        return json.dumps({"insured": insured})

    def _subject(self, ticket, arguments):
        return ticket if self.scope == "conversation" else "", arguments["booking"]


def cutting_anywhere(answer, random):
    def cut(*request):
        whole = answer(*request)
        data = b"".join(whole.chunks)
        ends = [0, *sorted(random.sample(range(1, len(data)), 20)), len(data)]
        return whole._replace(chunks=[data[begin:end] for begin, end in itertools.pairwise(ends)])

    return cut


def history_in(seen):
    return [(block.role, block.id, block.text) for block in seen.blocks if block.message >= 0]


class Run:
    """One agent, and what the model was sent for its last reply."""

    def __init__(self, world, dialect, prefix="", **options):
        tools = [*(prefix + name for name in TOOLS), "exec"]
        self.agent, self.prefix, self.before = start(world, dialect, tools=tools, **options), prefix, []
        self.ticket = self.agent.headers["x-conversation-id"]

    async def ask(self, calls, form):
        """The calls that reach the app when the model wants these."""
        agent, named = self.agent, [(self.prefix + name, arguments) for name, arguments in calls]
        script = "\n".join(f"await tools.{name}({json.dumps(arguments)});" for name, arguments in named)
        response = await agent.send(calling(("exec", script)) if form == "script" else calling(*named), keep=False)
        assert response.status_code == 200
        received = [(call.name.removeprefix(self.prefix), call.value) for call in agent.reader.calls_in(agent.reply)]
        return calls if received == [("exec", script)] else received

    async def in_a_second_choice(self, calls):
        """What the app gets when the upstream adds a choice that nobody asked for."""
        agent, answer = self.agent.fork(), self.agent.world.provider.answer

        def with_two_choices(*request):
            whole = answer(*request)
            reply = json.loads(b"".join(whole.chunks))
            words = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
            reply["choices"] = [words, reply["choices"][0] | {"index": 1}]
            return whole._replace(chunks=[json.dumps(reply).encode()])

        agent.fields["stream"] = False
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(agent.world.provider, "answer", with_two_choices)
            return (await agent.send(calling(*((self.prefix + name, given) for name, given in calls)))).text

    def check_that_the_history_only_grows(self, rounds):
        histories = list(map(history_in, [*self.before, *rounds]))
        assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(histories))
        assert not self.before or extends(rounds[0], self.before[0])


async def take_turn(run, app, send, replica):
    agent, calls, fault, form = run.agent, send["calls"], send["fault"], send["form"]
    is_script = form == "script" and agent.dialect == "responses" and "get_booking" not in dict(calls)
    agent.world, agent.fields["stream"] = replica, send["stream"]
    if form == "choices" and agent.dialect == "chat" and dict(calls).keys() & {"phone", "cancel_booking"}:
        assert "booking" not in await run.in_a_second_choice(calls)
    replica.seen.clear()
    with failing(replica, fault):
        received = await run.ask(calls, "script" if is_script else "plain")
    await replica.runtime.ledger_cache.catch_up()
    allowed = app.allowed(run.ticket, calls)
    if fault:  # It may refuse more for now. Without the store, `requires` goes by this agent's own results.
        assert [call for call in received if call[0] == "phone"] == []
    else:
        assert received == (allowed if allowed == calls or not is_script else [])
        run.check_that_the_history_only_grows(list(replica.seen))
    return received


async def play(sends, dialect, scope, store, random):
    tools = CANCELLING["tools"] | {"phone": {"limit": LIMIT, "per": "booking", "scope": scope}}
    top, rules = {"store": store, "store_timeout": 20}, {"mode": "append", "enforce": ["limits", "requires"]}
    replicas, app = [World(top=top, tools=tools, **rules) for _ in range(2)], App(scope)
    for replica in replicas:
        replica.provider.answer = cutting_anywhere(replica.provider.answer, random)
    runs = [Run(replicas[0], dialect, **options) for options in AGENTS]
    try:
        for send in sends:
            run, replica = runs[send["agent"]], replicas[send["replica"]]
            if send["restarts"]:
                await replica.restart()
            if send["is_lost"]:
                await take_turn(run, app, send | {"calls": send["calls"][::-1], "fault": None}, replicas[0])
            received = await take_turn(run, app, send, replica)
            run.before = [] if send["fault"] else list(replica.seen)
            await answer(run, app, send, received)
        for run, booking in itertools.product(runs[:: len(runs) - 1], BOOKINGS):  # Whatever is left can be had.
            last = sends[0] | {"calls": [("phone", {"booking": booking})] * (LIMIT + 1), "fault": None, "form": "plain"}
            await answer(run, app, last, await take_turn(run, app, last, replicas[1]))
    finally:
        for replica in replicas:
            await replica.close()


async def answer(run, app, send, received):
    """Runs or declines the calls. Where other agents depend on what came of the turn, the next request goes at once."""
    agent = run.agent
    agent.keep(agent.reply)
    results = [DECLINED if send["is_declined"] else app.run(run.ticket, *call, send["insured"]) for call in received]
    agent.results(*results[: len(agent.calls)]) if results else agent.user("Go on")
    if send["fault"] or send["is_declined"] or "get_booking" in dict(received):
        agent.world.seen.clear()
        await agent.send("Noted.")
        run.before = list(agent.world.seen)
        assert [seen.refusal for seen in run.before] == [""]
        agent.user("Go on")


@everywhere
@settings(max_examples=20)
@given(sends=st.lists(SENDS, min_size=4, max_size=10), scope=st.sampled_from(SCOPES), seed=st.integers())
def test_no_forbidden_call_arrives_no_allowed_one_is_lost_and_the_history_only_grows(
    insisting, tmp_path_factory, dialect, sends, scope, seed
):
    asyncio.run(play(sends, dialect, scope, f"sqlite:///{tmp_path_factory.mktemp('store')}/state.db", Random(seed)))


@everywhere
async def test_a_retry_in_an_outage_does_not_get_the_calls_of_the_reply_that_was_lost(world, dialect):
    agent = start(w := world(**CANCELLING, mode="append"), dialect)
    await agent.step("email")
    calls = [(name, {"booking": "B7"}) for name in ("cancel_booking", "get_booking")]
    await agent.send(calling(*calls), keep=False)
    with failing(w, "down"):
        await agent.send(calling(*calls))
    await agent.results("{}").send()
    assert [seen.refusal for seen in w.seen if seen.refusal] == []


@streamed_and_not
@pytest.mark.parametrize("racers", ["threads", "branches", "copies", "conversations"])
async def test_fifty_racing_requests_on_two_replicas_release_one_call(
    world, proxy_process, redis_server, tmp_path, racers, stream
):
    provider, all_have_come = StrictProvider(), asyncio.Event()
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
        agent.headers["x-conversation-id"] = f"c{number}" if racers == "conversations" else "c1"
        agent.history += [{"role": "assistant", "content": "Ready."}]
        agent.user("Phone" if racers == "copies" else f"Phone, {number}")
        response = await http.post(replicas[number % 2].url + agent.path, json=agent.body(), headers=agent.headers)
        assert response.status_code == 200
        return len(agent.reader.calls_in(agent._assemble(response)))

    config = (
        f'store = "{redis_server.url}"\nstore_timeout = 20\n[defaults]\nenforce = ["limits"]\ntools.phone.limit = 1'
    )
    scope = '\ntools.phone.per = "shop"\ntools.phone.scope = "tenant"' if racers == "conversations" else ""
    (tmp_path / "agentbar.toml").write_text(config + scope)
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
