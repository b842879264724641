"""One conversation's routes, as a UI uses them."""

from urllib.parse import quote

import pytest

from proxy.simulator.replies import Say
from tests.support.reports import PRICES, ask, loop


@pytest.mark.parametrize("ending", ["steps", "handoff"])
async def test_an_id_may_end_as_a_route_does(world, ending):
    w, name = world(), f"job/{ending}"
    await ask(w, id=name)
    assert (await w.get(f"conversations/{name}"))["id"] == name
    await ask(w, id="job")
    path = f"conversations/{quote(name, safe='')}"
    assert [(await w.get(each))["id"] for each in (path, f"{path}/steps", f"conversations/{name}")] == [
        name,
        name,
        "job",
    ]
    assert (await w.admin("PATCH", path, json={"goal": "Ship"})).json()["id"] == name
    assert (await w.admin("GET", f"conversations/absent/{ending}")).status_code == 404


async def test_threads_have_names_and_their_costs_add_up_to_the_rows(world):
    w = world(prices={"any-model": PRICES["*"]})
    await w.admin("PATCH", "conversations/c1", json={"goal": "Ship it"})
    main = w.agent(id="c1").user("Fix the parser")
    await main.step()
    helper = await loop(w.agent(id="c1", system="You search.", tools=("read",)).user("Find the grammar"))
    await w.agent(id="c1", system="You name things.", tools=(), model="unpriced").user("Give a title").send()
    (row,), state = (await w.get("conversations"))["conversations"], await w.get("conversations/c1")
    assert state["conversation"].items() <= row.items() and state["cost_usd"] < row["cost_usd"]
    assert (row["requests_without_price"], row["alerted_threads"]) == (1, [helper.thread])
    threads = (await w.get("conversations/c1/steps"))["threads"]
    assert [each["name"] for each in threads] == ["main", "sub-agent: Find the grammar", "side request: Give a title"]
    assert sum(each["cost_usd"] or 0 for each in threads) == pytest.approx(row["cost_usd"])


async def test_every_step_can_be_reached(world):
    w = world()
    agent = w.agent(id="c1").user("Go")
    for _ in range(7):
        await agent.step()

    async def page(**query):
        answer = await w.get("conversations/c1/steps", limit=3, **query)
        return answer["offset"], [each["step"] for each in answer["steps"]]

    assert [await page(), await page(offset=0), await page(step=4)] == [(4, [5, 6, 7]), (0, [1, 2, 3]), (3, [4, 5, 6])]
    assert await page(step=99) == (7, [])


async def test_events_cover_the_whole_thread_whatever_the_page(world):
    w = world()
    agent = await loop(w.agent(id="c1").user("Go"))
    await agent.user("Stop").send(Say("Overloaded", status=503))
    events = (await w.get("conversations/c1/steps", limit=1))["events"]
    assert [tuple(each.values()) for each in events if each["name"] != "repeat"] == [
        ("alert", "failing", 3, 2, 2, 1),
        ("violation", "loops", 3, 2, 2, 1),
        ("cleared", "failing", 5, 4, 1, 3),
        ("error", "503", 5, 4, 1, 3),
    ]


async def test_a_poll_gets_304_until_anything_changes_and_if_match_minds_only_the_facts(world):
    w = world()
    agent = w.agent(id="c1").user("Go")
    await agent.step()
    tag = (await w.admin("GET", "conversations/c1")).headers["etag"]
    w.now += 600
    for given in (tag, f'"other", W/{tag}'):
        same = await w.admin("GET", "conversations/c1", {"if-none-match": given})
        assert (same.status_code, same.content, same.headers["etag"]) == (304, b"", tag)
    await agent.step()
    assert (await w.admin("GET", "conversations/c1", {"if-none-match": tag})).status_code == 200
    writes = [await w.admin("PATCH", "conversations/c1", {"if-match": tag}, json={"goal": goal}) for goal in "ab"]
    assert [each.status_code for each in writes] == [200, 412]
    assert (await w.admin("GET", "conversations/c1", {"if-none-match": writes[0].headers["etag"]})).status_code == 304


async def test_the_state_keeps_the_alerts_of_a_section_whose_stored_state_cannot_be_read(world, monkeypatch):
    w = world()
    await loop(w.agent(id="stuck").user("Fix it"))
    monkeypatch.setitem(w.runtime.tenants.by_name["default"].tracker.stored_keys, "loops", "under another key")
    (row,) = (await w.get("conversations", alert="open"))["conversations"]
    assert "failing" in [alert["kind"] for alert in row["alerts"]]
    assert (await w.get("conversations/stuck"))["alerts"] == row["alerts"]
