"""Whatever a client or an upstream sends, with failing open switched off."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.simulator.provider import Answer
from proxy.wire import slices
from tests.support.agent import DIALECTS, PATHS
from tests.support.world import World

KEYS = """role content type text tool_calls function name arguments id tool_call_id input output call_id
tool_use_id cache_control is_error signature thinking reasoning_content encrypted_content tools
index delta choices message usage item response content_block finish_reason partial_json
output_index item_id prompt_tokens input_tokens status""".split()
WORDS = [
    *"""user assistant system developer tool text input_text tool_use tool_result thinking reasoning message
function_call function_call_output custom_tool_call shell_call_output additional_tools compaction
item_reference rewrite_todo_list update_todo_status write_todos message_start message_delta
message_stop content_block_start content_block_delta response.output_item.added
response.output_item.done response.completed error {}""".split(),
    *["", "\ud83d", "<agent_status>x</agent_status>", "Observation:\nx", "Calling tools:\n[{}]", "Error: x"],
    "<system-reminder>Working directory: /a</system-reminder>",
]
FIELDS = """model stream stream_options tools system instructions thinking reasoning cache_control n thread
previous_response_id conversation store""".split()


def objects(members):
    return st.dictionaries(st.sampled_from(KEYS), members, max_size=4)


leaves = st.sampled_from([*WORDS, None, True, False, 0, 1, -1, 1.5, 10**30, float("nan")])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | objects(inner), max_leaves=8)


def shaped(**likely):
    """Objects that get past the first look, so that the code behind it is reached."""
    return st.builds(dict.__or__, objects(values), st.fixed_dictionaries({}, optional=likely))


words = st.sampled_from(WORDS)
parts = shaped(type=words, text=words, name=words, function=shaped(name=words, arguments=values), content=values)
roles = st.sampled_from(["user", "assistant", "tool", "system"])
items = shaped(
    role=roles, type=words, content=words | st.lists(parts, max_size=3), tool_calls=st.lists(parts, max_size=2)
)
choices = st.lists(shaped(message=items, delta=items), max_size=2)
events = shaped(type=words, choices=choices, content=st.lists(parts, max_size=2), output=st.lists(items, max_size=2))


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=100)
@given(
    st.lists(items | leaves, max_size=5),
    st.dictionaries(st.sampled_from(FIELDS), values, max_size=3),
    st.lists(events | shaped(type=words, item=parts, content_block=parts, delta=parts), min_size=1, max_size=3),
    st.sampled_from(["user", "inline", "system"]),
    st.booleans(),
)
def test_no_request_and_no_reply_raises(dialect, history, fields, reply, placement, streams):
    received = []

    def answer(path, headers, data):
        assert isinstance(json.loads(data), dict)
        received.append(data.decode())
        if streams:
            return Answer(200, "text/event-stream", [f"data: {json.dumps(event)}\n\n".encode() for event in reply])
        return Answer(200, "application/json", [json.dumps(reply[0]).encode()])

    async def run():
        features = {"serve_tools": ["todos"], "timestamps": True, "number_calls": True, "keep_history": 2}
        w = World(mode="append", placement=placement, cache_markers="add", prune={"after_tokens": 1}, **features)
        w.provider.answer = answer
        for length in range(len(history) + 1):
            body = fields | {"input" if dialect == "responses" else "messages": history[:length]}
            response = await w.http.post(PATHS[dialect], content=json.dumps(body), headers={"x-conversation-id": "c"})
            assert response.status_code == 200
            if "unreadable" in response.headers["x-agentbar-result"]:
                assert received[-1] == json.dumps(body)
            else:
                await w.get("conversations/c")

    asyncio.run(run())


@given(st.dictionaries(words, values), st.sampled_from([None, 1]))
def test_slices_join_into_the_same_value(value, indent):
    joined = slices.write(slices.slice_object(json.dumps(value, indent=indent).encode()))
    assert json.dumps(json.loads(joined)) == json.dumps(value)
