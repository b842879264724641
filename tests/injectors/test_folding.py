from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from injectors.calls.call import Call
from injectors.events import EnvironmentStated, ModelReplied, RequestEnded, ToolReturned, UserSaid
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.text import Deferred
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
ERRORS = [None, None, "Exit code 1", "File not found: a"]


@st.composite
def requests(draw):
    """The events that one request adds: a turn, its results in any order, and perhaps the user's words."""
    calls, results = [], []
    for name, arguments, result in draw(st.lists(st.sampled_from(MOVES), max_size=3)):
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
    history = [[UserSaid("Fix it")], *pattern * laps]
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

    latest = Deferred(int)
    for year in range(1, 5000):
        latest = latest.then(partial(last_leap_year, year))
    assert latest.value == 1996
    assert len([year for year in made if year < 2000]) < 100
