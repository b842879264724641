"""Decides which of the seven outcomes a tool result has.

Only its flag, its exit code, its top-level JSON shape and the form of its first or last lines count. A word somewhere
inside does not: most results that mention an error are source code, logs or search hits. Without evidence either way,
a result has only `returned`.
"""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from injectors.calls import Call
from injectors.checks import ends_red
from injectors.clients import ANY_CLIENT, Phrases, script_tool_of
from injectors.options import ToolOptions
from injectors.results.doubt import doubt
from injectors.results.json_value import before_a_note, layers_of_result, value_of, wrapped_text
from injectors.results.signs import EDGE, Verdict
from injectors.results.signs.exit_code import by_exit_code, by_frame
from injectors.results.signs.json_form import by_shape, per_command
from injectors.results.signs.no_hits import exit_1_is_an_answer, found_nothing, grep_printed_nothing
from injectors.results.signs.text_form import by_form, ends_in_giving_up
from injectors.results.signs.unfinished import by_refusal, by_running, if_cut_short, says_command_timed_out
from injectors.text import as_text, pick

_MAX_WRAPPINGS = 3
_MAX_TRAILING_LINES = 5
_ATTACHMENT = re.compile(r"\[attachment \w+\]$")  # Our own stand-in for a picture.
UNKNOWN_CALL = Call("", "", {}, "")
_RUNNING = frozenset("run exec execute eval python code script shell bash sandbox interpreter terminal".split())
_RUNNERS_CODE = re.compile(r"error:? (?:script|command) |exit status \d", re.I)


class _Context(Struct):
    """What is known of a result besides its text."""

    phrases: Phrases
    call: Call
    trusts_forms: bool
    depth: int = 0

    def deeper(self) -> "_Context":
        return replace(self, depth=self.depth + 1)


def judge(
    text: str,
    is_error: bool | None,
    options: ToolOptions,
    call: Call = UNKNOWN_CALL,
    phrases: Phrases = ANY_CLIENT,
) -> Verdict:
    """The verdict on a result, given its call where that is known, and the phrases of the client that sent it.

    An `ok` is only what the result claims. Few readers need more, and `is_confirmed` tells them.
    """
    bare = _unframed(text, phrases)
    # With `is_error: false` the client vouches for it, so what reads like an error is the tool's output. But many
    # clients only mean that nothing was raised, so an exit code or an error object still counts.
    trusts_forms = is_error is not False or bare in phrases.unflagged_failures
    verdict = _by_text(bare, _Context(phrases, call, trusts_forms))
    if (options.success_when or options.success_patterns) and _is_vouched_for(text, verdict, is_error, options):
        return replace(verdict, outcome="ok", label="", detail="", is_vouched_for=True)
    is_flagged = is_error and verdict.outcome in ("ok", "returned")
    if is_flagged or (options.failure_patterns and not verdict.failed and _matches(options.failure_patterns, text)):
        verdict = replace(verdict, outcome="failed", label="", detail=verdict.output, job="")
    if verdict.outcome == "ok" and script_tool_of(call):  # That a script ran to its end says nothing of its calls.
        return replace(verdict, outcome="returned", exit_code=None)
    return if_cut_short(verdict, call) if verdict.failed and call.name else verdict


def is_confirmed(ok: Verdict, text: str, options: ToolOptions, call: Call, phrases: Phrases) -> bool:
    """`{"success": true, "status": "pending_approval"}` says only that the request was taken."""
    if ok.is_vouched_for:
        return True
    if options.success_when or _hides_a_failure(ok, call, phrases):
        return False
    return not (call.name and ok.exit_code is None and not call.script and doubt(call, text, ok.output))


def _hides_a_failure(ok: Verdict, call: Call, phrases: Phrases) -> bool:
    """`pytest | tail` exits 0, whatever the tests did."""
    if not call.script and ok.exit_code != 0:
        return False
    if not call.only_prints and ends_red(ok.output):
        return True
    return ("|" in call.script or ";" in call.script) and bool(by_form(ok.output, phrases, prints=call.only_prints))


def _by_text(text: str, context: _Context) -> Verdict:
    """The verdict before the client's flag and the tool's options apply."""
    verdict = _read(text, context)
    if verdict.failed:
        verdict = _unless_an_answer(verdict, context.call)
        if verdict.failed and _is_a_logs_text(text, verdict, context):
            verdict = Verdict("returned", output=text)
    if verdict.outcome in ("ok", "returned") and len(verdict.output) <= EDGE and _has_no_hits(verdict, context):
        return replace(verdict, outcome="empty")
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


def _read(text: str, context: _Context) -> Verdict:
    phrases, may_unwrap = context.phrases, context.depth < _MAX_WRAPPINGS
    if framed := by_frame(text):
        if framed.outcome != "returned":
            return framed
        if may_unwrap:
            return _read(framed.output.strip(), context.deeper())
    if found := by_refusal(text, phrases, context.trusts_forms) or by_running(text, phrases):
        return found
    may_be_json = text.startswith(("{", "[", '"'))
    if may_be_json and (value := value_of(text)) is not None:
        return _read_value(value, text, context)
    if found := by_exit_code(text, phrases, context.trusts_forms and _runs_something(context.call)):
        return Verdict("returned", output=text) if _printed_its_own_code(text, context) else found
    if may_be_json and may_unwrap and (noted := before_a_note(text)):
        return _read(noted, context.deeper())
    return (_by_wording(text, context) if context.trusts_forms else None) or Verdict("returned", output=text)


