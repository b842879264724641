import pytest

from proxy.simulator.replies import Say, ToolUse
from state_store import Scope
from tests.support.stored import texts_in

FACTS = {
    "goal": "Ship the parser",
    "constraints": ["Never push"],
    "todos": [{"id": "a", "content": "Read", "status": "done"}, {"content": "Write"}],
    "slots": {"ticket": 42},
    "environment": {"cwd": "/srv/app", "os": "linux"},
    "deadline": "2027-01-15T09:00:00Z",
}


async def patch(w, facts, name="c1", **headers):
    return await w.admin("PATCH", f"conversations/{name}", headers, json=facts)


async def test_the_state_has_the_documented_shape(world):
    w = world()
    agent = w.agent(id="c1").user("Fix it")
    await agent.step(result="Error: no")
    await agent.send(Say(calls=[ToolUse("bash", {})]))
    state, sent = await w.get("conversations/c1"), [seen.tokens for seen in w.seen]
    expected = {"id": "c1", "tenant": "default", "thread": agent.thread, "threads": [agent.thread], "step": 3}
    expected |= {"goal": "Fix it", "tools": {"read": {"calls": 1, "failures": 1}}, "pending": ["bash"], "todos": []}
    expected |= {"alerts": [], "slots": {}, "flow": None, "environment": {}, "block": w.block}
    assert {key: state[key] for key in expected} == expected
    total, read = sum(each.input for each in sent), sum(each.read for each in sent)
    assert state["cache"] == {
        "input_tokens": total,
        "read_tokens": read,
        "written_tokens": None,
        "hit_rate": read / total,
    }


async def test_facts_may_come_before_the_first_request(world):
    w = world()
    state = (await patch(w, FACTS)).json()
    assert state["slots"] == {"ticket": {"value": 42, "source": "app"}} and state["thread"] is None
    assert [(item["id"], item["status"]) for item in state["todos"]] == [("a", "completed"), ("2", "pending")]
    await w.agent(id="c1").user("Go").send()
    for line in ("goal: Ship the parser", "Never push", "1 of 2 done", 'ticket = "42"', "cwd: /srv/app", "1h 0m left"):
        assert line in w.block


async def test_null_clears_and_what_is_left_out_stays(world):
    w = world()
    await patch(w, FACTS | {"slots": {"a": 1, "b": 2}})
    await w.agent(id="c1").user("Go").send()
    state = (await patch(w, {"goal": None, "todos": None, "slots": {"a": None}, "environment": {"os": None}})).json()
    assert (state["goal"], state["todos"], list(state["slots"])) == ("Go", [], ["b"])
    assert state["environment"] == {"cwd": "/srv/app"} and state["deadline"] == FACTS["deadline"]


async def test_a_plan_that_was_read_can_be_written_back(world):
    w = world()
    todos = (await patch(w, FACTS)).json()["todos"]
    todos[1] |= {"status": "completed", "result": "Written"}
    assert (await patch(w, {"todos": todos})).json()["todos"][1].items() >= todos[1].items()


async def test_facts_in_a_header_do_not_undo_the_models_later_changes(world):
    w = world()
    agent = w.agent(headers={"x-agentbar-facts": '{"todos": [{"id": "1", "content": "Read"}]}'}).user("Go")
    await agent.step("update_todo_status", {"id": "1", "status": "in_progress"})
    await agent.step()
    await agent.send()
    assert '1 [in_progress] "Read"' in w.block


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"gaol": "x"}, "gaol"),
        ({"goal": 5}, "goal"),
        ({"constraints": "one"}, "constraints"),
        ({"todos": [{"content": "x", "status": "nearly"}]}, "todos.0.status"),
        ({"todos": [{"id": "1", "content": "x"}, {"id": "1", "content": "y"}]}, "todos"),
        ({"slots": {"count": "many"}}, "slots.count"),
        ({"flow": "refund"}, "flow"),
        ({"deadline": "soon"}, "deadline"),
        ({"deadline": "9999-12-31T23:59:59Z"}, "deadline"),
    ],
)
async def test_a_bad_write_names_its_field_and_changes_nothing(world, bad, field):
    w = world(slots={"count": {"type": "integer"}})
    before = (await patch(w, {"goal": "Old"})).json()
    response = await patch(w, {"environment": {"os": "new"}} | bad)
    assert (response.status_code, response.json()["error"]["field"]) == (422, field)
    assert await w.get("conversations/c1") == before


