"""Scores forms of the block by the probability of the right next call after a fixed history, on llama.cpp."""

import argparse
import asyncio
import json
import sys
import tempfile
from math import exp
from pathlib import Path
from statistics import mean
from typing import Literal

import httpx
import msgspec
from msgspec import Struct

from benchmarks.effect.__main__ import positive
from benchmarks.effect.kinds import generate
from benchmarks.effect.model import Model
from benchmarks.effect.moments import MOMENTS, Call
from benchmarks.proxy_process import accepted
from injectors.block import CLOSE, OPEN
from proxy.wire.slices import Json

_CANDIDATES = 40  # A token that is not among so many counts as impossible.
_NEGLIGIBLE = 0.005  # It prints as zero, whatever the later tokens are.

Placement = Literal["user", "inline"]


class Trial(Struct, forbid_unknown_fields=True):
    moments: list[str]
    forms: list[str]
    """What the block holds, with a moment's facts in braces. An empty one is no block."""
    placements: tuple[Placement, ...] = ("user",)


class Trials(Struct, forbid_unknown_fields=True):
    trial: list[Trial]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.effect.fast", description=__doc__)
    add = parser.add_argument
    add("trials", type=Path, help="TOML: [[trial]] tables with moments, forms and placements, as in forms.toml")
    add("--url", required=True, help="the server's root, such as http://127.0.0.1:8089")
    add("--seed", type=int, default=1)
    add("--cases", type=positive, default=6, help="of each moment")
    add("--memo", type=Path, metavar="FOLDER", help="keeps the model's replies, from which a run resumes")
    options = parser.parse_args(arguments)
    trials = read_trials(options.trials)
    with tempfile.TemporaryDirectory(prefix="agentbar-effect-") as scratch:
        try:
            asyncio.run(_print_all(trials, options, options.memo or Path(scratch)))
        except httpx.TransportError as error:
            raise SystemExit(f"no answer from {options.url}: {error!r}") from None


def read_trials(file: Path) -> list[Trial]:
    """Every form is filled in once, so that a mistake shows before the model's time is spent."""
    try:
        trials = msgspec.toml.decode(file.read_text("utf-8-sig"), type=Trials).trial
        for trial in trials:
            for moment in trial.moments:
                for form in trial.forms:
                    _request(moment, form, "user", 0, 0)
    except KeyError as error:
        raise SystemExit(f"{file}: there is no moment or fact {error}; see benchmarks/effect/moments.py") from None
    except (OSError, ValueError, IndexError, msgspec.DecodeError) as error:
        raise SystemExit(f"{file}: {error}") from None
    return trials


async def _print_all(trials: list[Trial], options: argparse.Namespace, memo: Path) -> None:
    memo.mkdir(parents=True, exist_ok=True)
    print(f"Seed {options.seed}. The right call's mean probability, and (cases of {options.cases} with over a half).")
    async with httpx.AsyncClient(base_url=options.url) as client:
        model = Model(client, memo)
        for trial in trials:
            rows = [(form, place) for form in trial.forms for place in trial.placements[: None if form else 1]]
            cells: list[list[float]] = [[] for _ in rows]
            # Forms go innermost, since they share the history that is in the server's cache.
            for moment in trial.moments:
                for index in range(options.cases):
                    for cell, (form, placement) in zip(cells, rows, strict=True):
                        body, right = _request(moment, form, placement, options.seed, index)
                        cell.append(sum([await _probability(model, body, call) for call in right]))
            print(f"\n| Form | Placement | {' | '.join(trial.moments)} |\n|---|---|{'--:|' * len(trial.moments)}")
            for cell, (form, placement) in zip(cells, rows, strict=True):
                groups = (cell[start : start + options.cases] for start in range(0, len(cell), options.cases))
                scores = (f"{mean(group):.2f} ({sum(each > 0.5 for each in group)})" for group in groups)
                label = f"`{form}` | {placement}".replace("\n", "\\n") if form else "No block | "
                print(f"| {label} | {' | '.join(scores)} |")
            sys.stdout.flush()


def _request(moment: str, form: str, placement: Placement, seed: int, index: int) -> tuple[Json, list[Call]]:
    kind, play = MOMENTS[moment]
    task = generate(kind, seed, index)
    right, facts = play(task)
    *messages, last = [{"role": "system", "content": task.system}, *task.windows[-1]]
    step = 1 + sum(message["role"] == "assistant" for message in messages)
    block = f"{OPEN}\n{form.format(step=step, **facts)}\n{CLOSE}"
    if not form:
        ending = [last]
    elif placement == "inline":
        ending = [last | {"content": f"{last['content']}\n\n{block}"}]
    else:
        ending = [last, {"role": "user", "content": block}]
    return {"tools": task.tools, "messages": messages + ending}, right


async def _probability(model: Model, body: Json, call: Call) -> float:
    """The product over the tokens that choose: those that tell the tool from the others, and those of its argument."""
    prompt = (await _answer(model, "apply-template", body))["prompt"]
    tools = {each["function"]["name"]: each["function"]["parameters"]["required"] for each in body["tools"]}
    named = f' "{call.tool}'
    unique = next(size for size in range(len(named) + 1) if _tells_apart(call.tool, size - 2, list(tools)))
    spans = [(2, unique)]
    text = f'{named}"'
    if call.value is not None:
        text += f', "arguments": {{"{tools[call.tool][0]}": '
        spans.append((len(text) + 1, len(text) + 1 + len(call.value)))
        text += json.dumps(call.value)
    probability, written = 1.0, ""
    for token in (await _answer(model, "tokenize", {"content": text, "with_pieces": True}))["tokens"]:
        if any(len(written) < end and start < len(written + token["piece"]) for start, end in spans):
            asked = {"prompt": prompt + written, "n_predict": 1, "n_probs": _CANDIDATES, "temperature": 0}
            [next_token] = (await _answer(model, "completion", asked))["completion_probabilities"]
            probability *= sum(exp(each["logprob"]) for each in next_token["top_logprobs"] if each["id"] == token["id"])
        if probability < _NEGLIGIBLE:
            break
        written += token["piece"]
    return probability


def _tells_apart(tool: str, letters: int, tools: list[str]) -> bool:
    return letters > 0 and sum(other.startswith(tool[:letters]) for other in tools) == 1


async def _answer(model: Model, path: str, body: Json) -> Json:
    response = await model.post(path, body)
    response.request = httpx.Request("POST", f"/{path}")
    await response.aread()
    answer: Json = accepted(response).json()
    return answer


if __name__ == "__main__":
    main()
