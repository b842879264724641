import pytest

from proxy.simulator.caches import EndCache
from proxy.simulator.replies import Say, ToolUse
from tests.support.world import blocks_in, extends

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


async def treatment(w, agent, **say):
    """The mode and placement, as the provider sees them on the third request."""
    agent.user("Fix it")
    for _ in range(3):
        await agent.step(**say)
    return "append" if len(blocks_in(w.seen[-1])) > 1 else "replace", w.seen[-1].blocks[-1].role


@pytest.mark.parametrize(
    ("model", "dialect", "fields", "mode", "role"),
    [
        ("gpt-4.1", "chat", {}, "replace", "user"),
        ("gpt-35-turbo", "chat", {}, "replace", "user"),
        ("gpt-5.5", "chat", {"reasoning_effort": "high"}, "replace", "user"),
        ("gpt-5.1", "responses", {}, "replace", "user"),
        ("openai/o3", "responses", {"reasoning": {"effort": "low"}}, "replace", "tool"),
        ("gpt-5.6-sol", "responses", {"reasoning": {"effort": "low"}}, "append", "user"),
        ("gpt-6.3-astra", "chat", {}, "append", "user"),
        ("databricks-gpt-5-6-sol", "chat", {}, "append", "user"),
        ("gpt-6-sol", "responses", {"reasoning": {"context": "current_turn"}}, "append", "tool"),
        ("gpt-6-sol", "responses", {"reasoning": {"context": "all_turns"}}, "append", "user"),
        ("my-deployment", "responses", {"reasoning": {"effort": "high"}}, "replace", "tool"),
        ("github_copilot/gpt-4.1", "chat", {}, "replace", "tool"),
        ("github-copilot/claude-opus-5.5", "messages", {}, "append", "tool"),
        ("copilot/gpt-5.6-sol", "responses", {}, "append", "tool"),
        ("my-copilot-model", "messages", {}, "replace", "user"),
        ("gpt-oss-120b", "chat", {}, "replace", "user"),
        ("claude-opus-5-6", "messages", THINKING, "append", "user"),
        ("anthropic/claude-sonnet-5.5", "chat", {}, "append", "user"),
        ("us.anthropic.claude-fable-5-1-v1:0", "messages", {}, "append", "user"),
        ("claude-mythos-preview", "messages", {}, "append", "user"),
        ("claude-opus-5-20260801", "messages", THINKING, "replace", "user"),
        ("claude-opus-4-5-20251101", "messages", THINKING, "replace", "user"),
        ("claude-sonnet-4-6", "messages", THINKING, "replace", "user"),
        ("claude-sonnet-4-5", "messages", {}, "replace", "user"),
        ("claude-sonnet-4-5", "messages", THINKING, "append", "tool"),
        ("claude-opus-4-20250514", "messages", THINKING, "append", "tool"),
        ("claude-3-7-sonnet-latest", "messages", THINKING, "append", "tool"),
        ("claude-haiku-4-5", "messages", THINKING, "append", "tool"),
        *[
            (model, "chat", {}, "append", "tool")
            for model in """deepseek-v4 gemini-3.5-pro gemma-4-27b Qwen/Qwen3-32B glm-5.2 kimi-k3
            MiniMax-M2 nvidia/nemotron-3 mistral-large devstral-small ministral-8b
            magistral-medium codestral""".split()
        ],
        ("my-deployment", "chat", {}, "replace", "tool"),
    ],
)
async def test_the_auto_table(world, model, dialect, fields, mode, role):
    w = world(refresh="always")
    assert await treatment(w, w.agent(dialect, model=model, **fields)) == (mode, role)


@pytest.mark.parametrize(
    ("dialect", "say", "cache", "expected"),
    [
        ("chat", {"thinking": "Hm."}, None, ("replace", "tool")),
        ("messages", {"thinking": "Hm.", "signature": "0f" * 16}, None, ("append", "tool")),
        ("messages", {"thinking": "Hm.", "model": "claude-opus-5-6"}, None, ("append", "user")),
        ("chat", {}, EndCache, ("append", "user")),
        ("chat", {"model": "qwen3-coder"}, None, ("append", "tool")),
    ],
)
async def test_an_unknown_model_is_judged_by_evidence(world, dialect, say, cache, expected):
    w = world(refresh="always", provider={"cache": cache()} if cache else {})
    assert await treatment(w, w.agent(dialect), **say) == expected
    assert expected[0] == "replace" or extends(w.seen[1], w.seen[0])


