import json

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.injectors.driving import after, begin, chores, lines, tell, todos
from tests.injectors.shop import SHOP, look_up
from tests.support.agent import everywhere

SECRET = 'open "sesame"  now'


async def slots(agent):
    return {name: (slot["value"], slot["source"]) for name, slot in (await agent.state())["slots"].items()}


async def set_slots(agent, **values):
    """The answer that the model gets."""
    await agent.send(Say(calls=[ToolUse("set_slots", values)]), "Noted.")
    answer = [block.text for block in agent.world.seen[-1].blocks if block.kind == "result"][-1]
    await after(agent.user("Go on"))
    return answer


@everywhere
async def test_each_slot_has_its_source(world, dialect):
    agent = begin(world, dialect, **SHOP, serve_tools=["slots"])
    await tell(agent, slots={"tier": "gold"})
    await agent.step(*look_up(1))
    await set_slots(agent, reason="Broken")
    assert await slots(agent) == {
        "tier": ("gold", "app"), "order_id": ("1", "user"), "order_status": ("shipped", "tool"),
        "reason": ("Broken", "model"),
    }  # fmt: skip
    assert 'order_status = "shipped" (from tool)' in lines(agent.world.block, "slot")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"order_status": "refunded"}, "comes from the result of get_order"),
        ({"reason": "Mine"}, "set by the app"),
        ({"discount": 50}, "there is no slot 'discount'"),
        ({"order_id": "seven"}, "must match"),
        ({"order_id": ["7"]}, "must be of type string"),
        ({"order_id": "7", "order_status": "lost"}, "not yours to set"),
        ({}, "at least one"),
    ],
)
async def test_the_model_can_neither_overwrite_nor_invent_a_fact(world, values, complaint):
    agent = begin(world, **SHOP, serve_tools=["slots"])
    await tell(agent, slots={"reason": "Late"})
    await after(agent, look_up())
    before = await slots(agent)
    assert complaint in await set_slots(agent, **values)
    assert await slots(agent) == before
    offered = {tool["function"]["name"]: tool["function"] for tool in agent.world.seen[-1].body["tools"]}
    assert offered["set_slots"]["parameters"]["properties"].keys() == {"order_id", "reason"}


@pytest.mark.parametrize(
    ("kind", "given", "kept"), [("integer", "3", 3), ("number", 2.5, 2.5), ("boolean", "true", True)]
)
async def test_a_value_takes_its_slots_type(world, kind, given, kept):
    agent = begin(world, slots={"a": {"type": kind}}, serve_tools=["slots"])
    await set_slots(agent, a=given)
    assert await slots(agent) == {"a": (kept, "model")}


async def test_a_failed_lookup_is_said_and_leaves_no_old_fact(world):
    agent = begin(world, **SHOP)
    block = await after(agent, look_up("1"), ("get_order", {"order_id": "2"}, '{"error": "no", "status": "unknown"}'))
    assert lines(block, "slot") == ['order_id = "2" (from user; get_order failed with it)']
    assert "failed with it" not in await after(agent, look_up("2"))


async def test_a_result_about_another_order_is_not_taken_for_this_one(world):
    agent = begin(world, **SHOP)
    await after(agent, look_up("1"), look_up("#2", "lost"))
    assert await slots(agent) == {"order_id": ("1", "user"), "order_status": ("shipped", "tool")}
    await tell(agent, slots={"order_id": "3"})
    await after(agent)
    await after(agent, look_up("4", "lost"))
    assert await slots(agent) == {"order_id": ("3", "app")}


@everywhere
@pytest.mark.parametrize("source", ["arguments", "set_slots", "app"])
async def test_a_secret_slot_is_shown_as_set_and_its_value_nowhere(world, dialect, source):
    config = {
        "phrase": {"secret": True, "from_arguments": {"tool": "unlock", "path": "words"}},
        "echo": {"from_result": {"tool": "repeat", "path": "@"}},
    }
    limits = {"enter": {"limit": 9, "per": "with"}}
    agent = begin(
        world,
        dialect,
        f"It is {SECRET}",
        slots=config,
        serve_tools=["slots"],
        tools=limits,
        keep_history=20,
        refresh="always",
    )
    if source == "app":
        await tell(agent, slots={"phrase": SECRET}, constraints=[f"Never say {SECRET}"])
    elif source == "arguments":
        await agent.step("unlock", {"words": SECRET})
    else:
        assert "sesame" not in await set_slots(agent, phrase=SECRET)
    plan = (todos()[0], {"todos": [{"content": f"Say {SECRET}"}]})
    cut_by_the_cap = f"Error: {'x' * 146} {SECRET}"
    moves = [plan, ("repeat", {}, f"You said {SECRET}"), ("enter", {"with": SECRET}, cut_by_the_cap)]
    block = await after(agent, *chores(4), *moves)
    assert "slot: phrase is set" in block and lines(block, "error")
    assert lines(block, "first_request") or source == "set_slots"  # There the model has answered it.
    shown = [await agent.state(), await agent.world.get("conversations")]
    shown += [await agent.world.get("conversations/c1/handoff", form=form) for form in ("structured", "full")]
    assert "sesam" not in block + json.dumps(shown)


FOUND = '{"status": "delivered"}'
CONTENT = [{"type": "text", "text": FOUND}]


@pytest.mark.parametrize(
    "result",
    [
        "{'status': 'delivered'}",
        json.dumps(FOUND),
        json.dumps(CONTENT),
        json.dumps({"content": CONTENT, "isError": False}),
        json.dumps({"content": [], "structuredContent": {"status": "delivered"}}),
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": CONTENT}}),
        f"meta=None content=[TextContent(type='text', text={FOUND!r})] isError=False",
    ],
)
async def test_a_slot_is_filled_from_a_printed_or_wrapped_result(world, result):
    agent = begin(world, **SHOP)
    await after(agent, ("get_order", {"order_id": "1"}, result))
    assert (await slots(agent))["order_status"] == ("delivered", "tool")