async def test_if_match_guards_against_the_app_and_the_model_but_not_against_plain_traffic(world):
    w = world()
    agent = w.agent(id="c1").user("Go")
    tag = (await patch(w, {"goal": "One"})).headers["etag"]
    await agent.step()
    second = await patch(w, {"goal": "Two"}, **{"if-match": tag})
    assert second.status_code == 200
    assert (await patch(w, {"goal": "Three"}, **{"if-match": tag})).status_code == 412
    await agent.step("write_todos", {"todos": [{"content": "Read", "status": "pending"}]})
    await agent.send()
    assert (await patch(w, {"todos": []}, **{"if-match": second.headers["etag"]})).status_code == 412
    assert (await agent.state())["goal"] == "Two"


async def test_a_conversation_without_an_id_takes_no_facts(world):
    w = world()
    agent = w.agent().user("Go")
    await agent.send()
    assert (await patch(w, {"goal": "x"}, agent.id)).status_code == 409


async def test_delete_erases_everything(world):
    w = world(mode="append", keep_history=5)
    agent = w.agent(id="team/c1").user("Go")
    await patch(w, {"goal": "private"}, "team/c1")
    await agent.step()
    assert (await w.admin("DELETE", "conversations/team/c1")).status_code == 204
    for method in ("GET", "DELETE"):
        assert (await w.admin(method, "conversations/team/c1")).status_code == 404
    await agent.send()
    assert "private" not in str(w.seen[-1].body)


async def test_the_list_is_paged_newest_first(world):
    w = world()
    for name in "abc":
        w.now += 1
        await w.agent(id=name).user("Go").send()
    first = await w.get("conversations", limit=2)
    second = await w.get("conversations", limit=2, offset=first["next_offset"])
    assert [row["id"] for page in (first, second) for row in page["conversations"]] == ["c", "b", "a"]
    assert second["next_offset"] is None
    assert (await w.admin("GET", "conversations?limit=-1")).json()["error"]["field"] == "limit"


async def test_history_is_kept_only_on_request(world):
    w = world()
    agent = w.agent(id="c1").user("Go")
    await agent.step(result="a private result")
    await agent.send("A private answer.")
    stored = b"".join((await texts_in(w.runtime.store, Scope("default", "c1"))).values())
    assert b"private" not in stored and "history" not in await agent.state()
    w.reconfigure(keep_history=3)
    await agent.user("More").send("Yes.")
    assert (await agent.state())["history"] == [
        {"role": "assistant", "content": "A private answer."},
        {"role": "user", "content": "More"},
        {"role": "assistant", "content": "Yes."},
    ]


async def test_every_route_is_in_the_openapi_document_and_needs_the_token(world):
    w = world(labels=["user"])
    document = (await w.http.get("/admin/openapi.json")).json()
    operations = [(m, path) for path, item in document["paths"].items() for m in item if m != "parameters"]
    assert len(operations) == 13
    for method, path in sorted(operations, reverse=True):
        await patch(w, {"goal": "x"})
        url = path.replace("{id}", "c1") + "?label=user:42"
        assert (await w.http.request(method, url, json={}, headers={"authorization": "Bearer no"})).status_code == 401
        is_an_answer = path == "/admin/approvals/{id}"  # No call waits under that id.
        response = await w.admin(method, url.removeprefix("/admin/"), json={"approved": True} if is_an_answer else {})
        assert response.status_code == 404 if is_an_answer else response.is_success
    assert set(document["components"]["schemas"]["Facts"]["properties"]) == {*FACTS, "flow", "budget"}


async def test_an_approval_stays_with_the_order_that_was_open_when_it_was_given(world):
    slots = {"order": {"from_arguments": {"tool": "look", "path": "order"}}, "approved": {"set_by": "app"}}
    steps = [{"name": "look", "tool": "look"}, {"name": "ask", "needs": ["approved"]}, {"name": "pay", "tool": "pay"}]
    w = world(slots=slots, flows={"refund": {"starts_on": ["look"], "key": "order", "steps": steps}})
    agent = w.agent(id="c1").user("Refund both")
    await agent.step("look", {"order": "1"})
    await agent.step("look", {"order": "2"})
    assert (await patch(w, {"slots": {"approved": True}})).status_code == 200
    await agent.send()
    assert {each["key"]: each["step"] for each in (await agent.state())["flows"]} == {"1": "pay", "2": "ask"}
