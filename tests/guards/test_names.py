"""Which tools a name in the settings means."""

import pytest

from injectors.options import StatusOptions, names_tool
from proxy.dialects import RESPONSES
from proxy.simulator.provider import Answer
from proxy.wire.slices import write
from tests.guards.desk import CANCELLING, calling, got, start
from tests.guards.test_scripts import FLOW


@pytest.mark.parametrize("prefix", ["", "mcp__shop__", "shop__", "shop.", "shop/", "shop:", "shop-", "mcp_shop_"])
def test_a_name_matches_behind_a_prefix(prefix):
    assert names_tool("get_order", f"{prefix}get_order") and names_tool("get_*", f"{prefix}get_order")


@pytest.mark.parametrize("tool", ["get_order", "get-order", "reorder", "order_2", "mcp__shop__get_order"])
def test_and_not_inside_another_name(tool):
    assert not names_tool("order", tool)


def test_the_closest_key_wins_and_requirements_add_up():
    tools = {
        "pay*": {"limit": 9, "recency": True, "requires": [{"tool": "a"}]},
        "pay": {"limit": 1, "requires": [{"tool": "b"}]},
    }
    pay = StatusOptions(tools=tools).tool("mcp__shop__pay")
    assert (pay.limit, pay.recency, [each.tool for each in pay.requires]) == (1, True, ["a", "b"])


@pytest.mark.parametrize("settings", [CANCELLING, FLOW])
async def test_prefixed_tools_are_refused_and_then_allowed(world, settings):
    agent, cancel = start(world(**settings)), ("mcp__desk__cancel_booking", {"booking": "A"})
    await agent.send(calling(cancel), calling(("mcp__desk__get_booking", {"booking": "A"})))
    assert got(agent) == ["mcp__desk__get_booking"]
    await agent.results('{"insured": true}').send(calling(cancel))
    assert got(agent) == [cancel[0]]


async def test_a_slot_is_filled_by_a_prefixed_tool(world):
    agent = start(world(slots={"total": {"from_result": {"tool": "get_order", "path": "total"}}}))
    await agent.step("mcp__shop__get_order", {}, '{"total": 7}')
    await agent.send()
    assert (await agent.state())["slots"]["total"]["value"] == 7


async def fetched_from(world, monkeypatch, servers, **settings):
    """The servers whose `fetch` reached the client."""
    agent, reached = start(w := world(**settings), "responses"), []
    for number, server in enumerate(servers):
        call = {
            "type": "function_call",
            "call_id": f"c{number}",
            "name": "fetch",
            "namespace": server,
            "arguments": "{}",
        }
        answer = Answer(200, "application/json", [write({"id": "r", "status": "completed", "output": [call]})])
        monkeypatch.setattr(w.provider, "answer", lambda *_, answer=answer: answer)
        if RESPONSES.calls_in((await agent.send()).json()):
            reached.append(server)
            agent.results("Error: no such document")
    return reached


async def test_the_tools_of_two_servers_are_not_one_loop(world, monkeypatch):
    servers = ["mcp__a", "mcp__b", "mcp__c", "mcp__c", "mcp__c"]
    assert await fetched_from(world, monkeypatch, servers, enforce=["loops"]) == servers[:4]


async def test_a_rule_can_name_a_namespace(world, monkeypatch):
    rules = [{"name": "closed", "on": "mcp__b__*"}]
    assert await fetched_from(world, monkeypatch, ["mcp__a", "mcp__b"], rules=rules) == ["mcp__a"]


async def test_a_rule_for_no_tool_is_logged(world, caplog):
    tools = {"fone": {"limit": 1}, "email": {"requires": [{"tool": "get_bokking"}]}, "get_*": {"limit": 5}}
    await start(world(tools=tools)).send()
    assert [each.split()[5] for each in caplog.messages if "no request has offered" in each] == [
        "fone,",
        "get_bokking,",
    ]
