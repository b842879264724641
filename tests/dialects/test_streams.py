"""Every stream shape, cut at every byte."""

import pytest

from proxy.dialects import CHAT, MESSAGES, RESPONSES
from proxy.dialects.streams import Withheld
from proxy.dialects.usage import usage_of
from proxy.simulator import replies
from proxy.simulator.caches import Tokens
from proxy.simulator.replies import Say, ToolUse
from proxy.transport.streams import StreamRelay
from proxy.wire.sse import frame

DIALECTS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}
SAY = Say("你好🦀", [ToolUse("ours", {}, "a"), ToolUse("読む", {"q": "é🦀"}, "b")], "Hm.", "signed", "r1", "m")
ENDINGS = {"lf": b"\n", "crlf": b"\r\n", "cr": b"\r"}


class Sink:
    def __init__(self):
        self.data = b""

    async def send(self, chunk):
        self.data += chunk


def reraise(error):
    raise error


async def relayed(dialect, pieces, hides_usage=False, ours=None):
    async def chunks():
        for piece in filter(None, pieces):
            yield piece

    merger = dialect.merger(Withheld(ours)) if ours else None
    sink, source, relay = Sink(), chunks(), StreamRelay(dialect, hides_usage, merger, reraise)
    held = await relay.until_end(sink, source)
    body = relay.body()
    closing = relay.closing(dialect.merge([body], Withheld(ours or ())))
    return sink.data + held + closing + relay.rest() + b"".join([chunk async for chunk in source]), body


def meaning(dialect, body):
    parts = [part for item in dialect.reply_items(body) for part in dialect.parse_item(item).parts]
    return [(part.kind, part.text, part.id, part.name, part.value, part.signature) for part in parts], usage_of(body)


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("way", [{}, {"ours": {"never-called"}}, {"hides_usage": True}, {"ours": {"ours"}}], ids=str)
async def test_a_cut_at_any_byte_changes_nothing(name, ending, way):
    dialect, whole = DIALECTS[name], replies.whole(name, SAY, Tokens(10, 4, 2))
    sent = (b": comment\n\n" + b"".join(replies.stream(name, whole, True))).replace(b"\n", ENDINGS[ending])
    uncut, _ = await relayed(dialect, [sent], **way)
    is_untouched = way in ({}, {"ours": {"never-called"}}) or ("hides_usage" in way and name != "chat")
    assert (uncut == sent) == is_untouched
    for cut in range(0, len(sent), 1 if ending == "lf" or not way else 7):
        output, body = await relayed(dialect, [sent[:cut], sent[cut:]], **way)
        assert output == uncut if is_untouched or ending != "crlf" else output.split() == uncut.split()
        assert meaning(dialect, body) == meaning(dialect, whole)


@pytest.mark.parametrize("name", DIALECTS)
async def test_a_stream_that_ends_at_any_byte_is_relayed_as_far_as_it_came(name):
    sent = b"".join(replies.stream(name, replies.whole(name, SAY, Tokens(10, 4, 2)), False))
    for end in range(len(sent)):
        assert (await relayed(DIALECTS[name], [sent[:end]], hides_usage=True))[0] == sent[:end]


def call(name="", arguments="", **fields):
    return fields | {"function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "deltas",
    [
        [call("read", '{"a": 1}', id=""), call("bash", "{}", id="")],
        [call("read", '{"a": 1}', id="x", index=0), call("bash", "{}", id="y", index=0)],
        [call("read", '{"a": 1}', id="x", index=0), call("bash", "{}", id="x", index=0)],
        [
            call("read", id="x", index=0),
            call("bash", id="x", index=1),
            call("", '{"a": 1}', index=0),
            call("", "{}", index=1),
        ],
        [
            call("re", index=0, id="x"),
            call("ad", '{"a"', index=0),
            call("read", ": 1}", index=0),
            call("bash", index=1),
        ],
        [
            call("read", {"a": 1}, id="x"),
            {"extra_content": {"google": {"thought_signature": "s"}}},
            call("bash", id="y"),
        ],
    ],
    ids=["no index", "always 0", "one id", "interleaved", "split name", "parsed arguments"],
)
@pytest.mark.parametrize("ours", [None, {"read"}])
async def test_providers_ways_of_streaming_calls(deltas, ours):
    chunks = [frame({"choices": []}), *(frame({"choices": [{"delta": {"tool_calls": [each]}}]}) for each in deltas)]
    output, _ = await relayed(CHAT, [*chunks, frame({"choices": [{"finish_reason": "stop"}]})], ours=ours)
    parts, _ = meaning(CHAT, (await relayed(CHAT, [output]))[1])
    assert [part[3:5] for part in parts if part[0] == "call"] == [("read", {"a": 1}), ("bash", {})][bool(ours) :]
