"""What the tests of webhooks and spans send to."""

import asyncio
import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.requests import Request
from starlette.responses import Response

URL = "https://oncall.test/hook/PATH-TOKEN?key=QUERY-TOKEN"
SECRET = "whsec_c2lnbmluZy1rZXktZm9yLXRoZS10ZXN0cw=="


class Receiver:
    """An ASGI app that keeps each request, and answers it once `answers` is set."""

    def __init__(self):
        self.requests, self.answers = [], threading.Event()
        self.answers.set()

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.requests.append((await request.body(), dict(request.headers)))
        while not self.answers.is_set():
            await asyncio.sleep(0.01)
        await Response()(scope, receive, send)

    def spans(self):
        """Each with the attributes of its resource."""
        batches = [ExportTraceServiceRequest.FromString(body) for body, _ in self.requests]
        groups = [group for batch in batches for group in batch.resource_spans]
        return [(span, attributes(each.resource)) for each in groups for s in each.scope_spans for span in s.spans]


def attributes(holder):
    def plain(value):
        kind = value.WhichOneof("value")
        return [plain(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)

    return {each.key: plain(each.value) for each in holder.attributes}


async def delivered(*worlds):
    """Waits until no webhook is on its way."""
    for w in worlds:
        await asyncio.gather(*w.runtime.webhooks._deliveries)
