import pytest

from proxy.monitoring import webhooks
from tests.monitoring.receivers import SECRET, URL, Receiver


@pytest.fixture
def hooked(world, monkeypatch):
    """A world that sends webhooks, and tries again without a pause."""
    monkeypatch.setattr(webhooks, "_RETRY_PAUSES", (0,) * len(webhooks._RETRY_PAUSES))

    def make(**options):
        w = world(**{"webhooks": [{"url": URL, "secret": SECRET}]} | options)
        w.runtime.webhooks.is_on = True
        return w

    return make


@pytest.fixture
def oncall(respx_mock):
    return respx_mock.post(URL).respond(204)


@pytest.fixture
def receiver(serve, stack):
    receiver = Receiver()
    receiver.url = serve(receiver)
    stack.callback(receiver.answers.set)
    return receiver
