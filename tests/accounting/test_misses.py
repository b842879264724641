"""Each cause is provoked against a simulated cache, and named."""

import json

import pytest

from proxy.simulator.caches import EndCache, MarkerCache, PrefixCache
from proxy.simulator.replies import Say
from tests.accounting.upstream import report_usage
from tests.support.agent import everywhere
from tests.support.stored import everything_in

LONG = "a line of a long result\n" * 250
SYSTEM = "You are an agent.\nBe careful.\nBe brief."


async def warmed(w, dialect="chat", **options):
    agent = w.agent(dialect, **{"id": "c1", "system": SYSTEM, **options}).user(f"Fix it. {LONG}")
    for _ in range(2):
        await agent.step()
    return agent


async def misses(w, agent):
    steps = (await w.get(f"conversations/{agent.id}/steps", thread=agent.thread))["steps"]
    return [step["miss"] for step in sorted(steps, key=lambda step: step["step"])]


async def next_miss(w, agent):
    await agent.step()
    return (await misses(w, agent))[-1]


@everywhere
@pytest.mark.parametrize("mode", ["replace", "append", "observe"])
async def test_a_healthy_run_misses_on_its_first_request_alone(world, dialect, mode):
    w = world(mode=mode)
    agent = await warmed(w, dialect)
    await agent.step(result=LONG * 5)  # The next hit rate is low, and yet all that could be read is.
    await agent.step()
    assert await misses(w, agent) == [{"cause": "first_request"}, None, None, None]
    assert (await w.get("stats"))["misses"] == (await agent.state())["misses"] == {"first_request": 1}


@pytest.mark.parametrize(("read", "missed"), [(999, True), (1000, False)])
async def test_a_miss_reads_less_than_half_of_the_previous_input(world, read, missed):
    w = world()
    agent = w.agent(id="c1").user("Hi")
    report_usage(w, {"usage": {"prompt_tokens": 2000, "cached_tokens": 0}})
    await agent.step()
    report_usage(w, {"usage": {"prompt_tokens": 9000, "cached_tokens": read}})
    assert bool(await next_miss(w, agent)) == missed


async def test_a_retry_and_a_rewind_are_not_misses(world):
    w = world()
    agent = await warmed(w)
    earlier = agent.fork()
    await agent.step(result=LONG * 5)
    await agent.send(Say("Busy", status=529))
    await agent.send(keep=False)
    await agent.send()
    await earlier.user("Try another way").send()
    assert (await w.get("stats"))["misses"] == {"first_request": 1}


@everywhere
async def test_expired(world, dialect):
    w = world()
    agent = await warmed(w, dialect)
    w.now += 600
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("expired", "idle for 10m") and "5m" in miss["hint"]


async def test_an_hours_marker_is_not_said_to_expire_in_ten_minutes(world):
    w = world(provider={"cache": MarkerCache()})
    agent = await warmed(w, "messages", model="claude-sonnet-4-5", cache_control={"type": "ephemeral", "ttl": "1h"})
    w.now, w.provider.cache = w.now + 600, MarkerCache()
    assert (await next_miss(w, agent))["cause"] == "unknown"
    w.now += 3601
    assert (await next_miss(w, agent))["cause"] == "expired"


@everywhere
async def test_model_changed(world, dialect):
    w = world()
    agent = await warmed(w, dialect)
    agent.fields["model"] = "another"
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("model_changed", "any-model to another")


@everywhere
@pytest.mark.parametrize(
    ("tools", "place", "hint"),
    [
        (["bash", "read"], "bash moved", "sort them"),
        (["read", "bash", "grep"], "grep was added", "same tools"),
        (["read"], "bash was removed", "same tools"),
    ],
)
async def test_tools_changed(world, dialect, tools, place, hint):
    w = world()
    agent = await warmed(w, dialect)
    agent.tools = tools
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("tools_changed", place) and hint in miss["hint"]


async def test_an_edited_tool_is_named(world):
    w = world()
    agent = await warmed(w, "messages")
    tools, agent.tools = agent.body()["tools"], ()
    agent.fields["tools"] = [tools[0], tools[1] | {"description": "Now with a description"}]
    assert (await next_miss(w, agent))["place"] == "bash changed"


@everywhere
@pytest.mark.parametrize("name", ["c1", None])
@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("It is 2027-01-15 08:00.", "a date or a time"),
        ("Trace 3f2b8c1e-9d4a-4b7c-8e2f-1a2b3c4d5e6f", "an id"),
        ("Be bold.", "keep the system prompt the same"),
    ],
)
async def test_system_changed(world, dialect, name, line, hint):
    w = world()
    agent = await warmed(w, dialect, id=name)
    agent.system = SYSTEM.replace("Be careful.", line)
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("system_changed", "line 2") and hint in miss["hint"]


@everywhere
async def test_history_changed(world, dialect):
    w = world()
    agent = w.agent(dialect, id="c1", system=None).user("Fix it")
    for result in ("to be trimmed", LONG, "ok"):
        await agent.step(result=result)
    agent.history[2] = json.loads(json.dumps(agent.history[2]).replace("to be trimmed", "[trimmed]"))
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("history_changed", "message 3")


