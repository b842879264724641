"""What can be known of a client. Each pattern is a regular expression, matched at the start of a text or line."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from injectors.options import PlanShape

# Not `||`, which passes over an empty list.
WHOLE_LIST = PlanShape(
    items="not_null(todos, plan, task_list, todoList)",
    content="content || step || title || description || task || text",
)
"""The usual plan tool: each call gives the whole list, under one of the usual names."""


class CreatesItem(NamedTuple):
    """A plan tool that adds one item, whose id only its result gives."""

    shape: PlanShape
    id_in_result: str
    """A pattern for the start of the result as it came, whose first group is the id."""


class ListsItems(NamedTuple):
    """A plan tool that changes nothing, and whose result says how items stand."""

    item: str
    """A pattern for one item, from the start of a line, with the groups `id`, `status` and `content`."""
    none_left: str = ""
    """For a tool that lists every item, its whole result when there is none."""


class InnerCall(NamedTuple):
    """A call that a script made, with the result that the tool gives when it is called directly."""

    name: str
    arguments: Any
    result: str
    is_error: bool | None = None


UNKNOWN: Any = object()
"""Stands for a value that a script computes."""


class PossibleCall(NamedTuple):
    """A call that a script may make."""

    name: str
    """Empty where it may be any tool."""
    arguments: Any
    may_repeat: bool


PlanTool = PlanShape | CreatesItem | ListsItems


class ScriptTool(NamedTuple):
    """A tool whose argument is a script, which calls the client's other tools."""

    name: str
    calls: Callable[[str, Sequence[str]], list[InnerCall] | None]
    """From a script and its result's pieces to the calls that it made; None where any of that is in doubt."""
    plan: Callable[[str, str], Any]
    """For where that is in doubt: from a script and its result to the arguments of its last plan call, or None."""
    possible_calls: Callable[[str], list[PossibleCall]]
    """For guards, which judge a script before it runs."""


@dataclass(frozen=True, kw_only=True)
class Client:
    name: str

    recognised_by: Mapping[str, str] = field(default_factory=dict)
    """By header, a pattern for its value, in any case. To a request with one, no other client's phrases apply."""
    id_header: str = ""
    """Names the conversation. Any `x-…-session-id` is taken for one without being listed here."""
    subagent_header: str = ""
    """Names the sub-agent, where several share the id."""
    parent_header: str = ""
    """Names the conversation whose history this one has inherited."""
    window_header: str = ""
    """Changes when the client compacts."""
    is_summariser: Callable[[Mapping[str, str]], bool] | None = None
    """Tells from a request's headers that it asks for a summary."""
    flagging_shell: str = ""
    """Its shell tool, where that flags every exit code but 0, so that `is_error: false` stands for exit 0."""
    ignores_errexit: bool = False
    """Its shell tool runs a script as `eval SCRIPT && ...`, where `set -e` does nothing."""

    notes: tuple[str, ...] = ()
    """The client's own texts in the user's role, which are never quoted as the user's."""
    loose_notes: tuple[str, ...] = ()
    """Notes that a person could write too. They count where the request names this client, or where they follow a
    reply that calls a tool in text."""
    summary_requests: tuple[str, ...] = ()
    """The texts with which it asks for the history to be summarised."""
    summaries: tuple[str, ...] = ()
    """The texts that then stand for that history."""
    loose_summaries: tuple[str, ...] = ()
    """Summaries that a person could write too. They count only where they replace a named conversation's history."""
    user_wrappers: tuple[str, ...] = ()
    """What it puts around the user's words, which are a pattern's groups."""
    interjections: tuple[str, ...] = ()
    """The whole of a reminder or system message that brings the user's words, which are a pattern's only group."""
    user_replies: tuple[str, ...] = ()
    """A result that brings the user's words, as after a refusal. They are a pattern's only group."""
    assignments: tuple[str, ...] = ()
    """A message from another agent that gives this one its task, which is a pattern's only group."""

    result_headings: tuple[str, ...] = ()
    """What it puts before every result, good or bad."""
    result_trailers: tuple[str, ...] = ()
    """The lines that it puts after every result."""
    failure_openings: tuple[str, ...] = ()
    """How the results of its failed calls begin, in any case."""
    failure_endings: tuple[str, ...] = ()
    """The last lines of such results."""
    unflagged_failures: tuple[str, ...] = ()
    """Whole results, as plain text, that are failures although it sends them with `is_error: false`. For that
    flag only: they must match `failure_openings` too."""
    declined_openings: tuple[str, ...] = ()
    """How a result begins, in any case, when the user or a policy has said no."""
    cancelled_openings: tuple[str, ...] = ()
    """How it begins when the call never ran, as after a sibling's failure."""
    empty_results: tuple[str, ...] = ()
    """Whole results of a search without hits."""
    running_openings: tuple[str, ...] = ()
    """How a result begins while the process lives on. A pattern's only group, if it has one, is the job's id."""
    running_lines: Mapping[str, str] = field(default_factory=dict)
    """A line anywhere in such a result: by the plain words that open it, the pattern of its rest."""
    exit_code_statements: tuple[str, ...] = ()
    """Found at the start of any line near either end of a result. A pattern's only group is the exit code."""
    framing_lines: tuple[str, ...] = ()
    """The lines in a failed result that say nothing of the cause."""

    plan_tools: Mapping[str, PlanTool] = field(default_factory=dict)
    """By name. Case, underscores and an MCP prefix do not count."""
    script_tool: ScriptTool | None = None
    environment_statements: Mapping[str, str] = field(default_factory=dict)
    """By fact, a pattern that is found anywhere in a prompt, and whose only group is the value. The last one wins."""
    directory_resets: tuple[str, ...] = ()
    """What its shell's result says, anywhere, when a `cd` did not last, or when the end that would say so is cut."""

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self) if each.default == ()):
            if isinstance(patterns := getattr(self, name), str):
                raise ValueError(f"the client {self.name}: {name} must be a tuple; is a comma missing?")
            for pattern in patterns if name != "unflagged_failures" else ():
                try:
                    re.compile(f"|(?:{pattern})")  # As it will stand among the others.
                except re.error as error:
                    raise ValueError(
                        f"the client {self.name}: {name} has the bad pattern {pattern!r}: {error.msg}"
                    ) from error
