"""Usage and prices, from replies that the providers' own SDK types have validated."""

import gzip
import json
from datetime import UTC, datetime

import genai_prices
import httpx
import pytest
from anthropic.types.beta import BetaUsage
from google.genai.types import GenerateContentResponseUsageMetadata
from groq.types import CompletionUsage as GroqUsage
from openai.types import CompletionUsage, CreateEmbeddingResponse
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseUsage

from proxy.accounting.prices import cost_of
from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import passes_of, usage_of
from tests.accounting.upstream import report_usage, stream_events
from tests.support.world import START

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-4-7"


def wire(kind, **fields):
    """The fields as that type writes them. One that it does not declare fails the test."""
    assert fields.keys() <= kind.model_fields.keys()
    return kind.model_validate(fields).model_dump(mode="json", by_alias=True, warnings="error")


def chat(prompt, completion, total, reasoning=None, cached=None, kind=CompletionUsage):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}
    if reasoning is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    if cached is not None:
        counts["prompt_tokens_details"] = {"cached_tokens": cached}
    return {"usage": wire(kind, **counts)}


def responses(output=0, reasoning=0, total=None, **details):
    details = {"cached_tokens": 0, "cache_write_tokens": 0} | details
    counts = {"input_tokens": 10_000, "output_tokens": output, "total_tokens": total or 10_000 + output}
    more = {"input_tokens_details": details, "output_tokens_details": {"reasoning_tokens": reasoning}}
    return {"usage": wire(ResponseUsage, **counts, **more)}


def gemini(**fields):
    return {"usageMetadata": wire(GenerateContentResponseUsageMetadata, prompt_token_count=10_000, **fields)}


def iteration(kind, fresh, read, output, **more):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": 0}
    return {"type": kind, **counts, "output_tokens": output, **more}


def claude(*iterations, summed=("message",), **fields):
    own = [each for each in iterations if each["type"] in summed]
    counts = {name: sum(each[name] for each in own) for name in own[0] if name.endswith("tokens")}
    return {"usage": wire(BetaUsage, **counts, iterations=list(iterations), **fields)}


def ours(body, model, host="gateway.test", **settings):
    return cost_of(passes_of(body), [model], host, TenantSettings(**settings), START)


def listed(model, context=None, provider=None, **counts):
    moment = datetime.fromtimestamp(START, UTC)
    usage = genai_prices.Usage(**{f"{name}_tokens": count for name, count in counts.items()})
    return float(
        genai_prices.calc_price(
            usage, model, provider_id=provider, genai_request_timestamp=moment, price_context=context
        ).total_price
    )


@pytest.mark.parametrize(
    ("body", "output"),
    [
        (chat(100, 20, 2120, reasoning=2000), 2020),
        (chat(100, 500, 650, reasoning=50), 550),
        (chat(20, 424, 1016), 996),
        (responses(20, reasoning=2000, total=12_020), 2020),
        (gemini(candidates_token_count=20, thoughts_token_count=2000), 2020),
        ({"usage": {"total_input_tokens": 100, "total_output_tokens": 20, "total_tokens": 2120}}, 2020),
        (chat(100, 400, 500, reasoning=300), 400),
        (chat(100, 400, 500, reasoning=300, kind=GroqUsage), 400),
        (responses(400, reasoning=300), 400),
        (chat(100, 20, 920, cached=800), 20),
        (chat(100, 20, 0), 20),
    ],
)
def test_reasoning_is_counted_once_whether_it_is_beside_the_output_or_in_it(body, output):
    assert usage_of(body).output == output


async def test_an_advisor_is_counted_at_its_own_price(world):
    w = world()
    advice = iteration("advisor_message", 30_000, 0, 2000, model=OPUS)
    report_usage(w, claude(iteration("message", 10, 20_000, 50), advice, iteration("message", 10, 21_000, 150)))
    await w.agent("messages", model=SONNET).user("Plan it").send()
    stats = await w.get("stats")
    assert (stats["cache"]["input_tokens"], stats["output_tokens"]) == (71_020, 2200)
    own = listed(SONNET, input=41_020, cache_read=41_000, output=200)
    assert stats["cost_usd"] == pytest.approx(own + listed(OPUS, input=30_000, output=2000))


