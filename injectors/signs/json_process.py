"""A JSON object that tells of a process: its exit code, its output, or that it lives on."""

import re
from typing import Any

from injectors.signs import Verdict, exited
from injectors.signs.fields import EXIT_KEYS, MAX_KEYS, Fields, first_text, normalised, number
from injectors.signs.json_failure import detail_of

_MEANING_CHARS = 4000
_OUTPUT_KEYS = ("output", "stdout", "stderr", "aggregatedoutput")
_COMMAND_KEYS = ("command", "cmd", "query")
_PER_COMMAND_KEYS = {
    *EXIT_KEYS, *_OUTPUT_KEYS, *_COMMAND_KEYS, "result", "error", "success", "outcome", "duration", "durationms",
}  # fmt: skip
_MEANING_KEYS = ("exitcodemeaning", "exitcodenote", "returncodeinterpretation")
_BENIGN = re.compile(r"not an error|no match|files differ|condition.{0,20}false", re.I)
_JOB_KEYS = ("jobid", "sessionid", "processid", "shellid", "operationid", "taskid", "pid")


def per_command(value: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each command and its object, where the result is a list of such objects, or of text parts."""
    if not isinstance(value, list) or len(value) > MAX_KEYS:
        return []
    commands = []
    for member in value:
        fields = normalised(member) if isinstance(member, dict) and len(member) <= MAX_KEYS else {}
        is_a_command = fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & {*EXIT_KEYS, "success", "outcome"}
        if not (is_a_command or (fields.get("type") == "text" and "text" in fields)):
            return []
        commands.append((first_text(fields, _COMMAND_KEYS), member))
    return commands


def by_process(fields: Fields, text: str) -> Verdict | None:
    printed = [fields[key].strip("\n") for key in _OUTPUT_KEYS if isinstance(fields.get(key), str)]
    output = "\n".join(filter(None, printed)) if printed else text
    job = str(fields.get("sessionid") or "")
    if (code := _exit_code(fields)) is None:
        is_live = job and "output" in fields and fields.keys() & {"chunkid", "walltimeseconds"}
        return Verdict("running", output=output, job=job) if is_live else None
    if code == 0:
        return exited(0, output)._replace(job=job)
    if _BENIGN.search(first_text(fields, _MEANING_KEYS)[:_MEANING_CHARS]):
        return Verdict("empty", output=output, exit_code=code)
    detail = (output if printed else "") or detail_of(fields)
    return exited(code, output)._replace(detail="timed out" if fields.get("timedout") is True else detail)


def by_live_job(fields: Fields, status: str, text: str) -> Verdict | None:
    """A task that is `in_progress` is more often an item of a plan."""
    if status != "running" and not ("jobid" in fields and status in ("in_progress", "queued", "processing")):
        return None
    job = next((str(fields[key]) for key in _JOB_KEYS if type(fields.get(key)) in (str, int)), "")
    return Verdict("running", output=first_text(fields, _OUTPUT_KEYS) or text, job=job) if job else None


def output_of(fields: Fields, text: str) -> str:
    """The `result` of an object that holds one command and no more, or else the whole text."""
    is_a_command = fields.keys() <= _PER_COMMAND_KEYS and fields.keys() & _COMMAND_KEYS
    result = fields.get("result")
    return result if is_a_command and isinstance(result, str) else text


def _exit_code(fields: Fields) -> int | None:
    nested = (normalised(fields[key]) for key in ("metadata", "outcome") if isinstance(fields.get(key), dict))
    keys = (*EXIT_KEYS, "code") if "stdout" in fields else EXIT_KEYS
    codes = (number(holder.get(key)) for holder in (fields, *nested) for key in keys)
    return next((code for code in codes if code is not None), None)
