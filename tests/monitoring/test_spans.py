"""Spans, as an OTLP receiver on loopback gets them."""

import subprocess
import sys

import httpx
import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from proxy.monitoring.tracing import open_tracer
from tests.monitoring.receivers import attributes
from tests.operations.rigs import CHAT, OPENING, hang_up
from tests.operations.test_workers import suspend, workers_of
from tests.support.agent import streamed_and_not
from tests.support.provider import StrictProvider
from tests.support.servers import free_port, run_command, scratch_variables, wait_for

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
UNDER_THE_CALLER = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}


@pytest.fixture
def traced(world, receiver, monkeypatch):
    monkeypatch.setenv(ENDPOINT, receiver.url)
    monkeypatch.setattr("proxy.monitoring.otlp._DRAIN_SECONDS", 60)

    def make(**options):
        (w := world(**options)).runtime.tracer = open_tracer()
        return w

    return make


async def exported(w, receiver):
    tracer, w.runtime.tracer = w.runtime.tracer, None
    await tracer.close()
    return [span for span, _ in receiver.spans()]


@streamed_and_not
@pytest.mark.parametrize(
    ("dialect", "operation", "provider"),
    [
        ("chat", "chat", "openai"),
        ("responses", "chat", "openai"),
        ("messages", "chat", "anthropic"),
        ("gemini", "generate_content", "gcp.gen_ai"),
    ],
)
async def test_a_request_is_a_span_under_the_caller_s(traced, receiver, dialect, operation, provider, stream):
    agent = (w := traced()).agent(dialect, id="c1", system="PRIVATE", stream=stream).user("PRIVATE")
    await agent.send("PRIVATE", headers=UNDER_THE_CALLER | {"authorization": "Bearer PRIVATE"})
    (span,), stats = await exported(w, receiver), await w.get("stats")
    assert (span.trace_id.hex(), span.parent_span_id.hex(), span.name) == (TRACE, PARENT, f"{operation} any-model")
    assert (span.kind, span.status.code) == (span.SPAN_KIND_CLIENT, span.status.STATUS_CODE_UNSET)
    expected = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": "any-model",
        "gen_ai.response.model": "any-model",
        "gen_ai.conversation.id": "c1",
        "gen_ai.usage.input_tokens": stats["cache"]["input_tokens"],
        "gen_ai.usage.output_tokens": stats["output_tokens"],
        "server.address": "upstream.test",
        "agentbar.thread": agent.thread,
        "agentbar.step": 1,
    }
    found = attributes(span)
    assert {name: found.get(name) for name in expected} == expected
    assert span.start_time_unix_nano < span.end_time_unix_nano
    assert not any(b"PRIVATE" in body for body, _ in receiver.requests)


async def test_the_names_are_those_of_the_conventions(traced, receiver):
    await (w := traced()).agent("messages").user("Hi").send()
    (span,) = await exported(w, receiver)
    names = {name for name in attributes(span) if name.startswith("gen_ai.")}
    # The conventions' Python package lags behind this name, which Anthropic's SDK has too.
    assert names <= CONVENTIONS | {"gen_ai.usage.cache_write.input_tokens"} and len(names) == 10


async def test_failures_and_other_routes(traced, receiver):
    agent = (w := traced(budget={"steps": 1})).agent(id="c1")
    for _ in range(3):
        await agent.user("More").send(headers={"traceparent": "not one"})
    await w.http.post("/v1/embeddings", json={"input": "Hi"})
    await w.http.get("/v1/files/PRIVATE")
    first, last, refused, embedding, other = await exported(w, receiver)
    assert not first.parent_span_id and attributes(last)["agentbar.alerts"] == ["budget"]
    assert attributes(refused)["error.type"] == "budget_exceeded"
    assert refused.status.code == refused.status.STATUS_CODE_ERROR
    assert (embedding.name, other.name) == ("embeddings", "GET") and "PRIVATE" not in str(other)


async def test_a_trace_that_the_caller_does_not_sample_gets_no_span(traced, receiver):
    await (w := traced()).agent().user("Hi").send(headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    assert await exported(w, receiver) == []


def test_each_worker_exports_and_does_so_before_it_stops(receiver, serve, proxy_process, tmp_path):
    store = f"sqlite:///{tmp_path}/state.db"
    variables = {ENDPOINT: receiver.url, "OTEL_SERVICE_NAME": "front", "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    arguments = ("--upstream", serve(StrictProvider()), "--store", store, "--workers", 2)
    proxy = proxy_process(*arguments, variables=variables | {"TMPDIR": str(tmp_path)})
    wait_for(lambda: len(workers_of(proxy)) == 2, "both workers")
    hang_up(proxy, workers=2)
    for resting in workers_of(proxy):
        suspend(resting, store)
        httpx.post(proxy.url + CHAT, json=OPENING, headers=UNDER_THE_CALLER, timeout=60).raise_for_status()
        resting.resume()
    proxy.process.terminate()
    proxy.process.wait()
    assert [(span.trace_id.hex(), of["service.name"]) for span, of in receiver.spans()] == [(TRACE, "front")] * 2
    assert len(receiver.requests) == 2


def test_a_silent_collector_holds_up_no_request_and_no_stop(receiver, serve, proxy_process):
    receiver.answers.clear()
    variables = {ENDPOINT: receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "1", "OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
    proxy = proxy_process("--upstream", serve(StrictProvider()), variables=variables)
    for _ in range(3):
        httpx.post(proxy.url + CHAT, json=OPENING, timeout=60).raise_for_status()
        wait_for(lambda: receiver.requests, "the first export")
    proxy.process.terminate()
    wait_for(lambda: proxy.process.poll() is not None, "the proxy to stop")


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_SERVICE_NAME": "another"},
        {ENDPOINT: "http://127.0.0.1:9", "OTEL_SDK_DISABLED": "True"},
        {ENDPOINT: "http://127.0.0.1:9", "OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_nothing_is_imported_while_they_are_off(tmp_path, variables):
    program = (
        "import proxy, proxy.server.serving, sys;"
        "proxy.create_app({'store': 'memory://', 'defaults': {'upstream': 'http://127.0.0.1:9'}});"
        "print('opentelemetry' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=scratch_variables(tmp_path, **variables), capture_output=True
    )
    assert (done.stdout.strip(), done.stderr) == (b"False", b"")


def test_without_the_extra_the_log_says_what_to_install(monkeypatch, caplog):
    monkeypatch.setenv(ENDPOINT, "http://127.0.0.1:9")
    monkeypatch.delitem(sys.modules, "proxy.monitoring.otlp", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert open_tracer() is None and ENDPOINT in caplog.text and "its [otel] extra" in caplog.text


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "grpc is not supported"),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "must name otlp"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
    ],
)
def test_check_names_a_variable_that_cannot_be_followed(tmp_path, variables, advice):
    done = run_command(
        tmp_path, "check", "--upstream", "http://127.0.0.1:9", **variables, **{ENDPOINT: "http://127.0.0.1:9"}
    )
    assert done.returncode == 0 and "no spans are sent" in done.stderr and advice in done.stderr


def test_the_demo_s_traffic_is_not_exported(receiver, tmp_path):
    variables = {ENDPOINT: receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "1"}
    assert run_command(tmp_path, "demo", "--port", free_port(), **variables).returncode == 0 and not receiver.requests
