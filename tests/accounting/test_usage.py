"""Totals equal the sum of what the upstream reported, exactly."""

import asyncio
import json

import pytest

from proxy.app import App
from proxy.simulator.caches import EndCache
from proxy.simulator.replies import Say, ToolUse
from tests.accounting.upstream import behave_again, report_usage, stream_events
from tests.accounting.usage_shapes import SHAPES
from tests.support.agent import PATHS, everywhere, streamed_and_not
from tests.support.world import TOKEN

PLAN = Say(calls=[ToolUse("rewrite_todo_list", {"todos": [{"content": "Mend it", "status": "pending"}]})])


def tokens_in(figures):
    cache = figures["cache"]
    return cache["input_tokens"], cache["read_tokens"], cache["written_tokens"], figures["output_tokens"]


def reported(seen):
    """Gemini has no count of writes."""
    return seen.tokens._replace(written=None) if seen.dialect == "gemini" else seen.tokens


def summed(rows):
    known = ([count for count in column if count is not None] for column in zip(*rows, strict=True))
    return tuple(sum(column) if column else None for column in known)


async def exchange(w, shape, stream, **options):
    stream_events(w, shape.events) if stream else report_usage(w, shape.whole)
    agent = w.agent(shape.dialect, stream=stream, **options).user("Hi")
    assert (await agent.send(keep=False)).status_code == 200
    behave_again(w)
    return agent


async def cut(w, shape, count):
    """Without httpx's transport, which refuses a reply that does not end."""
    stream_events(w, shape.events[:count], cut=True)
    inbox, sent = asyncio.Queue(), []
    body = json.dumps(w.agent(shape.dialect, stream=True).user("Hi").body()).encode()
    inbox.put_nowait({"type": "http.request", "body": body})

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": PATHS[shape.dialect], "query_string": b"", "headers": []}
    await App(w.runtime, TOKEN)(scope, inbox.get, send)
    assert sent[0]["status"] == 200 and sent[-1]["more_body"]
    behave_again(w)


@streamed_and_not
@pytest.mark.parametrize("name", SHAPES)
async def test_each_shape_is_read(world, name, stream):
    w, shape = world(), SHAPES[name]
    agent = await exchange(w, shape, stream)
    stats, (step,) = await w.get("stats"), (await w.get(f"conversations/{agent.id}/steps"))["steps"]
    assert tokens_in(stats) == tokens_in(step) == shape.tokens
    size, read = shape.tokens[:2]
    assert stats["cache"]["hit_rate"] == (None if read is None else read / size)
    assert stats["requests_without_usage"] == (size is None)
    assert read is not None or stats["misses"] == {}


async def test_totals_are_exact_over_all_shapes_with_retries_cut_streams_and_hidden_rounds(world):
    w, reported = world(serve_tools=["todos"]), []
    for number, shape in enumerate(SHAPES.values()):
        for stream in (False, True, True):  # The third is the client's retry of the second.
            await exchange(w, shape, stream, id=f"c{number}", model=f"model-{number % 3}")
            reported.append(shape.tokens)
        w.now += 1000
    for name, count, tokens in [
        ("openai", 2, (None,) * 4),
        ("openai", 3, SHAPES["openai"].tokens),
        ("responses", 1, (None,) * 4),
        ("anthropic", 1, (1000, 600, 300, 1)),
    ]:
        await cut(w, SHAPES[name], count)
        reported.append(tokens)
    requests = len(reported) + 1
    w.seen.clear()
    await w.agent().user("Plan it").send(PLAN, "Done.")
    for seen, say in zip(w.seen, (PLAN, Say("Done.")), strict=True):
        reported.append((*seen.tokens, say.tokens))

    stats = await w.get("stats")
    assert (stats["requests"], tokens_in(stats)) == (requests, summed(reported))
    size, read, _, _ = summed(row for row in reported if row[1] is not None)
    assert stats["cache"]["hit_rate"] == read / size
    assert stats["requests_without_usage"] == sum(row[0] is None for row in reported)
    for by in ("model", "mode", "tenant", "conversation", "minute", "hour", "day"):
        assert summed(map(tokens_in, (await w.get("stats", by=by))["groups"])) == summed(reported), by


@everywhere
@streamed_and_not
async def test_every_hidden_round_is_counted_within_one_request(world, dialect, stream):
    w = world(serve_tools=["todos"], provider={"cache": EndCache()})
    says = (PLAN, PLAN, Say("Done."))
    await w.agent(dialect, stream=stream).user("Plan it").send(*says)
    stats = await w.get("stats")
    assert stats["requests"] == 1
    assert tokens_in(stats) == summed((*reported(seen), say.tokens) for seen, say in zip(w.seen, says, strict=True))


@everywhere
async def test_a_round_is_counted_though_the_next_one_fails(world, dialect):
    w = world(serve_tools=["todos"], provider={"cache": EndCache()})
    assert (await w.agent(dialect).user("Plan it").send(PLAN, Say("Busy", status=529))).status_code == 529
    stats = await w.get("stats")
    assert (stats["errors"], tokens_in(stats)) == (1, (*reported(w.seen[0]), PLAN.tokens))


@streamed_and_not
async def test_a_refusal_that_we_resend_is_one_request_and_adds_no_tokens(world, stream):
    w, say = world(provider={"cache": EndCache()}, refresh="always"), Say("Done.")
    agent = w.agent("messages", stream=stream).user("Hi")
    await agent.send(Say("No", status=400), say)
    assert "resent" in agent.result
    stats = await w.get("stats")
    assert (stats["requests"], stats["errors"], tokens_in(stats)) == (1, 0, (*w.seen[1].tokens, say.tokens))


async def test_an_error_and_the_clients_retry_are_two_requests(world):
    w, say = world(), Say("Done.")
    agent = w.agent(id="c1").user("Hi")
    await agent.send(Say("Slow down", status=429))
    await agent.send(say)
    stats = await w.get("stats", by="conversation")
    for figures in (stats, *stats["groups"]):
        assert (figures["requests"], figures["errors"]) == (2, 1)
        assert tokens_in(figures) == (*w.seen[1].tokens, say.tokens)


async def test_counting_tokens_is_not_accounted(world):
    w = world()
    response = await w.http.post("/v1/messages/count_tokens", json=w.agent("messages").user("Hi").body())
    assert response.json()["input_tokens"] > 0
    assert (await w.get("stats"))["requests"] == 0


async def test_reads_without_an_input_do_not_raise_the_hit_rate(world):
    w = world()
    await exchange(w, SHAPES["anthropic"], False)
    report_usage(w, {"usage": {"cache_read_input_tokens": 5000}})
    await w.agent("messages").user("Hi").send()
    cache = (await w.get("stats"))["cache"]
    assert cache == {"input_tokens": 1000, "read_tokens": 5600, "written_tokens": 300, "hit_rate": 0.6}
