"""Decides which of the seven outcomes a tool result has.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Without evidence either way,
a result has only `returned`.
"""

import re
from typing import Any, NamedTuple

from injectors.call_kinds import is_lookup, logs_shown, only_prints, searches
from injectors.clients import ANY_CLIENT, Phrases
from injectors.events import ToolCalled
from injectors.options import ToolOptions
from injectors.payload import layers_of_result
from injectors.refusals import doubt
from injectors.shell import script_of
from injectors.signs import EDGE, Verdict, exited
from injectors.signs.codex_frame import frame_of
from injectors.signs.cut_short import COMMAND_TIMED_OUT, if_cut_short
from injectors.signs.declined import by_refusal
from injectors.signs.exit_code import by_exit_code
from injectors.signs.json_process import per_command
from injectors.signs.json_shape import by_shape
from injectors.signs.json_wrappings import before_a_note, value_of, wrapped_text
from injectors.signs.no_hits import exit_1_is_an_answer, found_nothing, grep_printed_nothing
from injectors.signs.red_summary import ends_red
from injectors.signs.running import by_running
from injectors.signs.text_form import by_form
from injectors.values import as_text, pick

_MAX_WRAPPINGS = 3
_MAX_TRAILING_LINES = 5
_ATTACHMENT = re.compile(r"\[attachment \w+\]$")  # Our own stand-in for a picture.
_RUNNERS_CODE = re.compile(r"error:? (?:script|command) |exit status \d", re.I)


class _Reading(NamedTuple):
    """What is known of a result besides its text."""

    phrases: Phrases
    tool: str
    script: str
    trusts_forms: bool
    depth: int = 0

    def deeper(self) -> "_Reading":
        return self._replace(depth=self.depth + 1)


def judge(
    text: str,
    is_error: bool | None,
    options: ToolOptions,
    call: ToolCalled | None = None,
    phrases: Phrases = ANY_CLIENT,
) -> Verdict:
    """The verdict on a result, given its call where that is known, and the phrases of the client that sent it."""
    bare = _unframed(text, phrases)
    # With `is_error: false` the client vouches for it, so what reads like an error is the tool's output. But many
    # clients only mean that nothing was raised, so an exit code or an error object still counts.
    trusts_forms = is_error is not False or bare in phrases.unflagged_failures
    reading = _Reading(phrases, call.name if call else "", script_of(call) if call else "", trusts_forms)
    verdict = _by_text(bare, reading)
    if _is_vouched_for(text, verdict, is_error, options):
        return verdict._replace(outcome="ok", label="", detail="")
    is_flagged = is_error and verdict.outcome in ("ok", "returned")
    if is_flagged or (not verdict.failed and any(pattern.search(text) for pattern in options.failure_patterns)):
        verdict = verdict._replace(outcome="failed", label="", detail=verdict.output, job="")
    if verdict.outcome == "ok" and (options.success_when or _is_in_doubt(text, verdict, call)):
        return verdict._replace(outcome="returned")
    return if_cut_short(verdict, call) if verdict.failed and call else verdict


def _by_text(text: str, reading: _Reading) -> Verdict:
    """The verdict before the client's flag and the tool's options are heard."""
    verdict = _with_its_command(_read(text, reading), reading)
    if verdict.failed and _is_a_logs_text(text, verdict, reading):
        verdict = Verdict("returned", output=text)
    if verdict.outcome in ("ok", "returned") and _has_no_hits(verdict, reading):
        return verdict._replace(outcome="empty")
    return verdict


def _unframed(text: str, phrases: Phrases) -> str:
    if heading := phrases.result_headings.match(text):
        text = text[heading.end() :]
    text = text.strip()
    if text.endswith("</system-reminder>"):
        text = text.rpartition("\n<system-reminder>")[0].rstrip() or text
    for _ in range(_MAX_TRAILING_LINES):
        start = text.rfind("\n") + 1
        if not phrases.result_trailers.match(text, start) and not _ATTACHMENT.match(text, start):
            break
        text = text[:start].rstrip()
    return text


def _read(text: str, reading: _Reading) -> Verdict:
    phrases, may_unwrap = reading.phrases, reading.depth < _MAX_WRAPPINGS
    if frame := frame_of(text):
        if frame.job:
            return Verdict("running", output=frame.output, job=frame.job)
        if frame.exit_code is not None:
            return exited(frame.exit_code, frame.output)
        if may_unwrap:
            return _read(frame.output.strip(), reading.deeper())
    if found := by_refusal(text, phrases, reading.trusts_forms) or by_running(text, phrases):
        return found
    if text.startswith(("{", "[", '"')) and (value := value_of(text)) is not None:
        return _read_value(value, text, reading)
    if found := by_exit_code(text, phrases):
        return Verdict("returned", output=text) if _printed_its_own_code(text, reading) else found
    if may_unwrap and (noted := before_a_note(text)):
        return _read(noted, reading.deeper())
    return (_by_wording(text, reading) if reading.trusts_forms else None) or Verdict("returned", output=text)


def _by_wording(text: str, reading: _Reading) -> Verdict | None:
    prints = only_prints(reading.script)
    if found := by_form(text, reading.phrases, is_lookup(reading.tool), prints):
        return found._replace(output=text)
    if not prints and _runs_commands(reading) and ends_red(text):
        return Verdict("failed", "", text, text)
    return None


