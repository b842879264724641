"""A streamed call whose name could still become that of a tool which we serve."""

import pytest

from proxy.dialects import CHAT
from proxy.wire.sse import frame
from tests.dialects.test_streams import relayed

DONE = b"data: [DONE]\n\n"


def chunk(delta, finish_reason=None):
    return frame({"id": "r1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def piece(index, name, arguments=""):
    return {"tool_calls": [{"index": index, "id": f"c{index}", "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("ending", ["apart", "on the last call", "only done"])
@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([piece(0, "update")], ["update"]),
        ([piece(0, "update"), piece(0, "", "{}")], ["update"]),
        ([piece(0, "update"), piece(1, "read", "{}")], ["update", "read"]),
        ([piece(0, "read", "{}"), piece(1, "u"), piece(2, "update_todo")], ["read", "u", "update_todo"]),
        ([piece(0, "update_todo_status"), piece(1, "update")], ["update"]),
        ([piece(0, "update"), piece(1, "read"), piece(0, "_todo_status", "{}")], ["read"]),
        ([piece(0, "update_todo_status"), piece(0, "_log", "{}")], ["update_todo_status_log"]),
    ],
)
async def test_the_client_gets_each_of_its_calls_once_and_in_order(pieces, expected, ending):
    last = {
        "apart": [chunk(pieces[-1]), chunk({}, "tool_calls")],
        "on the last call": [chunk(pieces[-1], "tool_calls")],
        "only done": [chunk(pieces[-1])],
    }[ending]
    output, _ = await relayed(CHAT, [*map(chunk, pieces[:-1]), *last, DONE], ours={"update_todo_status"})
    calls = CHAT.reply_in_stream(output)["choices"][0]["message"]["tool_calls"]
    assert [call["function"]["name"] for call in calls] == expected and output.endswith(DONE)
