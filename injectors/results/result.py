"""`Result`: the one reader of a tool's result. Beyond how it ended, a field is worked out when it is first used."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from injectors.calls import MAX_CHANGES, Call, Change, changes_by_shell, changes_by_tool, files_reported_changed
from injectors.checks import (
    Conclusion,
    Evidence,
    ScriptCheck,
    all_pass,
    checks_in,
    conclusions_of,
    ends_red,
    read_output,
)
from injectors.clients import ANY_CLIENT, CLIENTS, CreatesItem, ListsItems, Phrases, any_of, script_tool_of
from injectors.options import StatusOptions
from injectors.results.digest import digest_without_ids, is_stub, result_digest
from injectors.results.doubt import doubt, refuses_plan
from injectors.results.failure import Failure, describe
from injectors.results.json_value import layers_of_result
from injectors.results.signs import Outcome
from injectors.results.signs.unfinished import JobStatus, job_status
from injectors.results.verdict import is_confirmed, judge
from injectors.shell import may_change_files, resolved
from injectors.text import as_text, lazy

_MAX_PATH_CHARS = 300
_EDGE_CHARS = 2000
_LISTING_CHARS = 200_000
_OUR_TAG = re.compile(r"<\s{0,3}/?\s{0,3}agent_status", re.I)
_DID_NOT_WRITE = re.compile(
    r"^(?:g?sed|tee|mkdir|rm|mv|cp):|^(?:cat|cd|\(eval\)|(?:/\w+)*/?(?:ba|z|da)?sh):.{0,300}"
    r"(?:o such file|denied|not permitted|Read-only|can't cd|cannot create|syntax error|parse error|unexpected EOF)",
    re.M,
)
_DID_NOT_FINISH = re.compile(r"<tool_use_error>|timed out|interrupted|aborted|hook error|blocked by|invalid argu", re.I)
_CHANGED_NOTHING = re.compile(r"^(?:\d+ files? left unchanged|Already (?:up.to.date|on ')|No local changes)", re.M)
_FILE_OF_INSTRUCTIONS = re.compile(
    r"(?:SKILL|AGENTS?|CLAUDE|GEMINI|QWEN)(?:\.local|\.override)?\.md|[-.]instructions\.md|\.(?:cursor|cline)rules"
    r"|\.(?:claude|cursor)[/\\]+rules|\bskills[/\\][^\s\"']{1,200}\.md"
)
# A loaded skill, or a folder's instructions that the client has added to a file from there.
_INSTRUCTIONS = [
    re.compile(pattern)  # Apart, because `re` finds a pattern that opens with a literal many times faster.
    for pattern in (
        r"<(?:activated_)?skill(?:[_-]content|[_-]context)?[\s>]", "Base directory for this skill:",
        r"Instructions from: [^\n]{1,300}\.md\b", r"Contents of [^\n]{1,300}\.md\b", "Newly Discovered Project Context",
    )
]  # fmt: skip
_SUM = re.compile(r"amount|price|quantity|qty|pay(?!load)|transfer|refund|charge|withdraw|purchase", re.I)
_WAS_RESET = any_of(client.directory_resets for client in CLIENTS)


class Result:
    """A call with what came back."""

    def __init__(
        self,
        call: Call,
        text: str,
        is_error: bool | None,
        options: StatusOptions,
        phrases: Phrases = ANY_CLIENT,
        *,
        cwd: str = "",
        seconds: float | None = None,
    ) -> None:
        self.call, self.text = call, text
        self.is_error = is_error
        """The client's own flag, where it sent one."""
        self.cwd = cwd
        """The agent's directory when it made the call. Empty where that is not known."""
        self.seconds = seconds
        """From the end of the reply to the next request, where that timed this call alone."""
        self._options, self._phrases = options, phrases
        self.tool_options = options.tool(call.name)
        self._verdict = verdict = judge(text, is_error, self.tool_options, call, phrases)
        self.failed = verdict.failed
        """The outcome is `failed`, or `unknown` after an error."""
        self.is_declined, self.is_running = verdict.outcome == "declined", verdict.outcome == "running"
        self.output = verdict.output
        """The text without the client's frame and wrappings: what the command printed, or the tool gave."""
        self.exit_code = verdict.exit_code
        self.job = verdict.job
        """The id of the process or job that is `running`, where the result gives one."""

    @lazy
    def outcome(self) -> Outcome:
        """To tell `ok` from `returned` takes a second reading, which `failed` and the like do without."""
        if self._verdict.outcome != "ok":
            return self._verdict.outcome
        return (
            "ok" if is_confirmed(self._verdict, self.text, self.tool_options, self.call, self._phrases) else "returned"
        )

    @lazy
    def failure(self) -> Failure | None:
        """Why it `failed`."""
        return describe(self._verdict, self._phrases) if self.failed else None

    @property
    def may_be_miswritten(self) -> bool:
        """Its failure may lie in its arguments. A "corrected" sum is another payment, and a command gets `--force`."""
        call = self.call
        is_risky = call.script or _SUM.search(" ".join([call.name, *call.named_arguments]))
        return bool(call.arguments and self.failure and not (self.failure.frame or is_risky))

    @property
    def has_ended(self) -> bool:
        return self._verdict.outcome not in ("unknown", "running")

    @property
    def found_nothing(self) -> bool:
        return self._verdict.outcome == "empty"

    @property
    def was_cancelled(self) -> bool:
        """It was `declined` because a sibling failed, and not because someone said no."""
        return self.is_declined and self._verdict.label == "cancelled"

    @property
    def is_red(self) -> bool:
        """It ends in the summary of a failed test run, whatever its exit code."""
        return ends_red(self.output or self.text)

    @property
    def instructs(self) -> bool:
        """It tells the model how to work from here on, as a skill or a project's AGENTS.md does."""
        tool = self.call.tool
        names_a_file = not tool.starts_an_agent and _FILE_OF_INSTRUCTIONS.search(as_text(self.call.arguments))
        return bool(tool.gives_instructions or names_a_file or any(each.search(self.text) for each in _INSTRUCTIONS))

    @property
    def imitates_the_block(self) -> bool:
        return "<" in self.text and bool(_OUR_TAG.search(self.text))

    @lazy
    def values(self) -> list[Any]:
        """Its JSON value, and then whatever each wrapping holds."""
        return list(layers_of_result(self.text, self.output))

    def data(self, names: Collection[str]) -> Any:
        """The layer that has one of these members. Without names, the innermost."""
        objects = [layer for layer in self.values if isinstance(layer, dict) and names]
        with_names = [each for each in objects if not each.keys().isdisjoint(names)]
        return (with_names[:1] or objects or self.values or [None])[-1]

    @lazy
    def doubt(self) -> str:
        """What in it says that the action was refused or is pending, such as `status declined`, or nothing."""
        return doubt(self.call, self.text, self.output)

    @property
    def took_effect(self) -> bool:
        """A flow's step, a slot or a requirement may build on it."""
        if self.outcome != "returned":
            return self.outcome == "ok"
        return not self.tool_options.success_when and not self.doubt

    def refuses_plan(self, contents: Iterable[str]) -> bool:
        """Whether a plan tool has turned the update down. `contents` are the items' words, which it may echo."""
        return refuses_plan(self.call, self.text, contents)

    def created_item(self, tool: CreatesItem) -> str:
        """The id that a plan tool has given a new item, or nothing."""
        return created[1] if (created := re.match(tool.id_in_result, self.text)) else ""

    def listed_items(self, tool: ListsItems) -> list[dict[str, str]] | None:
        """The `id`, `status` and `content` of each item that a plan tool lists. None if it is no listing."""
        listed = [found.groupdict() for found in re.finditer(tool.item, self.text[:_LISTING_CHARS], re.M)]
        return listed if listed or (tool.none_left and re.fullmatch(tool.none_left, self.text.strip())) else None

    @property
    def plan_of_script(self) -> Any:
        """For a script whose calls could not be told apart, the arguments of its last plan call, or None."""
        tool = script_tool_of(self.call)
        return tool and tool.plan(self.call.arguments, self.text)

    @lazy
    def digest(self) -> str:
        """Equal for results that differ only in timings and request ids."""
        return result_digest(self.text)

    @property
    def digest_without_ids(self) -> str:
        """Also ignores whatever a short result labels as an id or a moment. Empty where it has no such thing."""
        return digest_without_ids(self.text)

    @property
    def is_stub(self) -> bool:
        """The client sent it instead of a result that equals an earlier one."""
        return is_stub(self.output)

    @lazy
    def changes(self) -> list[Change]:
        """The files that the call surely changed, by their whole paths where the directory is known."""
        call = self.call
        may_change = call.edits if call.is_to_an_editor else call.script and any(map(may_change_files, call.commands))
        if self.is_declined or not may_change:
            return []
        directory, found = resolved(call.directory, self.cwd), []
        if call.is_to_an_editor:
            if call.tool.has_file_paths and self.has_ended and not self.failed:
                named = changes_by_tool(call.name, call.arguments)
                found = [Change(resolved(each.path, directory), each.deleted) for each in named]
        elif not self.failed or (self.exit_code or 0) > 0:
            found = list(
                changes_by_shell(call.script, call.commands, directory, ended=self.has_ended, failed=self.failed)
            )
            if found and _DID_NOT_WRITE.search(self.output[:_EDGE_CHARS]):
                return []
        return [change for change in found[:MAX_CHANGES] if 0 < len(change.path) <= _MAX_PATH_CHARS]

    @lazy
    def possible_changes(self) -> list[str]:
        """The files, folders and patterns that git, a formatter, a program or a sub-agent may have changed."""
        if self.is_declined:
            return []
        if self.call.delegates_work:
            return [resolved(path, self.cwd) for path in files_reported_changed(self.output)]
        if not (self.call.script and self.call.rewrites) or _CHANGED_NOTHING.search(self.output[:_EDGE_CHARS]):
            return []
        return [resolved(path, self.cwd) for path in self.call.rewrites[:MAX_CHANGES]]

    @property
    def moved_to(self) -> str | None:
        """Where a lasting shell is now, from where it was. None if it has stayed, and empty if we lost track."""
        if _WAS_RESET.match(self.text.rstrip().rpartition("\n")[2]):  # Even a script without a `cd` can cause that.
            return ""
        if not (change := self.call.directory_change) or self.is_declined:
            return None
        # Claude Code, whose shell needs no setting, keeps a directory only after exit 0.
        if self.exit_code and self.tool_options.shell_persists is None:
            return None
        complaint = re.search(r"\bcd:.*", self.text)  # `cd nowhere && make; echo done` ends well, and never moved.
        if change.target and self.failed and (change.is_alone or (complaint and change.target in complaint[0])):
            return None
        is_unsure = self.failed or self._verdict.outcome in ("running", "unknown", "empty")
        is_in_doubt = complaint or (is_unsure and self.exit_code is None) or _WAS_RESET.search(self.text)
        return "" if is_in_doubt else change.target

    @property
    def job_started(self) -> str:
        """The id of the job that the call's own command became."""
        return self.job[:64] if self.is_running and self.call.script else ""

    @property
    def job_status(self) -> JobStatus | None:
        """What the answer to a poll or a stop tells of its job, if anything."""
        return job_status(self.call, self.text, self._verdict)

    @lazy
    def checks(self) -> list[ScriptCheck]:
        """The tests, lints and builds in the call's script."""
        call = self.call
        if not call.script or self.is_declined:
            return []
        return checks_in(call.script, call.commands, resolved(call.directory, self.cwd), self._options.check_commands)

    def evidence_of(self, checks: list[ScriptCheck]) -> Evidence:
        """What its output shows of these checks. For a poll, they are those of the call that started the job."""
        return read_output(self.output, [each.check for each in checks])

    def conclusions_of(self, checks: list[ScriptCheck], evidence: Evidence) -> list[Conclusion | None]:
        """How each of these checks ended, given all that their outputs have shown."""
        code = self.exit_code
        if code is None and not self.failed and self.is_error is False:
            code = 0 if self.call.name in self._phrases.flagging_shells else None  # It would have flagged any other.
        elif code is None and self.failed and self.is_error and not _DID_NOT_FINISH.search(self.text[:_EDGE_CHARS]):
            code = 1
        ends = f"{self.output[-_EDGE_CHARS:]}\n{self.text[-_EDGE_CHARS:]}"
        return conclusions_of(checks, evidence, code if self.has_ended else None, ends)

    def shows_passing(self, tests: list[str]) -> bool:
        return all_pass(tests, self.output)
