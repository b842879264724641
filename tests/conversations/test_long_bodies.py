"""A long body is recognised by its start. That must never change what is read or sent."""

import json
from itertools import pairwise

import pytest

from proxy.conversations.identity import Identity
from proxy.conversations.request import Reader
from proxy.dialects import CHAT
from proxy.history import prefixes
from proxy.wire.slices import UnreadableError
from tests.support.agent import DIALECTS
from tests.support.world import extends

MESSAGES = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " * 2000} for n in range(21)]


def reading(reader, body, tenant="default"):
    request = reader.read(body.encode(), CHAT, Identity(), tenant)
    history = request.history
    items = [json.loads(bytes(history.items[index])) for index in range(len(history.items))]
    return request.model, history.position, history.flags, history.shapes, items


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "options", [{"mode": "append", "placement": "inline", "timestamps": True}, {"mode": "observe"}]
)
async def test_only_the_end_of_a_growing_body_is_scanned(world, monkeypatch, dialect, options):
    scanned, original = [], prefixes.slice_object
    monkeypatch.setattr(prefixes, "slice_object", lambda data: scanned.append(len(data)) or original(data))
    w = world(**options)
    agent = w.agent(dialect, stream=True).user("Fix it")
    for number in range(40):
        await agent.step(result=f"{number} " * 1500)
    assert max(scanned[20:]) < len(json.dumps(agent.body())) / 8
    assert all(extends(later, earlier) for earlier, later in pairwise(w.seen))
    assert await agent.counts() == {"read": 39} and not w.seen[-1].refusal


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("before", [{}, {"metadata": {"messages": MESSAGES}}, {"metadata": {"messages": [1]}}])
@pytest.mark.parametrize(
    "later",
    [
        {"messages": [*MESSAGES, *MESSAGES[1:3]], "model": "another"},
        {"messages": MESSAGES[:17]},
        {"messages": MESSAGES[:16]},
        {"messages": [MESSAGES[0] | {"content": "1 " * 2000}, *MESSAGES[1:]]},
        {"messages": [*MESSAGES, {"role": "user", "content": "\ud83d"}]},
    ],
    ids=["longer", "ends with the prefix", "shorter", "edited", "awkward"],
)
def test_it_is_read_as_it_would_be_at_first_sight(before, later, indent):
    reader, first = Reader(), before | {"messages": MESSAGES, "model": "m"}
    for body in (json.dumps(first, indent=indent), json.dumps(first | later, indent=indent)):
        assert reading(reader, body) == reading(Reader(), body)
        assert reading(reader, body, "other") == reading(Reader(), body, "other")


def test_a_known_start_does_not_make_a_broken_or_doubled_end_readable():
    reader, body = Reader(), json.dumps({"messages": MESSAGES})
    reading(reader, body)
    with pytest.raises(UnreadableError):
        reading(reader, body[:-1])
    assert reading(reader, body[:-1] + ', "messages": []}')[-1] == []