@pytest.mark.parametrize("model", ["gpt-oss:20b", "openai/gpt-5.5", "o3", "my-deployment"])
@pytest.mark.parametrize(
    "reasoning",
    [
        {"reasoning": "Hm."},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "abc"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm."}]},
        {"reasoning_items": [{"type": "reasoning", "encrypted_content": "abc"}]},
    ],
)
async def test_no_user_turn_of_ours_ends_the_reasoning_that_a_chat_history_carries(world, model, reasoning):
    w = world(refresh="always")
    agent = w.agent(model=model).user("Fix it")
    await agent.step()
    agent.history[-2] |= reasoning
    await agent.send()
    assert w.seen[-1].blocks[-1].role == "tool" and w.block in w.seen[-1].blocks[-1].text


async def test_an_unknown_model_that_hides_its_thinking_on_messages_is_treated_as_claude(world):
    w = world(refresh="always", provider={"binds_thinking": True})
    agent = w.agent("messages").user("Fix it")
    await agent.step(thinking="Hm.")
    agent.history[-2]["content"][0]["thinking"] = ""
    await agent.send()
    assert w.seen[-1].blocks[-1].role == "user" and len(blocks_in(w.seen[-1])) == 2 and not w.seen[-1].refusal


@pytest.mark.parametrize(
    ("asked", "answers", "profiles", "expected"),
    [
        ("claude-sonnet-4-6", "glm-5.2", {}, ("append", "tool")),
        ("claude-sonnet", "claude-sonnet-5-6", {}, ("append", "user")),
        ("claude-opus-5-6", "claude-opus-4-8", {}, ("append", "user")),
        ("house", "glm-5.2", {"mine": {"models": "house"}}, ("replace", "user")),
    ],
)
async def test_the_model_that_answers_counts_unless_the_config_names_the_other(
    world, asked, answers, profiles, expected
):
    w = world(refresh="always", profiles=profiles)
    assert await treatment(w, w.agent("messages", model=asked), model=answers, thinking="Hm.") == expected


async def test_config_adds_a_profile_and_overrides_one(world):
    profiles = {"mine": {"models": "^house-", "mode": "append"}, "qwen": {"models": "qwen", "placement": "user"}}
    w = world(refresh="always", profiles=profiles)
    assert await treatment(w, w.agent(model="House-7b")) == ("append", "user")
    assert await treatment(w, w.agent(model="qwen3", system="Another app.")) == ("replace", "user")


async def test_no_user_message_follows_a_result_where_it_would_be_refused_or_lose_reasoning(world):
    w = world(provider={"takes_user_after_tool": False})
    await treatment(w, w.agent(model="deepseek-v4"), thinking="Hm.")
    assert not any(seen.refusal for seen in w.seen)
    assert [item["role"] for item in w.seen[-1].items] == ["system", "user", *["assistant", "tool"] * 2]


async def test_auto_never_uses_the_system_role_and_the_clock_leaves_the_prefix_alone(world):
    w = world()
    agent = w.agent().user("Fix it")
    await agent.step()
    w.now += 61
    await agent.send()
    assert w.seen[1].items[:2] == w.seen[0].items[:2] == agent.body()["messages"][:2]
    assert w.seen[1].body["tools"] == agent.body()["tools"]
    assert [item["role"] for item in w.seen[1].items].count("system") == 1


async def test_before_the_clients_trailing_system_messages_the_block_ends_the_user_message_and_stays(world):
    w = world(refresh="always")
    agent = w.agent("messages", model="claude-opus-5").user("Fix it")
    for _ in range(2):
        agent.history.append({"role": "system", "content": "A reminder."})
        await agent.step()
        assert [block.text for block in w.seen[-1].blocks[-2:]] == [w.block, "A reminder."]
    assert extends(w.seen[1], w.seen[0]) and not w.seen[1].refusal


