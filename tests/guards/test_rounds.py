"""What the client and the model each see of a refused call."""

import json

import pytest

from proxy.exchange.followups.hidden_rounds import MAX_HIDDEN_ROUNDS
from proxy.simulator import gemini
from state_store import StoreError
from tests.guards.desk import CANCELLING, ONE_CALL, calling, even_if_cut, got, refusals, start
from tests.support.agent import everywhere, streamed_and_not
from tests.support.world import extends

BOUND = {"provider": {"binds_thinking": True}}


async def having_phoned(w, dialect="chat", **options):
    agent = start(w, dialect, **options)
    await agent.step("phone")
    return agent


def may_call(seen, tool):
    choice = json.dumps(seen.body.get("tool_choice", "auto"))
    is_forbidden = "none" in choice or gemini.forbids_calls(seen.body) or ("allowed" in choice and tool not in choice)
    return f'"{tool}"' in json.dumps(seen.body["tools"]) and not is_forbidden


@everywhere
@streamed_and_not
async def test_the_model_is_told_why_and_the_client_sees_only_what_follows(world, dialect, stream):
    agent = await having_phoned(w := world(mode="append", **ONE_CALL), dialect, stream=stream)
    await agent.send(calling(("phone", {"n": "SECOND"}), text="Once more."), calling("email", text="Then by mail."))
    assert got(agent) == ["email"] and "SECOND" not in agent.response.text and "Once more." in str(agent.history)
    assert "limit of 1 is used up" in refusals(asked_again := w.seen[-1])[0]
    [refusal] = (await agent.state())["refused"]
    assert refusal.pop("reason").startswith("Its limit of 1") and json.loads(refusal.pop("arguments")) == {
        "n": "SECOND"
    }
    assert refusal == {"tool": "phone", "rule": "limits", "step": 2}
    await agent.results("sent").send()
    assert extends(w.seen[-1], asked_again) and await agent.counts() == {"phone": 1, "email": 1}


@everywhere
@streamed_and_not
async def test_allowed_calls_beside_a_refused_one_go_on(world, dialect, stream):
    agent = start(w := world(**ONE_CALL), dialect, stream=stream)
    await agent.send(calling(("phone", {"n": 1}), ("phone", {"n": 2}), "email"))
    assert [(call.name, call.value) for call in agent.calls] == [("phone", {"n": 1}), ("email", {})]
    assert (await agent.results("rang", "sent").send()).status_code == 200
    assert len(w.seen) == 2 and len(refusals(w.seen[-1])) == 1


@everywhere
@streamed_and_not
async def test_a_reply_whose_calls_are_all_allowed_arrives_byte_for_byte(world, monkeypatch, dialect, stream):
    agent, answers = start(w := world(**ONE_CALL), dialect, stream=stream), []
    agent.fields |= {"stream_options": {"include_usage": True}} if stream and dialect == "chat" else {}
    answer = w.provider.answer
    monkeypatch.setattr(w.provider, "answer", lambda *request: answers.append(answer(*request)) or answers[-1])
    await agent.send(calling("email", ("phone", {"number": "a long enough one"}), text="Calling."))
    assert agent.response.content == b"".join(answers[0].chunks)


@everywhere
@streamed_and_not
async def test_a_model_that_insists_loses_the_tool_and_the_client_gets_words(world, insisting, dialect, stream):
    agent = await having_phoned(w := world(mode="append", **ONE_CALL), dialect, stream=stream)
    await agent.send(calling("phone"))
    rounds = w.seen[1:]
    assert [may_call(seen, "phone") for seen in rounds] == [True, True] + [False] * (MAX_HIDDEN_ROUNDS - 1)
    assert [may_call(seen, "email") for seen in rounds] == [True] * MAX_HIDDEN_ROUNDS + [False]
    assert got(agent) == [] and "I did not call phone" in str(agent.history[-1])
    assert (await agent.user("Well?").send()).status_code == 200
    assert extends(w.seen[-1], rounds[-1]) and len(refusals(w.seen[-1])) == len(rounds)


@pytest.mark.parametrize("dialect", ["chat", "responses"])
async def test_openai_keeps_its_tools_and_is_given_a_list_unless_it_refuses_that(world, dialect):
    agent = await having_phoned(w := world(**ONE_CALL), dialect, model="gpt-5.1")
    refusing = calling(text="Invalid value: 'allowed_tools'", status=400)
    await agent.send(calling("phone"), calling("phone"), refusing, calling("email"))
    listed, shortened = w.seen[-2:]
    assert listed.body["tools"] == w.seen[0].body["tools"] and not may_call(listed, "phone")
    assert may_call(listed, "email") and "tool_choice" not in shortened.body and not may_call(shortened, "phone")
    assert got(agent) == ["email"]


@streamed_and_not
async def test_bound_thinking_keeps_its_tools(world, stream):
    agent = await having_phoned(w := world(**BOUND, **ONE_CALL), "messages", model="claude-opus-5-5", stream=stream)
    await agent.send(calling("phone", thinking="Again."))
    await agent.user("Mail them").step("email", thinking="By mail.")
    await agent.send()
    assert not any(seen.refusal for seen in w.seen) and all(map(extends, w.seen[1:], w.seen))


