"""Makes a world's provider report the usage that a test chooses, in any shape."""

import json

import httpx

from tests.support.provider import StrictProvider


def report_usage(world, fields):
    """`fields` take the place of `usage` in every reply that is not streamed."""

    def answer(*request):
        given = StrictProvider.answer(world.provider, *request)
        body = {name: value for name, value in json.loads(given.chunks[0]).items() if name != "usage"}
        return given._replace(chunks=[json.dumps(body | fields).encode()])

    world.provider.answer = answer


def stream_events(world, events, cut=False):
    """Every reply is this stream. With `cut`, the connection breaks after it."""

    async def chunks():
        for event in events:
            yield f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        if cut:
            raise httpx.ReadError("cut")

    async def handle(request):
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=chunks())

    world.provider.handle_async_request = handle


def behave_again(world):
    for name in ("answer", "handle_async_request"):
        vars(world.provider).pop(name, None)