async def test_the_rounds_of_one_reply_are_not_taken_for_one_long_prompt(world):
    w = world()
    agent = w.agent("messages", model=SONNET, cache_control={"type": "ephemeral"}).user("Plan it")
    advice = iteration("advisor_message", 150_000, 0, 900, model=OPUS)
    report_usage(w, claude(*[iteration("message", 10, 50_000, 50), advice] * 3))
    await agent.step()
    report_usage(w, claude(iteration("message", 300, 50_000, 20)))
    await agent.step()
    assert (await w.get("stats"))["misses"] == {}


def test_after_a_fallback_each_model_has_its_price_and_a_silent_refusal_is_free():
    answer = iteration("fallback_message", 1000, 0, 100, model=SONNET)
    for output in (0, 30):
        body = claude(iteration("message", 1000, 0, output, model=OPUS), answer, summed=("fallback_message",))
        declined = listed(OPUS, input=1000, output=output) if output else 0
        assert ours(body, OPUS) == pytest.approx(declined + listed(SONNET, input=1000, output=100))


def test_a_list_of_iterations_that_lacks_some_gives_way_to_the_totals():
    body = claude(iteration("message", 1000, 0, 1))
    body["usage"]["output_tokens"] = 700
    assert (usage_of(body).input, usage_of(body).output) == (1000, 700)


@pytest.mark.parametrize(
    ("body", "model", "context"),
    [
        (responses() | {"service_tier": "flex"}, "gpt-5", {"service_tier": "flex"}),
        (chat(10_000, 0, 10_000) | {"service_tier": "priority"}, "gpt-5", {"service_tier": "priority"}),
        (claude(iteration("message", 10_000, 0, 0), speed="fast"), "claude-opus-5-5", {"speed": "fast"}),
        (gemini(traffic_type="ON_DEMAND_FLEX"), "gemini-3.8-flash-lite-tts", {"service_tier": "flex"}),
        (gemini(service_tier="priority"), "gemini-3.8-flash-lite-tts", {"service_tier": "priority"}),
    ],
)
def test_the_tier_that_served_sets_the_price(body, model, context):
    assert ours(body, model) == pytest.approx(listed(model, context, input=10_000))
    assert ours(body, model) != pytest.approx(listed(model, input=10_000))


async def test_a_streams_tier_counts_too(world):
    w = world()
    fields = {"id": "r", "created": 1, "model": "gpt-5", "object": "chat.completion.chunk", "service_tier": "flex"}
    choice = {"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}
    last = wire(ChatCompletionChunk, **fields, choices=[], **chat(10_000, 0, 10_000))
    stream_events(w, [wire(ChatCompletionChunk, **fields, choices=[choice]), last, "[DONE]"])
    await w.agent(model="gpt-5", stream=True).user("Hi").send()
    assert (await w.get("stats"))["cost_usd"] == pytest.approx(listed("gpt-5", input=10_000) / 2)


def test_a_write_for_twelve_hours_costs_twice_a_usual_one():
    def written(short, long):
        split = {"ttl_30m_tokens": short, "ttl_12h_tokens": long}
        return ours(responses(cache_write_tokens=10_000, cache_write_tokens_details=split), "gpt-6-sol")

    assert written(10_000, 0) == pytest.approx(listed("gpt-6-sol", input=10_000, cache_write=10_000))
    assert written(0, 10_000) == pytest.approx(2 * written(10_000, 0))


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": {"total_cost": 0.25}}, 0.25),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        *(({"cost": odd}, None) for odd in (-1, "0.25", True, 1e300, 10**400, [])),
    ],
)
def test_a_cost_that_the_upstream_states_comes_after_the_config_and_before_the_table(stated, cost):
    body = {"usage": chat(1000, 0, 1000)["usage"] | stated}
    assert ours(body, "no-such-model") == pytest.approx(cost)
    assert ours(body, "gpt-4o") == pytest.approx(listed("gpt-4o", input=1000) if cost is None else cost)
    assert ours(body, "gpt-4o", prices={"*": {"input": 7, "output": 0}}) == pytest.approx(0.007)