def _printed_its_own_code(text: str, reading: _Reading) -> bool:
    """Whether the client vouches for a script in which a command, and not the client, stated an exit code."""
    if reading.trusts_forms or not reading.script:
        return False
    return "$?" in reading.script or ("|" in reading.script and bool(_RUNNERS_CODE.match(text, text.rfind("\n") + 1)))


def _runs_commands(reading: _Reading) -> bool:
    """A sub-agent's report may quote a red run. Where the call is not known, nothing says that it is one."""
    return bool(reading.script) or not reading.tool or ("test" in reading.tool.lower() and not is_lookup(reading.tool))


def _read_value(value: Any, text: str, reading: _Reading) -> Verdict:
    if reading.depth >= _MAX_WRAPPINGS:
        return by_shape(value, text, reading.tool)
    if (inner := wrapped_text(value)) is not None:
        return _read(inner.strip(), reading.deeper())
    if commands := per_command(value):
        return _read_each(commands, reading.deeper())
    verdict = by_shape(value, text, reading.tool)
    if verdict.outcome == "returned" and isinstance(value, dict) and (part := wrapped_text(value.get("content"))):
        return _read(part.strip(), reading.deeper()._replace(trusts_forms=False)) if "isError" in value else verdict
    if verdict.failed and (verdict.exit_code is None or verdict.exit_code < 0):
        return _without_a_code(verdict, text, reading)
    if verdict.outcome == "ok" and (live := by_running(verdict.output, reading.phrases)):
        return live._replace(job=live.job or verdict.job)
    return verdict if verdict.outcome == "running" else verdict._replace(job="")


def _without_a_code(failed: Verdict, text: str, reading: _Reading) -> Verdict:
    """An error object may hold a refusal or an exit code in words, or be a file that the command printed."""
    if refusal := by_refusal(failed.detail, reading.phrases, True):
        return refusal
    if failed.output != text and (stated := by_exit_code(failed.output, reading.phrases)) and stated.failed:
        return stated
    if failed.output == text and not reading.trusts_forms and only_prints(reading.script):
        return Verdict("returned", output=text)
    return failed._replace(job="")


def _read_each(commands: list[tuple[str, dict[str, Any]]], reading: _Reading) -> Verdict:
    """The gravest of the commands' verdicts, with the output of them all."""
    verdicts = []
    for command, member in commands:
        own = reading._replace(script=command) if reading.script and command else reading
        verdicts.append(_with_its_command(_read_value(member, as_text(member), own), own))
    order = ("failed", "declined", "running", "returned", "ok", "empty")
    gravest = min(verdicts, key=lambda verdict: order.index(verdict.outcome))
    return gravest._replace(output="\n".join(verdict.output for verdict in verdicts))


def _with_its_command(verdict: Verdict, reading: _Reading) -> Verdict:
    """Corrects an exit code by what is known of the command: grep's 1 is an answer, and a pipe hides a failure."""
    script, output = reading.script, verdict.output
    if verdict.failed and verdict.exit_code == 1 and exit_1_is_an_answer(script, verdict.detail):
        return Verdict("empty", output=output, exit_code=1)
    if verdict.outcome == "ok" and (script or verdict.exit_code == 0):
        hides_a_code = "|" in script or ";" in script
        if (ends_red(output) and not only_prints(script)) or (
            hides_a_code and by_form(output, reading.phrases, prints=only_prints(script))
        ):
            return verdict._replace(outcome="returned")
    return verdict


def _is_a_logs_text(text: str, verdict: Verdict, reading: _Reading) -> bool:
    """`cat error.log` prints failures that are not its own. Its own has an exit code, or names the file."""
    if not (logs := logs_shown(reading.script)):
        return False
    if verdict.exit_code is not None:
        return not reading.trusts_forms and reading.tool in reading.phrases.flagging_shells
    is_its_own = any(name in text[:EDGE] or name in text[-EDGE:] for name in logs) or COMMAND_TIMED_OUT.search(text)
    by_client = reading.phrases.failure_openings.match(text) or reading.phrases.failure_endings.match(
        text, text.rfind("\n") + 1
    )
    return not is_its_own and not by_client


def _has_no_hits(verdict: Verdict, reading: _Reading) -> bool:
    output = verdict.output
    if len(output) > EDGE or not (reading.script or searches(reading.tool)):
        return False
    if reading.phrases.empty_results.fullmatch(output):
        return True
    if reading.script:
        return verdict.exit_code is None and grep_printed_nothing(reading.script, output)
    return found_nothing(output)


def _is_vouched_for(text: str, verdict: Verdict, is_error: bool | None, options: ToolOptions) -> bool:
    """Whether the tool's own options call the result a success."""
    if not (path := options.success_when):
        return any(pattern.search(text) for pattern in options.success_patterns)
    if is_error or verdict.outcome == "declined":
        return False
    values = list(layers_of_result(text, verdict.output))
    if not pick(path, {}):
        return any(pick(path, value) for value in values)
    # A condition such as `status != 'failed'` also holds of a wrapping, and of an error that has no status.
    objects = [value for value in values if isinstance(value, dict | list)]
    return bool(objects) and not verdict.failed and all(pick(path, value) for value in objects)


def _is_in_doubt(text: str, verdict: Verdict, call: ToolCalled | None) -> bool:
    """`{"success": true, "status": "pending_approval"}` says only that the request was taken."""
    return bool(call and verdict.exit_code is None and not script_of(call) and doubt(call, text, verdict.output))
