import pytest

from injectors.calls.call import Call
from injectors.events import ModelReplied, ToolReturned, UserSaid
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.served import serve, specs_for
from injectors.served.plan import REWRITE, UPDATE
from injectors.tracker import Tracker


def fail(name, error):
    raise error


@pytest.fixture
def state():
    state = Tracker(StatusOptions(), fail).start(Facts(), 0)
    assert not rewrite(state, "Read", "Fix", "Test").refused
    return state


def call(state, name, arguments):
    return serve(state, Call("1", name, arguments, ""), 0)


def rewrite(state, *items):
    todos = [{"status": "pending"} | (item if isinstance(item, dict) else {"content": item}) for item in items]
    return call(state, REWRITE, {"todos": todos})


def complete(state, item_id):
    return call(state, UPDATE, {"id": item_id, "status": "completed", "result": "It worked"})


def plan(state):
    return [(item["id"], item["content"], item["status"]) for item in state.report()["todos"]]


def test_the_schemas_admit_no_other_field_or_status():
    rewriting, updating = (spec.parameters for spec in specs_for(["todos"], StatusOptions()))
    for schema in (rewriting["properties"]["todos"]["items"], updating):
        assert schema["additionalProperties"] is False
        assert schema["properties"]["status"]["enum"] == ["pending", "in_progress", "completed", "cancelled"]


def test_closing_keeps_the_result_or_the_reason(state):
    complete(state, 1)
    call(state, UPDATE, {"id": "2", "status": "cancelled", "reason": "Not broken", "result": None})
    first, second, _ = state.report()["todos"]
    assert (first["result"], second["reason"]) == ("It worked", "Not broken")
    assert "todos: 1 of 3 done, 1 cancelled" in state.block().text


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        (UPDATE, {"id": "1", "status": "almost"}, "use one of pending, in_progress, completed, cancelled"),
        (UPDATE, {"id": "1", "status": ["completed"]}, "use one of"),
        (UPDATE, {"id": "1", "status": "completed"}, "needs a result"),
        (UPDATE, {"id": "1", "status": "cancelled", "reason": " "}, "needs a reason"),
        (UPDATE, {"id": "9", "status": "pending"}, "the ids are 1, 2, 3"),
        (UPDATE, {"status": "pending"}, "lacks id"),
        (UPDATE, {"id": "1", "status": "pending", "note": "x"}, "unknown field 'note'"),
        (UPDATE, "{not json", "must be a JSON object"),
        (REWRITE, {"todos": "Read"}, "must be a list"),
        (REWRITE, {"todos": [{"content": "New", "status": "pending"}, "Fix"]}, "todos[1] must be an object"),
        (REWRITE, {"todos": [{"content": "", "status": "pending"}]}, "todos[0] needs content"),
        (REWRITE, {"todos": [{"content": "Read", "status": "completed"}]}, f"call {UPDATE} with a result"),
        (REWRITE, {"todos": [{"content": "Read", "status": "cancelled"}]}, f"call {UPDATE} with a reason"),
        (REWRITE, {"todos": [{"id": "1", "content": words, "status": "pending"} for words in "ab"]}, "repeats item 1"),
        (REWRITE, {"todos": [{"content": str(n), "status": "pending"} for n in range(498)]}, "at most 500"),
    ],
)
def test_a_bad_call_changes_nothing_and_is_told_why(state, name, arguments, complaint):
    before = state.checkpoint()
    answer = call(state, name, arguments)
    assert answer.refused and complaint in answer.text
    assert state.checkpoint() == before


def test_a_rewrite_keeps_ids_finished_items_and_open_ones_that_it_omits(state):
    complete(state, "1")
    answer = rewrite(state, "Document", {"content": "Test", "status": "in_progress"})
    assert plan(state) == [
        ("1", "Read", "completed"), ("4", "Document", "pending"), ("3", "Test", "in_progress"), ("2", "Fix", "pending")
    ]  # fmt: skip
    assert "still open: 2" in answer.text


def test_an_id_rewords_its_item(state):
    rewrite(state, "Read", {"id": "2", "content": "Fix the parser"}, "Test")
    assert [item[:2] for item in plan(state)] == [("1", "Read"), ("2", "Fix the parser"), ("3", "Test")]


def test_numbering_the_list_afresh_loses_no_item(state):
    rewrite(state, *({"id": str(n), "content": words} for n, words in enumerate(["Plan", "Read", "Fix", "Test"], 1)))
    assert [item[:2] for item in plan(state)] == [("4", "Plan"), ("1", "Read"), ("2", "Fix"), ("3", "Test")]


def test_a_rewrite_neither_reopens_nor_overwrites_a_finished_item(state):
    complete(state, "1")
    assert "Closed, and left so: 1" in rewrite(state, "Read", "Fix", "Test").text
    rewrite(state, {"id": "1", "content": "Deploy"})
    assert plan(state)[:2] == [("1", "Read", "completed"), ("4", "Deploy", "pending")]


def test_the_next_task_may_have_a_step_in_the_same_words(state):
    for item_id in "123":
        complete(state, item_id)
    state.fold([UserSaid("Now the other bug")])
    for _ in range(2):
        rewrite(state, "Test")
        assert plan(state)[2:] == [("3", "Test", "completed"), ("4", "Test", "pending")]


def test_completing_after_a_failure_is_questioned(state):
    call(state, UPDATE, {"id": "1", "status": "in_progress"})
    state.fold([ModelReplied(), Call("c", "bash", {}, "d"), ToolReturned("c", "Exit code 1")])
    assert "last call failed" in complete(state, "1").text
    assert "closed straight after a failed call" in state.block().text
