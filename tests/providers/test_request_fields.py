"""Fields by which a request says that it is no ordinary step."""

import pytest

from proxy.dialects import MESSAGES
from proxy.history import canonical
from proxy.simulator.replies import Say, ToolUse
from tests.support.world import blocks_in, extends

BOUND = Say("messages.1: this thinking block is bound to a different conversation", status=400)
PROGRAM = {"caller": {"type": "program", "caller_id": "p"}}
ROLES = "Jinja Exception: After the optional system message, conversation roles must alternate user and assistant"


@pytest.mark.parametrize(
    ("dialect", "fields", "result"),
    [
        ("messages", {"resumption": {"type": "disabled"}}, "injected"),
        ("messages", {"resumption": {"type": "enabled", "token": None}}, "injected"),
        ("messages", {"resumption": {"type": "enabled", "token": "t"}}, "skipped; reason=must_match"),
        ("messages", {"compaction": None, "fallback_credit_token": None}, "injected"),
        ("messages", {"compaction": {"type": "summarize"}}, "skipped; reason=summariser"),
        ("messages", {"max_tokens": 0}, "skipped; reason=prewarm"),
        ("responses", {"prompt_cache_options": {"prewarm": True}}, "skipped; reason=prewarm"),
        ("responses", {"generate": False}, "skipped; reason=prewarm"),
        ("responses", {"prompt_cache_options": {"prewarm": False, "ttl": "30m"}}, "injected"),
    ],
)
async def test_which_requests_get_a_block(world, dialect, fields, result):
    w = world(refresh="always")
    agent = w.agent(dialect, **fields).user("Fix it")
    await agent.send(keep=False)
    assert agent.result == result and bool(w.block) == (result == "injected")


@pytest.mark.parametrize("mode", ["replace", "append"])
async def test_a_resumed_turn_repeats_the_request_that_began_it(world, mode):
    w = world(mode=mode, refresh="always")
    agent = w.agent("messages", resumption={"type": "enabled"}).user("Fix it")
    await agent.step()
    await agent.send("The first half")
    agent.fields["resumption"]["token"] = "t"
    await agent.send(" and more", keep=False)
    assert w.seen[2].items[:-1] == w.seen[1].items
    agent.history[-1]["content"].append({"type": "text", "text": " and more"})
    await agent.send(" and the end.")
    assert w.seen[3].items[:-1] == w.seen[1].items


async def test_a_warmed_cache_is_the_start_of_the_next_request(world):
    w = world(mode="append", refresh="always", placement="user")
    agent = w.agent("responses").user("Fix it")
    await agent.step()
    await agent.fork(fields=agent.fields | {"prompt_cache_options": {"prewarm": True}}).send(Say(""), keep=False)
    await agent.send()
    assert extends(w.seen[1], w.seen[0]) and extends(w.seen[2], w.seen[1])
    assert len(blocks_in(w.seen[2])) == 2 and await agent.counts() == {"read": 1}


async def test_counts_outlast_a_compaction_that_the_client_asked_the_provider_for(world):
    w = world()
    agent = w.agent("messages", id="c1").user("Fix it")
    for _ in range(2):
        await agent.step()
    await agent.fork(fields=agent.fields | {"compaction": {"type": "summarize"}}).send(Say(""), keep=False)
    agent.history = [{"role": "assistant", "content": [{"type": "compaction", "content": "Two files were read."}]}]
    await agent.user("Go on").step()
    await agent.send()
    assert await agent.counts() == {"read": 3}


@pytest.mark.parametrize("is_held", [False, True])
async def test_nothing_is_added_to_a_result_that_a_program_awaits(world, is_held):
    w = world(provider={"strict": False}, placement="inline", refresh="always")
    agent = w.agent("responses", **{"previous_response_id": "r0"} if is_held else {})
    if not is_held:
        agent.user("Fix it").history += [
            {"type": "program", "id": "p1", "call_id": "p", "code": "read()", "fingerprint": "f"},
            {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}", **PROGRAM},
        ]
    agent.history.append({"type": "function_call_output", "call_id": "a", "output": "{}", **PROGRAM})
    await agent.send(keep=False)
    assert "pending_call" in agent.result and w.seen[-1].body == agent.body()
    agent.history.append({"type": "program_output", "id": "p2", "call_id": "p", "result": "1", "status": "completed"})
    await agent.send(Say(calls=[ToolUse("read", {})]))
    await agent.results("ok").send()
    assert agent.result.startswith("injected")


@pytest.mark.parametrize(
    ("thinking", "resends"),
    [
        ({"type": "adaptive"}, True),
        ({"type": "enabled", "budget_tokens": 1024, "block_binding": {}}, True),
        ({"type": "between_tools"}, False),
        ({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}, False),
    ],
)
async def test_thinking_is_dropped_only_where_the_field_exists_and_the_client_has_not_chosen(world, thinking, resends):
    w = world()
    response = await w.agent("messages", model="claude-opus-5-5", thinking=thinking).user("Go").send(BOUND, "Done.")
    assert (response.status_code, len(w.seen)) == ((200, 2) if resends else (400, 1))
    assert w.seen[0].body["thinking"] == thinking


@pytest.mark.parametrize(("status", "failures"), [("failed", 1), ("completed", 0)])
async def test_a_results_status_says_whether_it_failed(world, status, failures):
    agent = world().agent("messages").user("Fix it")
    await agent.step(result="quota used up")
    agent.history[-1]["content"][0]["status"] = status
    await agent.send()
    assert (await agent.state())["tools"]["read"]["failures"] == failures


def test_a_results_status_is_no_part_of_the_chain():
    block = {"type": "tool_result", "tool_use_id": "a", "content": "no"}
    parts = MESSAGES.parse_item({"role": "user", "content": [block, block | {"status": "failed"}]}).parts
    assert canonical.link(b"", "user", parts[0]) == canonical.link(b"", "user", parts[1])


@pytest.mark.parametrize(
    ("status", "complaint"),
    [(500, ROLES), (502, ROLES), (500, "Only user, assistant and tool roles are supported, got system.")],
)
async def test_a_chat_templates_refusal_is_one_whatever_its_status(world, status, complaint):
    w = world(refresh="always", placement="user")
    agent = w.agent().user("Fix it")
    await agent.send(Say(complaint, status=status), Say(calls=[ToolUse("read", {})]))
    assert agent.result == "skipped; reason=resent,learned_inline"
    await agent.results("ok").send()
    assert agent.result == "injected" and w.seen[-1].blocks[-1].role == "tool"


async def test_a_server_that_is_failing_is_not_asked_twice(world):
    w = world()
    response = await w.agent().user("Go").send(Say("3 consecutive failures; try an alternative model", status=500))
    assert (response.status_code, len(w.seen)) == (500, 1)


async def test_no_user_turn_follows_a_tool_step_at_copilots_host(world):
    w = world(
        upstream="https://api.individual.githubcopilot.com", refresh="always"
    )  # Never dialled: the simulator is the transport.
    agent = w.agent("messages", model="claude-opus-5").user("Fix it")
    await agent.step()
    await agent.step(result=[{"type": "tool_reference", "tool_name": "bash"}])
    assert w.block and w.seen[-1].blocks[-1].kind == "result"
    await agent.send()
    assert agent.result == "skipped; reason=billed_turn" and w.seen[-1].blocks[-1].kind == "result"
