from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from proxy.accounting.prices import cost_of
from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage
from tests.accounting.upstream import report_usage
from tests.accounting.usage_shapes import claude
from tests.support.world import START

# For tests that need a price of some shape. A new release of the table can change today's prices, but not that day's.
PAST_DAY = datetime(2025, 8, 1, tzinfo=UTC).timestamp()
USAGES = [
    Usage(1000, output=50),
    Usage(10_000, 6000, 3000, 500),
    Usage(10_000, 6000, 3000, 500, written_long=1000),
    # On and past the bounds of the commonest tiers.
    *(Usage(size, 100_000, 5000, 500) for size in (200_000, 200_001, 272_001, 900_000)),
]


def ours(usage, model, host="gateway.test", now=START, **settings):
    return cost_of([usage], [model], host, TenantSettings(**settings), now)


def theirs(usage, model, now=START, **provider):
    counts = {"input_tokens": usage.input, "cache_read_tokens": usage.read, "cache_write_tokens": usage.written}
    counts |= {"cache_write_1h_tokens": usage.written_long, "output_tokens": usage.output}
    given = genai_prices.Usage(**{name: count for name, count in counts.items() if count})
    found = genai_prices.calc_price(given, model, genai_request_timestamp=datetime.fromtimestamp(now, UTC), **provider)
    return pytest.approx(float(found.total_price), rel=1e-9)


@pytest.mark.parametrize(
    ("provider", "host"),
    [
        ("openai", "api.openai.com"),
        ("anthropic", "api.anthropic.com"),
        ("google", "generativelanguage.googleapis.com"),
        ("deepseek", "api.deepseek.com"),
        ("x-ai", "api.x.ai"),
        ("groq", "api.groq.com"),
        ("mistral", "api.mistral.ai"),
        ("perplexity", "api.perplexity.ai"),
    ],
)
def test_a_providers_models_cost_what_the_library_says(provider, host):
    listed = next(each for each in providers if each.id == provider)
    models = [model.id for model in listed.models if listed.find_model(model.id)]
    assert models
    for model in models:
        for usage in USAGES:
            assert ours(usage, model, host) == theirs(usage, model, provider_id=provider), (model, usage)


def test_each_round_is_priced_in_its_own_tier():
    model, short, long = "gemini-2.5-pro", Usage(150_000), Usage(300_000)
    short_cost = ours(short, model, now=PAST_DAY)
    assert ours(long, model, now=PAST_DAY) > 2.5 * short_cost
    assert cost_of([short, short], [model], "", TenantSettings(), PAST_DAY) == pytest.approx(2 * short_cost)


def test_a_price_that_follows_the_hour_is_followed():
    moments = [PAST_DAY + half_hours * 1800 + 5 for half_hours in range(48)]
    costs = [ours(USAGES[0], "deepseek-chat", "api.deepseek.com", now) for now in moments]
    assert costs == [theirs(USAGES[0], "deepseek-chat", now, provider_id="deepseek") for now in moments]
    assert len(set(costs)) > 1


@pytest.mark.parametrize("name", ["gpt-4o", "openai/gpt-4o", "gpt-4o-2024-08-06"])
def test_behind_an_unknown_host_the_name_decides(name):
    assert ours(USAGES[1], name) == theirs(USAGES[1], "gpt-4o")


def test_the_config_beats_the_table_and_cached_tokens_cost_as_input_unless_it_says_otherwise():
    prices = {"gpt-4o": {"input": 2, "read": 0.5, "write": 3, "output": 10}, "gpt-*": {"input": 2, "output": 10}}
    assert ours(USAGES[1], "gpt-4o", prices=prices) == pytest.approx((2000 + 3000 + 9000 + 5000) / 1e6)
    assert ours(USAGES[1], "gpt-4.1", prices=prices) == pytest.approx((20_000 + 5000) / 1e6)


async def test_a_deployments_price_is_that_of_the_model_that_answers(world):
    w = world()
    usage = claude(1000, 6000, 3000, 500) | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    report_usage(w, {"model": "claude-sonnet-4-5", "usage": usage})
    agent = w.agent("messages", model="our-deployment").user("Hi")
    await agent.send()
    assert (await w.get("stats"))["cost_usd"] == theirs(USAGES[2], "claude-sonnet-4-5")
    assert (await agent.state())["cost_usd"] == theirs(USAGES[2], "claude-sonnet-4-5")


async def test_an_unknown_price_is_unknown_and_a_free_model_is_free(world):
    w = world(prices={"local": {"input": 0, "output": 0}})
    await w.agent(model="no-such-model").user("Hi").send()
    assert (await w.get("stats"))["cost_usd"] is None
    await w.agent(model="local").user("Hi").send()
    stats = await w.get("stats", by="model")
    assert {group["key"]: group["cost_usd"] for group in stats["groups"]} == {"local": 0, "no-such-model": None}
    assert stats["requests_without_price"] == 1


def test_without_usage_there_is_no_cost():
    assert ours(Usage(), "gpt-4o") is None