@pytest.mark.parametrize(
    "turn",
    [
        [{"type": "tool_use", "id": "a", "name": "read", "input": {}, "caller": {"type": "code_execution_20260120"}}],
        [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
            {"type": "tool_use", "id": "a", "name": "read", "input": {}},
        ],
    ],
)
async def test_nothing_is_added_while_the_provider_is_in_the_middle_of_a_call(world, turn):
    w = world(provider={"strict": False})
    agent = w.agent("messages").user("Fix it")
    agent.history.append({"role": "assistant", "content": turn})
    await agent.user([{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]).send(keep=False)
    assert agent.result == "skipped; reason=pending_call" and w.seen[-1].body == agent.body()


async def test_a_redeemed_token_gets_the_block_of_the_request_that_it_came_from(world):
    w = world()
    agent = w.agent("messages", id="c1").user("Fix it")
    await agent.send(keep=False)
    w.now += 900
    agent.fields["fallback_credit_token"] = "token"
    await agent.send(keep=False)
    assert w.seen[1].items == w.seen[0].items


async def test_a_compaction_trigger_stays_last_and_the_compact_route_gets_kept_blocks_alone(world):
    w = world(mode="append", constraints=["Be brief"])
    agent = w.agent("responses").user("Fix it")
    await agent.step()
    await agent.send(keep=False, path="/v1/responses/compact")
    assert len(blocks_in(w.seen[-1])) == 1 and w.seen[-1].blocks[-1].kind == "result"
    agent.history.append({"type": "compaction_trigger"})
    await agent.send()
    assert w.seen[-1].items[-1] == {"type": "compaction_trigger"} and extends(w.seen[-1], w.seen[0])


@pytest.mark.parametrize(
    ("host", "model", "own", "expected"),
    [
        ("api.openai.com", "gpt-5.1", {}, "agentbar-"),
        ("api.openai.com", "gpt-5.1", {"prompt_cache_key": "mine"}, "mine"),
        ("api.openai.com", "gpt-5.6", {}, None),
        ("gateway.test", "gpt-5.1", {}, None),
    ],
)
async def test_a_stable_cache_key_is_added_only_where_it_routes(world, host, model, own, expected):
    w = world(upstream=f"https://{host}")  # Never dialled: the simulated provider is the transport.
    await treatment(w, w.agent(model=model, **own))
    (key,) = {seen.body.get("prompt_cache_key") for seen in w.seen}
    assert key.startswith(expected) if expected else key is None


async def test_a_refused_block_is_resent_without_and_the_role_order_is_learned_for_an_hour(world):
    w = world(provider={"takes_user_after_tool": False}, refresh="always", placement="user")
    agent = w.agent().user("Fix it")
    await agent.step()
    own = agent.fork().body()
    await agent.step()
    assert agent.result == "skipped; reason=resent,learned_inline" and w.seen[-1].body == own
    await agent.step()
    assert agent.result == "injected" and w.seen[-1].blocks[-1].role == "tool"
    w.now += 3601
    await agent.step()
    assert "resent" in agent.result
    assert (await w.get("stats"))["reasons"] == {"resent": 2, "learned_inline": 2}


async def test_a_field_that_the_upstream_refuses_is_left_out_from_then_on(world):
    w = world(refresh="always")
    agent = w.agent(stream=True).user("Fix it")
    await agent.send(
        Say("Extra inputs are not permitted: stream_options", status=422), Say(calls=[ToolUse("read", {})])
    )
    await agent.results("ok").send()
    assert ["stream_options" in seen.body for seen in w.seen] == [True, False, False]
    assert agent.result == "injected"


@pytest.mark.parametrize(("status", "mode", "sends"), [(400, "auto", 2), (400, "observe", 1), (500, "auto", 1)])
async def test_only_a_refusal_of_something_that_we_changed_is_resent_and_only_once(world, status, mode, sends):
    w = world(mode=mode, refresh="always")
    response = await w.agent().user("Fix it").send(Say("No.", status=status))
    assert (response.status_code, response.json()["error"]["message"], len(w.seen)) == (status, "No.", sends)
