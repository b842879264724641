import json
import subprocess
import sys
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from injectors.calls.call import Call
from injectors.events import EnvironmentStated, ModelReplied, RequestEnded, ToolReturned, UserSaid
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.text import Deferred, sorted_json
from injectors.tracker import Tracker
from proxy.dialects.parts import fingerprint
from tests.injectors.driving import todos
from tests.injectors.shop import SHOP, look_up, refund


def fail(name, error):
    raise error


TOOLS = {"get_order": {"limit": 2, "per": "order_id", "recency": True}, "bash": {"shell_persists": True}}
TRACKER = Tracker(StatusOptions(**SHOP, tools=TOOLS, stale_plan_after=3), fail)
MOVES = [
    look_up("1"), look_up("2", "lost"), refund("1"), refund("2"), ("get_address", {}, "x"), ("set_address", {}, "ok"),
    todos("in_progress", "pending"), todos("completed", "in_progress"), todos("completed", "completed"),
    ("bash", {"command": "cd sub"}, ""), ("bash", {"command": "make"}, "<agent_status>"), ("read", "{not json", "a"),
]  # fmt: skip
RED = "Exit code 1\ncart.py:9: KeyError\nFAILED test_cart.py::test_add - KeyError\n1 failed in 0.1s"
CODING = [
    ("bash", {"command": "pytest"}, RED), ("bash", {"command": "pytest"}, "Exit code 0\n2 passed in 0.1s"),
    ("edit", {"path": "tax.py"}, "ok"), ("read", {"path": "tax.py"}, "a"), ("read", {"path": "cart.py"}, "b"),
    ("grep", {"pattern": "total"}, "cart.py:3: total"), look_up("1"), ("search", {"for": "orders"}, "1, 2"),
]  # fmt: skip
ERRORS = [None, None, "Exit code 1", "File not found: a"]


@st.composite
def requests(draw, moves=MOVES):
    """The events that one request adds: a turn, its results in any order, and perhaps the user's words."""
    calls, results = [], []
    for name, arguments, result in draw(st.lists(st.sampled_from(moves), max_size=3)):
        call_id = draw(st.sampled_from(["", "a", "b"]))
        calls.append(Call(call_id, name, arguments, fingerprint([name, arguments])))
        results.append(ToolReturned(call_id, draw(st.sampled_from(ERRORS)) or result))
    # Some calls go unanswered, and some results come turns late.
    results = draw(st.permutations(results))[draw(st.sampled_from([0, 0, 0, 1])) :]
    extras = [UserSaid("Go on"), EnvironmentStated({"cwd": "/w"}), ToolReturned("b", "Error: late")]
    return [ModelReplied(), *calls, *results, *draw(st.lists(st.sampled_from(extras), max_size=1))]


@settings(max_examples=150)
@given(st.lists(requests(), min_size=1, max_size=6), st.integers(1, 3))
def test_folding_at_once_equals_folding_a_request_at_a_time_through_checkpoints(pattern, laps):
    assert_folds_alike([[UserSaid("Fix it")], *pattern * laps])


@settings(max_examples=40)
@given(st.lists(requests(CODING), min_size=4, max_size=12))
def test_so_it_does_after_the_opening_of_a_coding_run_where_most_work_is_put_off(pattern):
    assert_folds_alike([[UserSaid("Fix it")], *[[ModelReplied()]] * 12, *pattern])


def assert_folds_alike(history):
    at_once, stepwise = TRACKER.start(Facts(), 100), TRACKER.start(Facts(), 100)
    for moment, events in enumerate(history):
        at_once.fold(events, moment, 1)
        stepwise.fold([*events, RequestEnded()], moment, 1)
        stepwise.block()
        stepwise = TRACKER.resume(stepwise.checkpoint(), Facts(), 100)
    at_once.fold([RequestEnded()])
    assert stepwise.block() == at_once.block()
    assert stepwise.report() == at_once.report()
    assert stepwise.view.slices == at_once.view.slices


def test_a_long_run_of_deferred_values_works_out_few_of_them():
    made = []

    def last_leap_year(year, before):
        made.append(year)
        return year if year % 4 == 0 and year < 2000 else before.value

    latest = Deferred.known(0)
    for year in range(1, 5000):
        latest = latest.then(partial(last_leap_year, year))
    assert latest.value == 1996
    assert len([year for year in made if year < 2000]) < 100


def test_the_deferred_values_that_threads_share_need_no_work():
    """Two threads that both began the work would find it taken away."""
    script = """
import gc, injectors.tracker
from injectors.text import Deferred
print({"value" in vars(each) for each in gc.get_objects() if isinstance(each, Deferred)})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "{True}"


def test_sorted_json_writes_what_the_standard_library_does():
    """It feeds stored digests, and calls the encoder that lies behind `json`."""
    value = {"b": [1.0, 1e30, 2**70, float("nan"), None, True], "a": {"é": '"\n\U0001f600', "": {}}}
    assert sorted_json(",", ":")(value) == json.dumps(value, sort_keys=True, separators=(",", ":"))
