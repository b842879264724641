"""Tells what a file holds, and reads it: a coding agent's own log, a log of requests, or lists of messages."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from proxy.replay import claude_code, codex, trajectories
from proxy.replay.files import Value, values_in
from proxy.replay.request_logs import RequestLog, entries_in, exchange_in, is_other_traffic
from proxy.replay.steps import NoRequestError, Recording, RecordingError
from proxy.replay.trajectories import check_role, is_message, messages_in
from proxy.wire.slices import Json, as_object

_OPENING_LINES = 20
_EXPECTED = (
    "expected a list of messages, a request with `messages`, `input` or `contents`, or a log of Claude Code or Codex"
)


def read_recordings(file: Path, notes: list[str] | None = None) -> list[Recording]:
    """Each trajectory makes one recording, and so does any other file. `notes` gains what had to be left out."""
    notes = [] if notes is None else notes
    try:
        recordings = _recordings(file, notes)
    except RecursionError:
        raise RecordingError(f"{file}: nested too deeply") from None
    if not any(recording.steps for recording in recordings):
        raise NoRequestError(f"{file}: holds no request to a model")
    return recordings


def _recordings(file: Path, notes: list[str]) -> list[Recording]:
    rest = values_in(file, notes)
    opening: list[Value] = []
    for each in islice(rest, _OPENING_LINES):
        opening.append(each)
        entry = as_object(each.value)
        if is_message(entry) or "messages" in entry:
            break
        for client in (codex, claude_code):
            if client.is_line(entry):
                recording = client.recording_of(file.name, _sound_lines(chain(opening, rest), file, notes))
                if recording.steps and not any(step.usage and step.usage.input for step in recording.steps):
                    notes.append(f"{file}: has no token counts, so the system prompt and tools are not in its bill")
                return [recording]
    return _requests_and_messages(chain(opening, rest), file)


def _sound_lines(values: Iterable[Value], file: Path, notes: list[str]) -> Iterator[Json]:
    """An agent that was killed and then resumed leaves half a line in the middle of its log."""
    for place, value, fault, _ in values:
        if fault:
            notes.append(f"{file}: {place} was left out: {fault}")
        elif "parts" in as_object(as_object(value).get("message")):
            raise RecordingError(f"{file}: {place}: a message with `parts`, as in Qwen Code's logs; {_EXPECTED}")
        else:
            yield as_object(value)


def _requests_and_messages(values: Iterable[Value], file: Path) -> list[Recording]:
    log, loose = RequestLog(), []
    for place, entry in _entries(values, file):
        if is_other_traffic(entry):
            continue
        if is_message(entry) and "messages" not in entry:
            check_role(entry, f"{file}: {place}")
            loose.append(entry)
        elif exchange := exchange_in(entry, place):
            for number, message in enumerate(messages_in(exchange.body) if exchange.is_bare else (), 1):
                check_role(message, f"{file}: {place}: message {number}")
            log.add(exchange)
        else:
            raise RecordingError(f"{file}: {place}: {_cause(entry)}")
    steps, whole = log.sorted_out()
    recordings = [
        Recording(str(each.body.get("id") or f"{file.name} {each.place}"), trajectories.steps_of(each.body), each.body)
        for each in whole
    ]
    if loose:
        recordings.append(Recording(file.name, trajectories.steps_of({"messages": loose})))
    if steps:
        recordings.append(Recording(file.name, steps, shows_markers=True, holds_requests=True))
    return recordings


def _entries(values: Iterable[Value], file: Path) -> Iterator[tuple[str, Json]]:
    for place, value, fault, _ in values:
        if fault:
            raise RecordingError(f"{file}: {place}: {fault}")
        entry = {"messages": value} if isinstance(value, list) else as_object(value)
        if "messages" not in entry and (inner := entries_in(entry)):
            yield from ((f"{place}: entry {number}", each) for number, each in enumerate(inner, 1))
        else:
            yield place, entry


def _cause(entry: Json) -> str:
    if "custom_id" in entry and ("response" in entry or "result" in entry):
        return "a batch's results hold no requests; give its input file"
    if "path" in entry and ("method" in entry or "body" in entry):
        return "`body` is not a JSON object with messages"
    return _EXPECTED
