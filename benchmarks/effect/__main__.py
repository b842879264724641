"""Plays each case in each arm, and prints the scores."""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

import httpx
import msgspec

from benchmarks.effect.episode import ARMS, Setup, play
from benchmarks.effect.kinds import KINDS, generate
from benchmarks.effect.kinds.procedure import PROCEDURES, procedures_for
from benchmarks.effect.model import Model, Rewording
from benchmarks.effect.report import Case, differences, scores
from proxy.wire.slices import Json

_FIELDS = {"temperature": 0, "max_tokens": 48, "tool_choice": "required", "parallel_tool_calls": False}
_FREE_FORM_FIELDS = {"max_tokens": 96, "tool_choice": None}
_PROCEDURE_FIELDS = _FREE_FORM_FIELDS | {"max_tokens": 256}  # Room to talk through every step before a call.
_SLOTS = 4  # The server's. More kinds at once would push each other's openings out of its cache.


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    options.kinds = options.kinds or (procedures_for(options.seed) if options.procedures else list(KINDS))
    options.arms = options.arms or (["direct", "finish"] if options.procedures else ["direct", "block", "guards"])
    with tempfile.TemporaryDirectory(prefix="agentbar-effect-") as scratch:
        try:
            cases = asyncio.run(_play_all(options, options.memo or Path(scratch)))
        except httpx.TransportError as error:
            raise SystemExit(f"no answer from {options.url}: {error!r}") from None
    if options.episodes:
        options.episodes.write_bytes(msgspec.json.Encoder().encode_lines(cases))
    print(f"{options.model}, seed {options.seed}\n\n{scores(cases)}")
    if len(cases[0].arms) > 1:
        print(f"\n{differences(cases)}")


async def _play_all(options: argparse.Namespace, memo: Path) -> list[Case]:
    memo.mkdir(parents=True, exist_ok=True)
    key = {"authorization": f"Bearer {options.key}"} if options.key else {}
    rewordings = [_rewording(*each) for each in options.reword]
    async with httpx.AsyncClient(base_url=options.url, headers=key) as client:
        setups = {
            kind: Setup(
                Model(client, memo, rewordings),
                options.url,
                _fields(kind, options),
                options.settings,
                options.free_form,
            )
            for kind in options.kinds
        }
        # Side by side, each kind keeps a slot of the server's to itself, and the server works in batches.
        slots = asyncio.Semaphore(_SLOTS)
        played = await asyncio.gather(*(_play_kind(kind, options, setup, slots) for kind, setup in setups.items()))
    return [case for cases in played for case in cases]


def _fields(kind: str, options: argparse.Namespace) -> Json:
    talking = _PROCEDURE_FIELDS if kind in PROCEDURES else _FREE_FORM_FIELDS if options.free_form else {}
    fields = {"model": options.model} | _FIELDS | talking | options.fields
    return {name: value for name, value in fields.items() if value is not None}


async def _play_kind(kind: str, options: argparse.Namespace, setup: Setup, slots: asyncio.Semaphore) -> list[Case]:
    cases = []
    async with slots:
        for index in range(options.cases):
            arms = {arm: await play(generate(kind, options.seed, index), arm, setup) for arm in options.arms}
            cases.append(Case(kind, index, generate(kind, options.seed, index).request, arms))
            progress = f"{setup.model.asked} requests to the model, {setup.model.remembered} from the memo"
            print(f"{kind} {index + 1} of {options.cases}; so far {progress}", file=sys.stderr, flush=True)
    return cases


def _rewording(pattern: str, replacement: str) -> Rewording:
    try:
        compiled = re.compile(pattern)
        compiled.sub(replacement, "")
    except (re.error, IndexError) as error:
        raise SystemExit(f"--reword {pattern!r} {replacement!r}: {error}") from None
    return compiled, replacement


def _object(text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=Json)
    except msgspec.DecodeError as error:
        raise argparse.ArgumentTypeError(f"expected a JSON object: {error}") from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number, 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.effect", description=__doc__)
    add = parser.add_argument
    add("--url", required=True, help="an OpenAI-compatible base URL, such as http://127.0.0.1:8089/v1")
    add("--model", required=True)
    add("--key", default=os.environ.get("EFFECT_KEY"), help="by default $EFFECT_KEY")
    add("--seed", type=int, default=2)
    add("--cases", type=positive, default=15, help="of each kind")
    add("--kinds", nargs="+", choices=[*KINDS, *PROCEDURES], help="by default all but the procedures")
    add("--arms", nargs="+", choices=ARMS, help="by default all but finish")
    add("--procedures", action="store_true", help="by default plays the seed's procedures, direct and with finish")
    add("--free-form", action="store_true", help="lets the model talk; a reply without a call ends its episode")
    add("--fields", type=_object, default={}, metavar="JSON", help="set in every request; null leaves a field out")
    add("--settings", type=_object, default={}, metavar="JSON", help="more of the proxy's [defaults]")
    add("--reword", nargs=2, action="append", default=[], metavar=("PATTERN", "TEXT"), help="rewrites every block")
    add("--memo", type=Path, metavar="FOLDER", help="keeps the model's replies, from which a run resumes")
    add("--episodes", type=Path, metavar="FILE", help="gets every call and result, as JSON Lines")
    return parser


if __name__ == "__main__":
    main()
