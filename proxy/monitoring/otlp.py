"""Spans through the OpenTelemetry SDK, which reads its own variables and exports from a thread."""

import asyncio
import threading
import time
from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from proxy.monitoring.spans import Span

_DRAIN_SECONDS = 2


class Tracer:
    """Its provider is not the global one, which belongs to any program that mounts the app."""

    def __init__(self) -> None:
        resource = Resource.create({SERVICE_NAME: "agentbar"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("agentbar")
        self._propagator = TraceContextTextMapPropagator()

    def export(self, span: Span, headers: Mapping[str, str]) -> None:
        """Queues a span that ends now, under the trace that a request's headers name."""
        now, parent = time.time_ns(), self._propagator.extract(headers)
        began = now - round(span.seconds * 1e9)
        made = self._tracer.start_span(span.name, parent, SpanKind.CLIENT, span.attributes, start_time=began)
        if "error.type" in span.attributes:
            made.set_status(StatusCode.ERROR)
        made.end(now)

    async def close(self) -> None:
        # The SDK would wait far longer for a dead collector, and only a daemon thread can be left behind.
        (closing := threading.Thread(target=self._provider.shutdown, daemon=True)).start()
        await asyncio.to_thread(closing.join, _DRAIN_SECONDS)
