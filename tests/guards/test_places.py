"""A place under a limit is taken once, and only by a call that was made."""

import pytest

from state_store import StoreError
from tests.guards.desk import CANCELLING, ONE_CALL, calling, got, start
from tests.support.agent import everywhere

ONCE_A_SHOP = {"enforce": ["limits"], "tools": {"phone": {"limit": 1, "per": "shop"}}}
TWO_CALLS = {"enforce": ["limits"], "tools": {"phone": {"limit": 2}}}


@pytest.mark.parametrize(
    "form",
    ["https://shops.test/" + "a" * 90 + "{}" + "b" * 90, "token=sk-abcdefghijklmnopqrstuvw{}"],
    ids=["cut", "redacted"],
)
async def test_values_that_are_shown_alike_count_apart(world, form):
    agent = start(world(**ONCE_A_SHOP))
    await agent.step("phone", {"shop": form.format(1)})
    await agent.send(calling(("phone", {"shop": form.format(1)}), ("phone", {"shop": form.format(2)})), "No.")
    assert [call.value for call in agent.calls] == [{"shop": form.format(2)}]


async def test_a_client_that_refers_to_earlier_items_gets_its_calls_and_no_more(world):
    agent, released = start(world(**TWO_CALLS), "responses"), []
    for _ in range(3):
        assert (await agent.send(calling("phone", text="Calling."), "No.")).status_code == 200
        released += got(agent)
        agent.history = [
            {"type": "item_reference", "id": item["id"]} if item.get("type") == "message" else item
            for item in agent.history
        ]
        agent.results(*["rang"] * len(agent.calls))
    assert released == ["phone", "phone"]


@everywhere
@pytest.mark.parametrize("call_id", [None, "call_0"])
@pytest.mark.parametrize("change", ["system", "fork"])
async def test_a_past_that_two_threads_share_counts_once(world, dialect, call_id, change):
    agent = start(world(**TWO_CALLS), dialect)
    await agent.step("phone", call_id=call_id)
    twin = agent.fork(system="You escalate.") if change == "system" else agent.fork().user("And hurry")
    await agent.step("email", call_id=call_id)
    await twin.send(calling("phone", "phone"), "No.")
    assert got(twin) == ["phone"]


async def test_a_place_whose_write_seemed_to_fail_is_not_lost(world, monkeypatch):
    agent = start(w := world(**ONE_CALL))
    write, failures = w.runtime.store.write, [StoreError("timed out")]

    async def slow_to_answer(*arguments):
        written = await write(*arguments)
        if w.seen and failures:
            raise failures.pop()
        return written

    monkeypatch.setattr(w.runtime.store, "write", slow_to_answer)
    await agent.send(calling("phone"), calling("phone"), "No.")
    assert got(agent) == ["phone"] and len(w.seen) == 2


async def test_a_limit_that_two_threads_pass_together_is_one_violation(world):
    w = world(tools=ONE_CALL["tools"])
    agents = [w.agent(id="c1", system=f"Agent {n}", tools=("phone",)).user(f"Task {n}") for n in range(2)]
    for agent in agents:
        await agent.step("phone")
    for agent in agents:
        await agent.send()
    assert [len((await agent.state())["violations"]) for agent in agents] == [0, 1]


@everywhere
@pytest.mark.parametrize("stream", [False, True])
async def test_a_rule_never_shows_the_client_a_served_tool(world, dialect, stream):
    w = world(enforce=["limits"], tools={"set_slots": {"limit": 5}}, serve_tools=["slots"], slots={"reason": {}})
    await (agent := start(w, dialect, stream=stream)).send(calling(("set_slots", {"reason": "late"}), "email"))
    assert got(agent) == ["email"]


async def test_a_limit_needs_no_section(world):
    await (agent := start(world(sections=["time"], **ONE_CALL))).send(calling("phone", "phone"))
    assert got(agent) == ["phone"]


async def test_the_user_may_ask_for_one_more_lap(world):
    agent = start(world(enforce=["loops"]))
    for _ in range(2):
        await agent.step("email", {}, "Error: no")
    await agent.send("It fails.")
    await agent.user("I have fixed it; try again").send(calling("email"), "No.")
    assert got(agent) == ["email"]


def on_the_server(agent):
    agent.history, agent.fields["previous_response_id"] = [], agent.reply["id"]
    return agent


@pytest.mark.parametrize(
    ("per", "arguments"),
    [("shop", {f"note{n}": n for n in range(300)} | {"shop": "A"}), ("api_key", {"api_key": "k1"})],
    ids=["cut", "secret"],
)
async def test_a_limit_holds_on_the_server_where_the_stored_call_lacks_the_argument(world, per, arguments):
    agent = start(world(enforce=["limits"], tools={"phone": {"limit": 1, "per": per}}), "responses")
    await agent.send(calling(("phone", arguments)))
    await on_the_server(agent).results("rang").send(calling(("phone", arguments)), "No.")
    assert got(agent) == []


async def test_so_does_a_requirement(world):
    booking = {"booking": "A" * 3000}
    await (agent := start(world(**CANCELLING), "responses")).send(calling(("get_booking", booking)))
    await on_the_server(agent).results('{"insured": true}').send(calling(("cancel_booking", booking)), "No.")
    assert got(agent) == ["cancel_booking"]