def _by_wording(text: str, context: _Context) -> Verdict | None:
    prints = bool(context.call.script) and context.call.only_prints
    if found := by_form(text, context.phrases, context.call.tool.is_lookup, prints):
        return replace(found, output=text)
    gave_up = context.call.script and ends_in_giving_up(text)
    if not prints and (gave_up or (_runs_commands(context) and ends_red(text))):
        return Verdict("failed", "", text, text)
    return None


def _printed_its_own_code(text: str, context: _Context) -> bool:
    """Whether the client vouches for a script in which a command, and not the client, stated an exit code."""
    if context.trusts_forms or not context.call.script:
        return False
    return "$?" in context.call.script or (
        "|" in context.call.script and bool(_RUNNERS_CODE.match(text, text.rfind("\n") + 1))
    )


def _runs_something(call: Call) -> bool:
    return not call.only_prints if call.script else not call.tool.is_lookup and not _RUNNING.isdisjoint(call.tool.words)


def _runs_commands(context: _Context) -> bool:
    """A sub-agent's report may quote a red run. Where the call is not known, nothing says that it is one."""
    return (
        bool(context.call.script)
        or not context.call.name
        or ("test" in context.call.name.lower() and not context.call.tool.is_lookup)
    )


def _read_value(value: Any, text: str, context: _Context) -> Verdict:
    if context.depth >= _MAX_WRAPPINGS:
        return by_shape(value, text, context.call.tool)
    if (inner := wrapped_text(value)) is not None:
        return _read(inner.strip(), context.deeper())
    if commands := per_command(value):
        return _read_each(commands, context.deeper())
    verdict = by_shape(value, text, context.call.tool)
    if verdict.outcome == "returned" and isinstance(value, dict) and (part := wrapped_text(value.get("content"))):
        return _read(part.strip(), replace(context.deeper(), trusts_forms=False)) if "isError" in value else verdict
    if verdict.failed and (verdict.exit_code is None or verdict.exit_code < 0):
        return _without_a_code(verdict, text, context)
    if verdict.outcome == "ok" and (live := by_running(verdict.output, context.phrases)):
        return replace(live, job=live.job or verdict.job)
    return verdict if verdict.outcome == "running" else replace(verdict, job="")


def _without_a_code(failed: Verdict, text: str, context: _Context) -> Verdict:
    """An error object may hold a refusal or an exit code in words, or be a file that the command printed."""
    if refusal := by_refusal(failed.detail, context.phrases, True):
        return refusal
    if failed.output != text and (stated := by_exit_code(failed.output, context.phrases)) and stated.failed:
        return stated
    if failed.output == text and not context.trusts_forms and context.call.only_prints:
        return Verdict("returned", output=text)
    return replace(failed, job="")


def _read_each(commands: list[tuple[str, dict[str, Any]]], context: _Context) -> Verdict:
    """The gravest of the commands' verdicts, with the output of them all."""
    verdicts = []
    for command, member in commands:
        call = Call("", context.call.name, {"command": command}, "") if context.call.script and command else None
        own = replace(context, call=call or context.call)
        verdict = _unless_an_answer(_read_value(member, as_text(member), own), own.call)
        is_in_doubt = verdict.outcome == "ok" and _hides_a_failure(verdict, own.call, own.phrases)
        verdicts.append(replace(verdict, outcome="returned") if is_in_doubt else verdict)
    order = ("failed", "declined", "running", "returned", "ok", "empty")
    gravest = min(verdicts, key=lambda verdict: order.index(verdict.outcome))
    return replace(gravest, output="\n".join(verdict.output for verdict in verdicts))


def _unless_an_answer(verdict: Verdict, call: Call) -> Verdict:
    """Exit 1 from grep or diff is no failure."""
    if verdict.exit_code == 1 and verdict.failed and exit_1_is_an_answer(call, verdict.detail):
        return Verdict("empty", output=verdict.output, exit_code=1)
    return verdict


def _is_a_logs_text(text: str, verdict: Verdict, context: _Context) -> bool:
    """`cat error.log` prints failures that are not its own. Its own has an exit code, or names the file."""
    if not (logs := context.call.logs_shown):
        return False
    if verdict.exit_code is not None:
        return not context.trusts_forms and context.call.name in context.phrases.flagging_shells
    is_its_own = any(name in text[:EDGE] or name in text[-EDGE:] for name in logs) or says_command_timed_out(text)
    by_client = context.phrases.failure_openings.match(text) or context.phrases.failure_endings.match(
        text, text.rfind("\n") + 1
    )
    return not is_its_own and not by_client


def _has_no_hits(verdict: Verdict, context: _Context) -> bool:
    output = verdict.output
    if not (context.call.script or context.call.tool.searches):
        return False
    if context.phrases.empty_results.fullmatch(output):
        return True
    if context.call.script:
        return verdict.exit_code is None and grep_printed_nothing(context.call, output)
    return found_nothing(output)


def _is_vouched_for(text: str, verdict: Verdict, is_error: bool | None, options: ToolOptions) -> bool:
    """Whether the tool's own options call the result a success."""
    if not (path := options.success_when):
        return _matches(options.success_patterns, text)
    if is_error or verdict.outcome == "declined":
        return False
    values = list(layers_of_result(text, verdict.output))
    if not pick(path, {}):
        return any(pick(path, value) for value in values)
    # A condition such as `status != 'failed'` also holds of a wrapping, and of an error that has no status.
    objects = [value for value in values if isinstance(value, dict | list)]
    return bool(objects) and not verdict.failed and all(pick(path, value) for value in objects)


def _matches(patterns: tuple[re.Pattern[str], ...], text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)
