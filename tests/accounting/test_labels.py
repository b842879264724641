import csv
import json

import pytest

from tests.support.agent import everywhere
from tests.support.reports import PRICES, ask, listed, requests_by


async def test_groups_add_up_to_the_total_and_only_declared_names_are_kept(world):
    w = world(labels=["user", "app"], prices=PRICES)
    for labels in ("user=42,app=support", " App = support , user=7,team=x,", "user=42", "user=", ""):
        await ask(w, labels)
    assert await requests_by(w, "label:user") == {"42": 2, "7": 1, "(none)": 2}
    assert await requests_by(w, "label:app") == {"support": 2, "(none)": 3}
    stats = await w.get("stats", by="label:user")
    assert sum(group["cost_usd"] for group in stats["groups"]) == pytest.approx(stats["cost_usd"])
    error = (await w.admin("GET", "stats?by=label:team")).json()["error"]
    assert error["field"] == "by" and "`labels`" in error["message"]


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", {"user": "ann"}),
        ("chat", {"user": None, "safety_identifier": "ann"}),
        ("responses", {"safety_identifier": "ann"}),
        ("messages", {"metadata": {"user_id": "ann"}}),
        (
            "messages",
            {"metadata": {"user_id": json.dumps({"device_id": "ann", "account_uuid": "", "session_id": "1"})}},
        ),
        ("gemini", {"labels": {"user": "ann"}}),
    ],
)
async def test_the_user_comes_from_the_body_unless_the_header_names_one(world, dialect, fields):
    w = world(labels=["user"])
    await (await ask(w, "", dialect, **fields)).user("More").send()
    await ask(w, "user=bo", dialect, **fields)
    assert await requests_by(w, "label:user") == {"ann": 2, "bo": 1}
    assert fields.items() <= w.seen[-1].body.items()


@everywhere
async def test_the_header_never_goes_upstream(world, dialect):
    w = world(labels=["user"])
    await ask(w, "user=someone-special", dialect)
    assert "someone-special" not in str([w.seen[-1].headers, w.seen[-1].body])


async def test_a_request_that_we_cannot_read_has_its_headers_labels(world):
    w = world(labels=["user"])
    await w.http.post("/v1/chat/completions", content=b"{", headers={"x-agentbar-labels": "user=42"})
    assert await requests_by(w, "label:user") == {"42": 1}


async def test_a_bad_header_is_named_where_labels_are_kept(world):
    for names, status in ((["user"], 400), ([], 200)):
        response = await world(labels=names).agent(headers={"x-agentbar-labels": "user:42"}).user("Hi").send()
        assert response.status_code == status and ("X-Agentbar-Labels" in response.text) == bool(names)


async def test_values_are_capped_in_length_and_in_number_and_still_found(world):
    w, long = world(top={"max_label_values": 3}, labels=["user"]), "x" * 5000
    for number, user in enumerate((f"{long}1", f"{long}2", "a\tb\ud800", "fourth", "fifth", f"{long}1")):
        await ask(w, id=f"c{number}", user=user)
    groups = await requests_by(w, "label:user")
    assert sorted(groups.values()) == [1, 1, 2, 2] and groups["(other)"] == 2 and max(map(len, groups)) == 128
    assert await listed(w, label=f"user:{long}2") == ["c1"] and await listed(w, label="user:fifth") == ["c4"]
    w.now += 86400
    await ask(w, user="fifth")
    assert (await requests_by(w, "label:user"))["fifth"] == 1


async def test_a_user_who_is_named_like_a_group_stays_apart_from_it(world):
    w = world(top={"max_label_values": 2}, labels=["user"])
    for user in ("(none)", "(other)", "third", "fourth"):
        await ask(w, user=user)
    await ask(w)
    assert await requests_by(w, "label:user") == {"%28none%29": 1, "%28other%29": 1, "(other)": 2, "(none)": 1}
    assert (await w.admin("DELETE", "conversations?label=user:(other)")).json()["erased"] == 1
    assert await requests_by(w, "label:user") == {"%28none%29": 1, "(other)": 2, "(none)": 2}


async def test_in_csv_a_value_stays_text_and_the_figures_are_the_apis(world):
    w = world(labels=["user"], prices=PRICES)
    guarded = ["=1+1", '=HYPERLINK("a","b")', "+49 170", "-2", "@SUM(A1)", "007", "1e5", "12345678901234567", "3/4"]
    guarded += ["true", "jan1", "March 2027", "1-sept", "5pm"]
    plain = ["42", "jan", "mark1", "ann@example.org", "Smith, Jo", 'say "hi"', "李"]
    for user in (*guarded, *plain, "a;=1"):
        await ask(w, user=user)
    response = await w.admin("GET", "stats?by=label:user&format=csv")
    rows = list(csv.DictReader(response.text.splitlines()))
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert {row["user"] for row in rows} == {*(f"'{value}" for value in guarded), *plain, "a;'=1"}
    assert {row["written_tokens"] for row in rows} == {""}
    (whole,) = csv.DictReader((await w.admin("GET", "stats?format=csv")).text.splitlines())
    cost = pytest.approx((await w.get("stats"))["cost_usd"])
    assert float(whole["cost_usd"]) == cost and sum(float(row["cost_usd"]) for row in rows) == cost