@pytest.mark.parametrize(("header", "cost"), [("0.0125", 0.0125), ("0.0", None), ("None", None), ("nan", None)])
async def test_so_does_a_gateways_header(world, header, cost):
    w = world()
    answer = w.provider.handle_async_request

    async def with_header(request: httpx.Request):
        response = await answer(request)
        response.headers["x-litellm-response-cost"] = header
        return response

    w.provider.handle_async_request = with_header
    await w.agent(model="team-alias").user("Hi").send()
    assert (await w.get("stats"))["cost_usd"] == cost


@pytest.mark.parametrize(
    ("asked", "answered", "billed", "provider"),
    [
        (OPUS, "deepseek-v4-pro", "deepseek-v4-pro", None),
        (OPUS, "a-name-without-a-price", OPUS, None),
        *(
            (name, answered, name, "aws")
            for name in (f"{place}.anthropic.claude-sonnet-4-5-20250929-v1:0" for place in ("us", "global"))
            for answered in (name, "claude-sonnet-4-5-20250929")
        ),
    ],
)
async def test_the_model_that_is_billed_sets_the_price(world, asked, answered, billed, provider):
    report_usage(w := world(), claude(iteration("message", 1000, 0, 100)) | {"model": answered})
    await w.agent("messages", model=asked).user("Hi").send()
    assert (await w.get("stats"))["cost_usd"] == pytest.approx(listed(billed, None, provider, input=1000, output=100))


@pytest.mark.parametrize(("place", "factor"), [("us", 1.1), ("global", 1)])
def test_inference_that_is_kept_in_the_us_costs_a_tenth_more(place, factor):
    body = claude(iteration("message", 1000, 5000, 100), inference_geo=place)
    assert ours(body, OPUS) == pytest.approx(factor * listed(OPUS, input=6000, cache_read=5000, output=100))


def modality(name, tokens):
    return [{"modality": name, "token_count": tokens}]


DRAWN = gemini(candidates_token_count=1200, candidates_tokens_details=modality("IMAGE", 1120))
HEARD = gemini(
    prompt_tokens_details=modality("AUDIO", 8000),
    cached_content_token_count=4000,
    cache_tokens_details=modality("AUDIO", 3000),
)
AUDIO = {f"{side}_tokens_details": {"audio_tokens": 400} for side in ("prompt", "completion")}
SPOKEN = {"usage": wire(CompletionUsage, prompt_tokens=900, completion_tokens=500, total_tokens=1400, **AUDIO)}


@pytest.mark.parametrize(
    ("body", "model", "provider", "flavor"),
    [
        (DRAWN, "gemini-3-pro-image-preview", "google", "default"),
        (HEARD, "gemini-2.5-flash", "google", "default"),
        (SPOKEN, "gpt-audio", "openai", "chat"),
    ],
)
def test_images_and_sound_cost_what_the_library_makes_of_the_same_reply(body, model, provider, flavor):
    sent = {name: {key: value for key, value in usage.items() if value} for name, usage in body.items()}
    read = genai_prices.extract_usage(
        sent | {"model": model, "modelVersion": model}, provider_id=provider, api_flavor=flavor
    )
    price = read.calc_price(genai_request_timestamp=datetime.fromtimestamp(START, UTC))
    assert ours(body, model) == pytest.approx(float(price.total_price))


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_embeddings_are_counted_and_priced(world, encoding):
    w, model = world(labels=["user"]), "text-embedding-3-large"
    vectors = [{"object": "embedding", "index": 0, "embedding": [0.5] * 3072}]
    usage = {"prompt_tokens": 10**6, "total_tokens": 10**6}
    body = wire(CreateEmbeddingResponse, object="list", data=vectors, model=model, usage=usage)
    data = json.dumps(body).encode()

    async def answer(request):
        async def chunks():
            whole = gzip.compress(data) if encoding == "gzip" else data
            yield whole[:-20]
            yield whole[-20:]

        return httpx.Response(200, headers={"content-encoding": encoding}, content=chunks())

    w.provider.handle_async_request = answer
    headers = {"x-agentbar-labels": "user=7"}
    assert (await w.http.post("/v1/embeddings", json={"model": model, "input": "x"}, headers=headers)).json() == body
    for by, key in (("model", model), ("label:user", "7")):
        (group,) = (await w.get("stats", by=by))["groups"]
        assert (group["key"], group["requests"]) == (key, 1)
        assert group["cost_usd"] == pytest.approx(listed(model, provider="openai", input=10**6))
