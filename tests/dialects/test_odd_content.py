"""Content that is neither a string nor a list keeps its words."""

import json

import pytest

from proxy.wire.content import Content
from proxy.wire.slices import raw
from tests.support.agent import everywhere


@everywhere
@pytest.mark.parametrize("placement", ["user", "inline"])
@pytest.mark.parametrize("content", [{"type": "text", "text": "Fix 4242"}, {"task": "Fix 4242"}, 4242])
async def test_the_block_is_added_to_it(world, dialect, placement, content):
    w = world(placement=placement, timestamps=True, refresh="always")
    await w.agent(dialect).user(content).send()
    sent = json.dumps(w.seen[0].items)
    assert "4242" in sent.partition("<agent_status>")[0] and "<agent_status>" in sent


def test_a_lone_part_keeps_its_shape_and_data_that_is_not_edited_its_value():
    (content := Content(raw({"content": {"type": "text", "text": "a"}}))).append("b")
    assert json.loads(bytes(content.close())) == {"content": {"type": "text", "text": "ab"}}
    assert not (content := Content(raw({"content": {"rows": 3}}))).mark(raw({}))
    assert json.loads(bytes(content.close())) == {"content": {"rows": 3}}
