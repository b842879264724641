"""Long work leaves the event loop to others, and short work never leaves it."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from proxy.accounting import holdout
from proxy.admin import statistics
from proxy.conversations.tracking import is_long_fold
from proxy.history import history
from proxy.history.history import PartIndex
from tests.conversations.test_canonical_form import read

CHAT = "/v1/chat/completions"
LONG = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " * 1000} for n in range(201)]


def ask(w, messages, name="c1"):
    return w.http.post(CHAT, json={"model": "m", "messages": messages}, headers={"x-conversation-id": name})


async def test_others_are_served_while_a_long_history_is_first_read(world, monkeypatch):
    begun, may_end, original = threading.Event(), threading.Event(), history.outline_of

    def held(message, chain, seen):
        if seen.startswith("100 "):
            begun.set()
            assert may_end.wait(60)
        return original(message, chain, seen)

    monkeypatch.setattr(history, "outline_of", held)
    w = world()
    long = asyncio.create_task(ask(w, LONG))
    await asyncio.to_thread(begun.wait, 60)
    assert (await ask(w, LONG[:1], "c2")).status_code == 200 and not long.done()
    may_end.set()
    assert (await long).headers["x-agentbar-result"] == "skipped; reason=nothing_to_say"


async def test_what_a_known_history_adds_is_read_on_the_loop(world, monkeypatch):
    w, threads, original = world(), set(), history.outline_of
    await ask(w, LONG[:-2])
    monkeypatch.setattr(history, "outline_of", lambda *given: threads.add(threading.get_ident()) or original(*given))
    await ask(w, LONG)
    assert threads == {threading.get_ident()}


def test_a_fold_is_long_by_what_follows_the_parent():
    def after(item):
        return SimpleNamespace(retry_of=None, parent=item and SimpleNamespace(after=PartIndex(item, 0)))

    assert [is_long_fold(read(LONG), after(item)) for item in (None, 1, 198)] == [True, True, False]
    assert not is_long_fold(read(LONG[:9]), after(None))


@pytest.mark.parametrize(
    ("query", "module", "name"),
    [({}, holdout, "measure"), ({"by": "conversation", "holdout": "off"}, statistics, "outcome_counts")],
)
async def test_stats_let_others_run_between_conversations(world, monkeypatch, query, module, name):
    w, turns, seen_at, original = world(holdout=0.5), [], [], getattr(module, name)
    for number in range(5):
        await ask(w, LONG[:1], f"c{number}")

    async def other():
        while True:
            turns.append(await asyncio.sleep(0))

    monkeypatch.setattr(module, name, lambda *given: seen_at.append(len(turns)) or original(*given))
    task = asyncio.create_task(other())
    await w.get("stats", **query)
    task.cancel()
    assert len(set(seen_at)) == 5
