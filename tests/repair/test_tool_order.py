"""Shuffled tools reach the provider in one order and one spelling, with the same values."""

import json
import random

from hypothesis import given
from hypothesis import strategies as st

from benchmarks.repair import shuffled
from proxy.dialects.tool_order import ordered_tools
from proxy.wire.slices import raw
from tests.support.agent import everywhere, tool_definition

MARKER = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {name: {"type": "string", "enum": ["é", "a"]} for name in "zyx"}}


def ordered(tools):
    return json.loads(bytes(ordered_tools({"tools": raw(tools)})["tools"]))


@everywhere
async def test_shuffled_tools_keep_the_cache(world, dialect):
    w, chance = world(repair=["tool_order"], serve_tools=["todos"]), random.Random(1)
    tools = [tool_definition(dialect, name) for name in ("read", "bash", "grep", "edit")]
    if dialect == "gemini":
        tools = [{"functionDeclarations": [each["functionDeclarations"][0] for each in tools]}, {"googleSearch": {}}]
    agent = w.agent(dialect, tools=(), system="Be useful. " * 300).user("Fix it")
    for _ in range(4):
        if dialect == "gemini":
            chance.shuffle(tools[0]["functionDeclarations"])
        agent.fields["tools"] = shuffled(tools, chance)
        await agent.step()
    assert len({json.dumps(seen.body["tools"]) for seen in w.seen}) == 1
    assert (await w.get("stats"))["misses"] == {"first_request": 1}


async def test_tools_among_the_leading_items_are_ordered_too(world):
    w = world(repair=["tool_order"])
    tools = [tool_definition("responses", name) for name in "ba"]
    agent = w.agent("responses", tools=())
    agent.history = [{"type": "additional_tools", "role": "developer", "tools": tools}]
    await agent.user("Hi").send()
    assert w.seen[-1].items[0]["tools"] == tools[::-1]


def test_a_marker_on_the_last_stays_last_and_off_a_deferred_tool():
    late = {"name": "a", "defer_loading": True}
    assert ordered([{"name": "c"}, {"name": "b"} | MARKER]) == [{"name": "b"}, {"name": "c"} | MARKER]
    assert ordered([late, {"name": "c"}, {"name": "b"} | MARKER]) == [{"name": "b"}, {"name": "c"} | MARKER, late]


def test_arguments_stay_in_the_order_of_required():
    (tool,) = ordered([{"name": "a", "input_schema": SCHEMA | {"required": ["z", "x"]}}])
    assert list(tool["input_schema"]["properties"]) == ["z", "x", "y"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["properties", "required", "tools", "name", "a"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(VALUES, max_size=4), st.randoms(use_true_random=False))
def test_any_schema_keeps_its_value_and_gets_one_spelling(schemas, chance):
    tools = [{"name": str(number), "input_schema": schema} for number, schema in enumerate(schemas)]
    result = ordered(shuffled(tools, chance))
    assert result == tools and json.dumps(result) == json.dumps(ordered(tools))