async def test_in_a_long_history_the_place_is_a_few_messages(world):
    w = world()
    agent = w.agent(id="c1", system=None).user("Fix it")
    for number in range(32):
        await agent.step(result=LONG if number == 30 else "ok")
    agent.history[10]["content"] = "[trimmed]"
    assert (await next_miss(w, agent))["place"] == "one of messages 11 to 12"


async def test_our_own_pruning_is_named_with_its_setting(world):
    w = world(prune={"after_tokens": 4000, "keep_steps": 1})
    agent = w.agent(id="c1").user("Fix it")
    for _ in range(6):
        await agent.step(result=LONG)
    named = [miss for miss in await misses(w, agent) if miss and miss["cause"] != "first_request"]
    assert named and all(miss["cause"] == "history_changed" and "prune.batch_tokens" in miss["hint"] for miss in named)


@pytest.mark.parametrize("system", [SYSTEM, "Short."])
async def test_status_block_and_the_setting_that_cures_it(world, system):
    w = world(mode="replace", provider={"cache": EndCache()}, refresh="always", placement="user")
    agent = w.agent(id="c1", system=system).user("Fix it" if system == "Short." else LONG)
    await agent.step()
    miss = await next_miss(w, agent)
    assert miss["cause"] == "status_block" and 'mode = "append"' in miss["hint"]
    w.reconfigure(mode="append")
    await agent.step()
    assert await next_miss(w, agent) is None


@everywhere
async def test_too_short(world, dialect):
    w = world(provider={"cache": PrefixCache(minimum=1024)})
    agent = w.agent(dialect, id="c1").user("Fix it")
    await agent.step()
    miss = await next_miss(w, agent)
    assert (miss["cause"], miss["place"]) == ("too_short", f"{w.seen[0].tokens.input} tokens")
    assert "1024" in miss["hint"]


@pytest.mark.parametrize("dialect", ["chat", "messages"])
async def test_no_marker_and_the_setting_that_cures_it(world, dialect):
    w = world(provider={"cache": MarkerCache()})
    agent = await warmed(w, dialect, model="claude-sonnet-4-5")
    miss = await next_miss(w, agent)
    assert miss["cause"] == "no_marker" and 'cache_markers = "add"' in miss["hint"]
    w.reconfigure(cache_markers="add")
    await agent.step()
    assert await next_miss(w, agent) is None


@everywhere
async def test_an_eviction_is_unknown_and_not_blamed_on_the_block(world, dialect):
    w = world()
    agent = await warmed(w, dialect)
    w.provider.cache = PrefixCache()
    assert (await next_miss(w, agent))["cause"] == "unknown"


async def test_the_place_is_found_after_a_restart_and_no_prompt_text_is_stored(world, tmp_path):
    w = world(top={"store": f"sqlite:///{tmp_path}/state.db"})
    tools = [{"name": "read", "description": "private-description", "input_schema": {"type": "object"}}]
    agent = w.agent("messages", id="c1", system="private-first\nprivate-second", tools=()).user(f"Fix it. {LONG}")
    agent.fields["tools"] = tools
    for _ in range(2):
        await agent.step(result="private-result", text="private-reply")
    await w.restart()
    agent.system = "private-first\nprivate-other"
    assert (await next_miss(w, agent))["place"] == "line 2"
    await w.restart()
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    stored += (await everything_in(w.runtime.store)).encode()
    assert b"system_changed" in stored and b"private-" not in stored


@pytest.mark.parametrize(("dialect", "cause"), [("messages", "no_marker"), ("chat", "unknown")])
async def test_our_block_is_not_blamed_where_nothing_is_ever_cached(world, dialect, cause):
    w = world(provider={"cache": MarkerCache()})
    agent = w.agent(dialect, system="Be useful. " * 500).user("Go")
    for _ in range(4):
        await agent.step()
    assert (await w.get("stats"))["misses"] == {"first_request": 1, cause: 3}


@pytest.mark.parametrize(("read", "missed"), [(20_000, False), (0, True)])
async def test_the_summed_rounds_of_a_servers_tool_are_not_taken_for_the_prompt(world, read, missed):
    w = world()
    agent = w.agent(id="c1").user("Search for it")
    report_usage(w, {"usage": {"prompt_tokens": 63_000, "cached_tokens": 40_000}})
    await agent.step()
    report_usage(w, {"usage": {"prompt_tokens": 23_000, "cached_tokens": read}})
    assert bool(await next_miss(w, agent)) == missed


async def test_counts_with_a_decimal_point_are_counts(world):
    w = world()
    report_usage(w, {"usage": {"prompt_tokens": 2000.0, "cached_tokens": 1500.0, "completion_tokens": 0.5}})
    await w.agent().user("Hi").send()
    stats = await w.get("stats")
    assert (stats["cache"]["input_tokens"], stats["cache"]["read_tokens"], stats["output_tokens"]) == (2000, 1500, None)
