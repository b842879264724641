"""Sends each case through the proxy in each arm, and prints the scores."""

import argparse
import os
import secrets
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import msgspec

from benchmarks.effect import wordings
from benchmarks.effect.case import Case
from benchmarks.effect.kinds import KINDS, PROXY_CONFIG, generate
from benchmarks.effect.report import Outcome, Result, table
from benchmarks.proxy_process import accepted, running_proxy
from proxy.wire.slices import Json


def main(arguments: list[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    fields = {"model": options.model, "temperature": 0, "max_tokens": 40} | options.fields
    fields = {name: value for name, value in fields.items() if value is not None}
    key = {"authorization": f"Bearer {options.key}"} if options.key else {}
    # Kinds take turns ten cases at a time: a run that is cut short has all of them, and most requests hit the cache.
    wanted = [(kind, index) for kind in options.kinds for index in range(options.cases)]
    wanted.sort(key=lambda each: each[1] // 10)
    saved = _saved(options.results, options.model, options.seed)
    results = []
    with ExitStack() as stack:
        upstream = stack.enter_context(wordings.relay(options.url)) if options.wordings else options.url
        proxy = stack.enter_context(running_proxy(upstream, PROXY_CONFIG))
        for kind, index in wanted:
            case = generate(kind, options.seed, index)
            result = saved.get((kind, index)) or Result(options.model, options.seed, kind, index, case.group, {})
            others = wordings.ALTERNATIVES.get(kind, {}) if options.wordings else {}
            # Observe goes first: its prompt is the start of the others', so a server computes the history once.
            missing = [arm for arm in ("observe", "auto", *others) if arm not in result.arms]
            for arm in missing:
                rewording = {wordings.HEADER: f"{kind}/{arm}"} if arm in others else {}
                result.arms[arm] = _ask(proxy, case, fields, "observe" if arm == "observe" else "auto", key | rewording)
            if missing and options.results:
                with options.results.open("ab") as file:
                    file.write(msgspec.json.encode(result) + b"\n")
            results.append(result)
            print(f"\r{len(results)} of {len(wanted)} cases", end="", file=sys.stderr, flush=True)
    print(f"\n{options.model}, seed {options.seed}\n\n{table(results, 'observe', ['auto'])}")
    if options.wordings:
        names = dict.fromkeys(name for each in wordings.ALTERNATIVES.values() for name in each)
        print(f"\n{table(results, 'auto', list(names))}")


def _ask(proxy: httpx.Client, case: Case, fields: Json, mode: str, headers: dict[str, str]) -> Outcome:
    conversation = secrets.token_hex(8)
    headers = headers | {"x-conversation-id": conversation, "x-agentbar-mode": mode}
    response = accepted(proxy.post("/v1/chat/completions", json=fields | case.request(), headers=headers))
    done = response.headers.get("x-agentbar-result", "")
    if done.startswith("injected") != (mode == "auto"):
        raise SystemExit(f"the arms would not differ as they should: in {mode} mode the proxy said {done!r}")
    reply = response.json()["choices"][0]["message"]
    state = accepted(proxy.get(f"/admin/conversations/{conversation}")).json()
    return Outcome(case.asks.is_right(reply), reply, state.get("block") or "")


def _saved(file: Path | None, model: str, seed: int) -> dict[tuple[str, int], Result]:
    results = msgspec.json.Decoder(Result).decode_lines(file.read_bytes()) if file and file.exists() else []
    return {(each.kind, each.index): each for each in results if (each.model, each.seed) == (model, seed)}


def _fields(text: str) -> Json:
    return msgspec.json.decode(text, type=Json)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.effect", description=__doc__)
    add = parser.add_argument
    add("--url", required=True, help="an OpenAI-compatible base URL, such as http://127.0.0.1:8089/v1")
    add("--model", required=True)
    add("--key", default=os.environ.get("EFFECT_KEY"), help="by default $EFFECT_KEY")
    add("--seed", type=int, default=2)
    add("--cases", type=int, default=50, help="pairs of each kind")
    add("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    add("--fields", type=_fields, default={}, metavar="JSON", help="set in every request; null leaves a field out")
    add("--results", type=Path, help="a JSON Lines file that gets each case as it ends, and from which a run resumes")
    add("--wordings", action="store_true", help="also try the alternatives in wordings.py")
    return parser


if __name__ == "__main__":
    main()
