import json

import pytest

from proxy.conversations.identity import Identity
from proxy.conversations.request import Reader
from proxy.dialects import CHAT, MESSAGES, RESPONSES
from proxy.dialects.parts import Part, fingerprint
from proxy.ledger import pointers

CALL = {"id": "a", "type": "function", "function": {"name": "read", "arguments": '{"path": "é", "lines": 1}'}}
HISTORY = [
    {"role": "system", "content": "Be useful."},
    {"role": "user", "content": "Fix it"},
    {"role": "assistant", "content": "Reading.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "alpha"},
]


def read(items, dialect=CHAT, tenant="default", reader=None):
    body = json.dumps({dialect.history_field: items}).encode()
    return (reader or Reader()).read(body, dialect, Identity(), tenant).history


def changed(index, **fields):
    return [*HISTORY[:index], HISTORY[index] | fields, *HISTORY[index + 1 :]]


def with_arguments(text):
    return changed(2, tool_calls=[CALL | {"function": {"arguments": text, "name": "read"}}])


def test_the_hash_and_its_keys_are_part_of_the_stored_format():
    history = read(HISTORY)
    assert history.position.hex() == "f92fbe5244ad4cc67384bfd05b6f35f4"
    assert pointers.replied(pointers.named_partition("c1"), history.position, history.last_turn.fingerprint) == [
        "c1\nY8xlFv4Jy3u16plM7K3c"
    ]


@pytest.mark.parametrize(
    "same",
    [
        changed(0, content="Another prompt."),
        changed(1, content=[{"type": "text", "text": "Fix it", "cache_control": {"type": "ephemeral"}}]),
        changed(1, content="<system-reminder>Friday</system-reminder>\nFix it"),
        changed(2, reasoning_content="Hm.", id="msg_1", refusal=None),
        with_arguments('{"lines":1.0,"path":"\\u00e9"}'),
        changed(3, content="alpha\n\n<system-reminder>9 tokens left</system-reminder>"),
        [*HISTORY, {"role": "user", "content": "<agent_status>old</agent_status>"}],
    ],
)
def test_what_clients_reshape_does_not_count(same):
    assert read(same).position == read(HISTORY).position


@pytest.mark.parametrize("other", [changed(1, content="Fix that"), with_arguments("{}"), changed(3, content="beta")])
def test_what_was_said_counts(other):
    assert read(other).position != read(HISTORY).position


def test_it_is_keyed_by_tenant_and_the_same_in_every_dialect():
    arguments = json.loads(CALL["function"]["arguments"])
    use = {"type": "tool_use", "id": "a", "name": "read", "input": arguments}
    messages = [HISTORY[1], {"role": "assistant", "content": [{"type": "text", "text": "Reading."}, use]}]
    messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "alpha"}]})
    responses = [HISTORY[1], {"role": "assistant", "content": "Reading."}]
    responses.append({"type": "function_call", "id": "fc_1", "call_id": "a", **CALL["function"]})
    responses.append({"type": "function_call_output", "call_id": "a", "output": "alpha"})
    assert read(messages, MESSAGES).position == read(responses, RESPONSES).position == read(HISTORY).position
    assert read(HISTORY, tenant="other").position != read(HISTORY).position


async def test_the_work_for_a_request_follows_what_is_new(world, monkeypatch):
    agent = world(mode="append").agent().user("Fix it")
    decoded, original, per_step = [], CHAT.parse_item, []
    monkeypatch.setattr(CHAT, "parse_item", lambda item: decoded.append(item) or original(item))
    for _ in range(60):
        decoded.clear()
        await agent.step()
        per_step.append(len(decoded))
    assert set(per_step[1:]) == {4}  # The call and its result, and the reply: once by us, and once by the agent here.


def test_remembered_outlines_are_bounded(monkeypatch):
    monkeypatch.setattr("proxy.history.outline._GENERATION", 100)
    reader = Reader()
    for number in range(2000):
        read([{"role": "user", "content": str(number)}], reader=reader)
    memory = reader._outlines["chat"]
    assert 100 < len(memory._recent) + len(memory._older) <= 202


@pytest.mark.parametrize("value", [None, "", {"b": [1.0, 1e22, 0.5], "a": 'é"\x7f'}, json.loads("[" * 250 + "]" * 250)])
def test_a_part_gives_the_fingerprints_of_the_stored_format(value):
    part = Part("call", id="a.0", name="é[", value=value)
    assert part.fingerprint() == fingerprint(value)
    assert part.fingerprint(part.id, part.name) == fingerprint([part.id, part.name, value])
