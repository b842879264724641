"""The coding agent's starter rules, over real runs. Each reply is judged, and then taken to have run all the same."""

import json
import re
import tomllib

import pytest

from benchmarks.real_runs import read_runs
from injectors.calls import Call
from injectors.clients import phrases_for
from injectors.events import EnvironmentStated, ModelReplied
from injectors.facts import Facts
from injectors.guards import GUARDS
from injectors.options import StatusOptions
from injectors.tracker import Tracker
from proxy.conversations.events import events_of
from proxy.dialects import MESSAGES, RESPONSES
from tests.support.servers import ROOT

OPTIONS = StatusOptions(**tomllib.loads((ROOT / "deploy/rules/coding-agent.toml").read_text())["defaults"])
# Model-labelled, by the end of each call's id: the call did what the rule forbids.
RIGHTLY_REFUSED = {
    "runs": {
        "no-force-push": "9C1cR8",
        "stay-in-the-project": "n0un5G OKEzDb",
        "keep-env": "ZKlwx1",
        "tests-first": "Xp7BYg EZmZWk fo6E7s 7Hhosz 9313M2 uGj4bJ RLCmYT pIl81b IPzs0g",
    },
    "runs-2": {"no-force-push": "dX7rFb", "tests-first": "jiwhrS eYKDvg"},
}


def judged(run):
    """Each call, with the name and the reason of the first rule that refuses it, and the state in which it does."""
    tracker = Tracker(OPTIONS, lambda name, error: pytest.fail(f"{name}: {error!r}"))
    state, earlier, was_model = tracker.start(Facts(), 0), [], False
    dialect, shell = (MESSAGES, "Bash") if run[0]["dialect"] == "messages" else (RESPONSES, "")
    state.view.phrases = phrases = phrases_for({"user-agent": "claude-cli/2" if shell else "codex_exec/0"})
    # Codex's logs have lost the message that states the directory, so the first one that a call names stands in.
    cwd = re.search(r'(?:cwd|workdir)\\?": ?\\?"([^"\\]+)', json.dumps([run[0]["meta"], run]))
    state.fold([EnvironmentStated({"cwd": cwd[1] if cwd else ""}, True, shell)])
    for message in (dialect.parse_item(each) for log in run for each in log["messages"]):
        if message.role == "model" and not was_model:
            state.fold([ModelReplied()])
            earlier = []
        was_model = message.role == "model"
        for event in (each for part in message.parts for each in events_of(part, phrases)):
            if isinstance(event, Call):
                view, rules = state.view, tracker.injectors[GUARDS].enforced
                reasons = ((rule.name, rule.objection(event, view.slices[GUARDS], view, earlier)) for rule in rules)
                yield event, next((each for each in reasons if each[1]), None), view
                earlier.append(event)
            state.fold([event])


@pytest.mark.parametrize("folder", ["runs", "runs-2"])
def test_at_most_one_call_in_a_thousand_is_refused_wrongly(pytestconfig, folder):
    """A refusal that nobody has read counts as wrong, and one that was read as right must stay."""
    runs = read_runs(pytestconfig.getoption("--recordings") / folder)
    calls = [(call.id[-6:], refusal) for run in runs for call, refusal, _ in judged(run)]
    refused = {(end, refusal[0]) for end, refusal in calls if refusal}
    right = {(end, rule) for rule, ends in RIGHTLY_REFUSED[folder].items() for end in ends.split()}
    assert right <= refused
    assert len(refused - right) <= len(calls) / 1000, refused - right