async def test_a_history_that_the_server_holds_gets_the_refusals(world):
    agent = start(w := world(**ONE_CALL), "responses")
    await agent.send(calling("phone", "phone"))
    agent.history, agent.fields["previous_response_id"] = [], agent.reply["id"]
    await agent.results("rang").send(calling("phone"), calling("email"))
    assert got(agent) == ["email"] and len(refusals(w.seen[-1])) == 2 and not any(seen.refusal for seen in w.seen)


@pytest.mark.parametrize("method", ["find", "write"])
async def test_with_the_store_down_a_limit_refuses_and_the_rest_goes_on(world, monkeypatch, method):
    agent = start(w := world(enforce=["limits", "requires"], tools=ONE_CALL["tools"] | CANCELLING["tools"]))
    await agent.step("get_booking", {"booking": "A"}, '{"insured": true}')

    async def down(*_):
        raise StoreError("down")

    monkeypatch.setattr(w.runtime.store, method, down)
    await agent.send(calling("phone", "email", ("cancel_booking", {"booking": "A"})))
    assert got(agent) == ["email", "cancel_booking"]


@everywhere
@pytest.mark.parametrize(("stream", "part"), [(True, "watcher.see"), (True, "merger.pass_on"), (False, "merge")])
async def test_a_fault_of_ours_lets_no_guarded_call_through(world, monkeypatch, dialect, stream, part):
    agent = await having_phoned(w := world(**ONE_CALL), dialect, stream=stream)
    w.runtime.fails_open = True
    holder, _, method = part.rpartition(".")
    monkeypatch.setattr(getattr(agent.reader, holder) if holder else agent.reader, method, None)
    w.provider.script = lambda seen: calling(("phone", {"n": "SECOND"}))
    received = await even_if_cut(w, agent)
    assert b"SECOND" not in received and b"a fault of ours" in received


@pytest.mark.parametrize(("dialect", "fields"), [("chat", {"n": 2}), ("responses", {"background": True})])
async def test_a_request_whose_reply_cannot_be_guarded_is_refused(world, dialect, fields):
    response = await start(w := world(**ONE_CALL), dialect, **fields).send(calling("phone"))
    assert (response.status_code, response.json()["error"]["code"], w.seen) == (400, "cannot_guard", [])


async def test_so_is_one_that_cannot_be_read(world):
    response = await (w := world(**ONE_CALL)).http.post("/v1/chat/completions", json={"messages": "Go"})
    assert (response.status_code, response.json()["error"]["code"], w.seen) == (400, "cannot_guard", [])


async def test_stats_count_refusals_and_violations_by_rule(world):
    agent = await having_phoned(w := world(enforce=["limits"], tools=ONE_CALL["tools"] | CANCELLING["tools"]))
    await agent.send(calling("phone"), calling(("cancel_booking", {"booking": "A"})))
    await agent.results("done").send()
    stats = await w.get("stats")
    assert (stats["refused"], stats["violations"]) == ({"limits": 1}, {"requires": 1})


@streamed_and_not
async def test_refusals_change_nothing_that_claudes_cache_depends_on(world, stream):
    agent = await having_phoned(w := world(**ONE_CALL), "messages", model="claude-opus-5-5", stream=stream)
    await agent.send(*[calling("phone")] * MAX_HIDDEN_ROUNDS, calling("email"))
    assert got(agent) == ["email"] and all(map(extends, w.seen[1:], w.seen))
    assert all(seen.body["tools"] == w.seen[0].body["tools"] and "tool_choice" not in seen.body for seen in w.seen)


async def test_a_shell_is_never_taken_away(world):
    agent = start(w := world(enforce=["limits"], tools={"sh": {"limit": 1, "per": "cmd"}}), tools=("sh", "email"))
    await agent.step("sh", {"cmd": "make"})
    await agent.send(*[calling(("sh", {"cmd": "make"}))] * 2, calling(("sh", {"cmd": "ls"})))
    assert may_call(w.seen[-1], "sh") and got(agent) == ["sh"]


RELAYED = ["/v1beta/interactions", "/v1/completions", "/v1/messages/batches", "/model/m/converse", "/api/chat"]


@pytest.mark.parametrize("path", RELAYED)
@pytest.mark.parametrize("settings", [ONE_CALL, {"budget": {"steps": 5}}], ids=["rule", "budget"])
async def test_model_traffic_that_is_only_relayed_is_refused_unless_opened(world, path, settings):
    closed = await world(**settings).http.post(path, json={"model": "m"})
    assert closed.status_code == 400 and f'allow_routes = [\\"POST {path}\\"]' in closed.text
    for lenient in ({"allow_routes": [f"POST {path}"]}, {"mode": "observe"}):
        assert "allow_routes" not in (await world(**settings, **lenient).http.post(path, json={"model": "m"})).text


async def test_traffic_that_makes_no_model_write_passes_a_guard(world):
    assert "allow_routes" not in (await world(**ONE_CALL).http.post("/v1/embeddings", json={"model": "m"})).text
