"""The fast mode, against a small stand-in for llama.cpp's own endpoints on a socket."""

import json
import re
from math import log
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.effect import fast
from benchmarks.effect.kinds import generate
from benchmarks.effect.moments import MOMENTS


def llama(vocabulary, prompts):
    """Every known word has a probability of 0.5 after a block in a message of its own, 0.8 inline, and else 0.1."""

    async def answer(request):
        body = await request.json()
        if request.url.path == "/apply-template":
            return JSONResponse({"prompt": "".join(f"[{each['role']}]{each['content']}" for each in body["messages"])})
        if request.url.path == "/tokenize":
            pieces = re.findall(r"[a-z]+|\d+|[^a-z\d]+", body["content"])
            vocabulary.update(pieces)
            return JSONResponse({"tokens": [{"id": piece, "piece": piece} for piece in pieces]})
        prompts.append(body["prompt"])
        chance = 0.5 if "[user]<agent_status>" in body["prompt"] else 0.8 if "<agent_status>" in body["prompt"] else 0.1
        likely = [{"id": piece, "logprob": log(chance)} for piece in vocabulary - {"email"}]
        return JSONResponse({"completion_probabilities": [{"top_logprobs": likely}]})

    return Starlette(routes=[Route("/{path}", answer, methods=["POST"])])


@pytest.fixture
def prompts():
    return []


@pytest.fixture
def run(serve, prompts, tmp_path, capsys):
    url = serve(llama(set(), prompts))

    def run(trial):
        (tmp_path / "trials.toml").write_text(f"[[trial]]\n{trial}")
        fast.main([str(tmp_path / "trials.toml"), "--url", url, "--cases", "2", "--memo", str(tmp_path / "memo")])
        return capsys.readouterr().out

    return run


def test_a_call_is_as_likely_as_its_tool_and_its_argument_together(run, prompts):
    trial = """
        moments = ["phoned_twice", "phoned_thrice", "found"]
        placements = ["user", "inline"]
        forms = ["", "step {step}"]
    """
    printed = run(trial)
    assert printed.splitlines()[-3:] == [
        "| No block |  | 0.10 (0) | 0.00 (0) | 0.01 (0) |",
        "| `step {step}` | user | 0.50 (0) | 0.00 (0) | 0.25 (0) |",
        "| `step {step}` | inline | 0.80 (2) | 0.00 (0) | 0.64 (2) |",
    ]
    assert prompts[-1].endswith('<agent_status>\nstep 4\n</agent_status> "answer", "arguments": {"port": "')
    prompts.clear()
    assert (run(trial), prompts) == (printed, [])


@pytest.mark.parametrize(
    ("trial", "complaint"),
    [
        ('moments = ["lunch"]\nforms = [""]', "lunch"),
        ('moments = ["found"]\nforms = ["", "{weather}"]', "weather"),
        ('moments = ["found"]\nforms = ["{"]', "Single '{'"),
        ('moments = ["found"]\nforms = [""]\nplacements = ["above"]', "above"),
        ("moments = ", "trials.toml"),
    ],
)
def test_a_mistake_is_named_before_the_model_is_asked(run, prompts, trial, complaint):
    with pytest.raises(SystemExit, match=complaint):
        run(trial)
    assert prompts == []


def test_the_forms_that_come_with_it_can_be_filled_in():
    assert fast.read_trials(Path(fast.__file__).with_name("forms.toml"))


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("index", range(4))
def test_a_moments_right_call_breaks_no_rule(moment, index):
    kind, play = MOMENTS[moment]
    task = generate(kind, 1, index)
    tool, value = play(task).right[0]
    [needs] = [each["function"]["parameters"]["required"] for each in task.tools if each["function"]["name"] == tool]
    task.call(tool, json.dumps(dict.fromkeys(needs, value or "any")))
    result = task.moves[-1].result
    assert not (result.breaks or result.is_malformed or (value and result.failed))
