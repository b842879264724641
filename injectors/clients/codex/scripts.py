"""Pairs the calls in one of Codex's scripts with what it printed."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from injectors.clients.codex.reader import Printed, Returned, Script, ScriptCall, Text, read_script
from injectors.clients.profile import InnerCall
from injectors.text import as_text, parsed

_HEADER = re.compile(r"Script (completed|failed)\n(?:Wall time[^\n]*\n)?(?:Output:\n?)?")
_ERROR = "Script error:\n"
_SCRIPTS_OWN_ERROR = re.compile(r"(?:Syntax|Reference|Type|Range)Error\b")
_SHELLS = ("exec_command", "write_stdin")
# These throw when they fail, and otherwise give `{}`.
_QUIET = {"apply_patch": "Exit code: 0\nOutput:\nSuccess.", "update_plan": "Plan updated"}

_Seen = dict[ScriptCall, dict[tuple[str, ...], Any]]
"""By call, what was printed of its result, under the path to it."""


def calls_in(source: str, pieces: Sequence[str]) -> list[InnerCall] | None:
    header = _HEADER.match(pieces[0])
    if not header or not (script := read_script(source)):
        return None
    has_failed = header[1] == "failed"
    outputs = list(pieces[1:])
    if rest := pieces[0][header.end() :].strip():
        outputs = [*_split(rest, has_failed), *outputs]
    if has_failed and not (outputs and outputs[-1].startswith(_ERROR)):
        return None
    error = outputs.pop().removeprefix(_ERROR) if has_failed else None
    prints = [step for step in script.steps if isinstance(step, Printed)]
    if not (len(outputs) >= len(prints) if script.prints_more else len(outputs) == len(prints) or has_failed):
        return None
    seen: _Seen = {}
    for printed, output in zip(prints, outputs, strict=False):
        for result, value in _matched(printed.value, output):
            seen.setdefault(result.call, {})[result.path] = value
    if error is not None:
        return _until_failure(script, len(outputs), error, seen)
    return _answered([step for step in script.steps if isinstance(step, ScriptCall)], seen)


def plan_in(source: str, result: str) -> Any:
    """An empty plan where the script computes it: we cannot know it, and the old one would be a false line."""
    if "tools.update_plan(" not in source or not result.startswith("Script completed"):
        return None
    steps = script.steps if (script := read_script(source)) else []
    plans = [step.arguments for step in steps if isinstance(step, ScriptCall) and step.name == "update_plan"]
    return plans[-1] if plans else {"plan": []}


def _split(output: str, has_failed: bool) -> list[str]:
    """The pieces of an output that came as one text, as far as they can be told."""
    before, found, error = output.rpartition(_ERROR) if has_failed else (output, "", "")
    lines = before.strip().splitlines()
    pieces = lines if all(line.startswith(('{"chunk_id"', "{}")) for line in lines) else [before]
    return [*pieces, found + error] if found else pieces


def _matched(shape: Any, value: Any) -> Iterator[tuple[Returned, Any]]:
    """Each result in something that a script printed, with what stands in its place in the output."""
    if isinstance(shape, Returned):
        yield shape, value
    elif isinstance(shape, Text) and isinstance(value, str):
        yield from _in_text(shape, value)
    elif isinstance(shape, list | dict):
        value = parsed(value) if isinstance(value, str) else value
        if isinstance(shape, list) and isinstance(value, list) and len(shape) == len(value):
            for inner, member in zip(shape, value, strict=True):
                yield from _matched(inner, member)
        elif isinstance(shape, dict) and isinstance(value, dict):
            for key in (key for key in shape if key in value or key == "..."):
                yield from _matched(shape[key], value.get(key, value))


def _in_text(shape: Text, text: str) -> Iterator[tuple[Returned, str]]:
    """Nothing unless each label between two results is there just once."""
    labels, results = [""], []
    for piece in shape.pieces:
        if isinstance(piece, Returned):
            results.append(piece)
            labels.append("")
        else:
            labels[-1] += piece
    if not text.startswith(labels[0]) or not text.endswith(labels[-1]):
        return
    text, values = text.removeprefix(labels[0]).removesuffix(labels[-1]), []
    for label, result in zip(labels[1:-1], results, strict=False):
        if not label or label not in text or (text.count(label) > 1 and result.path[-1:] != ("exit_code",)):
            return
        value, _, text = text.partition(label)
        values.append(value)
    yield from zip(results, [*values, text], strict=True)


def _until_failure(script: Script, printed: int, error: str, seen: _Seen) -> list[InnerCall] | None:
    """The calls up to the one that threw, which lies between the last print that happened and the next."""
    calls: list[ScriptCall] = []
    suspects: list[ScriptCall] = []
    for step in script.steps:
        if isinstance(step, Printed):
            printed -= 1
        elif printed >= 0:
            calls.append(step)
            suspects += [step] if printed == 0 and not step.is_settled else []
    named = [call for call in suspects if error.startswith(call.name)]
    only_one_could = len(suspects) == 1 and not script.prints_more and not _SCRIPTS_OWN_ERROR.match(error)
    if len(named) != 1 and not only_one_could:
        return None
    [culprit] = named or suspects
    before = None if culprit.is_parallel else _answered(calls[: calls.index(culprit)], seen)
    return None if before is None else [*before, InnerCall(culprit.name, culprit.arguments, error, True)]


def _answered(calls: list[ScriptCall], seen: _Seen) -> list[InnerCall] | None:
    answers = [_answer(call, seen.get(call, {})) for call in calls]
    return None if None in answers else list(filter(None, answers))


def _answer(call: ScriptCall, seen: dict[tuple[str, ...], Any]) -> InnerCall | None:
    members = _members(seen)
    if call.is_settled:
        if members.get("status") == "rejected":
            return InnerCall(call.name, call.arguments, as_text(members.get("reason") or ""), True)
        if "value" in members:
            seen = {(): members["value"]}
        elif not (seen := {path[1:]: value for path, value in seen.items() if path[:1] == ("value",)}):
            return None
        members = _members(seen)
    if call.name in _QUIET and not members.get("error"):
        result = _QUIET[call.name] if as_text(seen.get((), "{}")) == "{}" else as_text(seen[()])
    elif call.name in _SHELLS and isinstance(members.get("output"), str):
        result = _framed(members)
    elif () in seen and call.name not in _SHELLS:
        result = as_text(seen[()])
    else:
        return None
    return InnerCall(call.name, call.arguments, result)


def _members(seen: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    whole = parsed(seen[()]) if isinstance(seen.get(()), str) else seen.get(())
    named = {key[0]: value for key, value in seen.items() if len(key) == 1}
    return (whole if isinstance(whole, dict) else {}) | named


def _framed(members: dict[str, Any]) -> str:
    """A command's result as Codex words it outside code mode."""
    code, session = str(members.get("exit_code")), str(members.get("session_id"))
    if re.fullmatch(r"-?\d{1,10}", code):
        state = f"exited with code {code}"
    elif session.isdigit():
        state = f"running with session ID {session}"
    else:
        return str(members["output"])
    return f"Chunk ID: 0\nWall time: 0.0 seconds\nProcess {state}\nOutput:\n{members['output']}"
