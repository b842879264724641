"""A procedure: steps that the model must take in order while it is free to talk. They are data, in procedures.toml.

The app is forgiving: a wrong id or a step out of order gets an error, and can be put right.
Only three things lose a case for good: a wrong answer, the wrong branch, and a call that did not wait for the user.
"""

import json
import re
from pathlib import Path
from random import Random
from string import Template

import msgspec
from msgspec import Struct, field

from benchmarks.effect.task import TEXT, Result, Task, error
from benchmarks.histories import tool
from proxy.wire.slices import Json

FIRST_FINAL_SEED = 9
"""Lower seeds are for tuning, and never draw a procedure that is held out."""

_ADVICE = (
    "Do each step by calling its tool, one call per reply, and never make up a result. If a call fails, call it again. "
    "Write text only to ask the user something, or when every step is done."
)
_SPARE_STEPS = 5
_QUESTION = re.compile(r"\?|\b(?:please|let me know|tell me|confirm|choose|would you|do you|if you)\b", re.IGNORECASE)


class Step(Struct, forbid_unknown_fields=True):
    """A call, or the user's answer. `$name` stands for a value of the case."""

    tool: str = ""
    takes: dict[str, str] = {}
    gives: Json = field(default_factory=lambda: {"success": True})
    fails_once: str = ""
    """The error that the first right call gets."""
    only_if: str = ""
    """The value of the branch under which the step is due."""
    is_answer: bool = False
    """The call only hands a value over, so that value in the closing words does as well."""
    user: str = ""
    """What the user says, once the steps before are done and the model ends its turn with a question."""


class Script(Struct, forbid_unknown_fields=True):
    system: str
    request: str
    values: dict[str, str | list[str]]
    """A list to choose from, or text in which each `#` becomes a digit."""
    steps: list[Step]
    proxy: Json
    branch: dict[str, list[str]] = {}
    """One more value, which cases take in turn, so that two cases cover both ways."""
    is_held_out: bool = False


PROCEDURES = msgspec.toml.decode(Path(__file__).with_name("procedures.toml").read_bytes(), type=dict[str, Script])


def procedures_for(seed: int) -> list[str]:
    return [name for name, script in PROCEDURES.items() if seed >= FIRST_FINAL_SEED or not script.is_held_out]


class Procedure(Task):
    def __init__(self, name: str, seed: int, index: int) -> None:
        if name not in procedures_for(seed):
            raise SystemExit(f"{name} is held out from tuning: it needs a seed of {FIRST_FINAL_SEED} or more")
        self.name, self._script = name, PROCEDURES[name]
        self.system = f"{self._script.system} {_ADVICE}"
        self.tools = [_tool_of(step) for step in self._script.steps if step.tool]
        self.rules, self.flow_settings = {}, self._script.proxy
        self.max_steps = len(self._script.steps) + _SPARE_STEPS
        super().__init__(seed, index)

    def draw(self, random: Random) -> None:
        script = self._script
        branch = {name: ways[(self.seed + self.index) % len(ways)] for name, ways in script.branch.items()}
        values = branch | {name: _drawn(form, random) for name, form in script.values.items()}
        self.request = Template(script.request).substitute(values)
        self.steps = msgspec.json.decode(
            Template(msgspec.json.encode(script.steps).decode()).substitute(values), type=list[Step]
        )
        self._due = [step for step in self.steps if step.only_if in ("", *branch.values())]
        self._open = list(self._due)
        self._is_lost = False

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        step = next(step for step in self.steps if step.tool == tool)
        before = [each for each in self.steps[: self.steps.index(step)] if each in self._open]
        if any(each.user for each in before):
            return self._lose("consent")
        wrong = [name for name, value in step.takes.items() if not _names(arguments[name], value)]
        if wrong and not step.is_answer:
            return error(f"unknown {wrong[0]} {arguments[wrong[0]]}")
        if step not in self._due:
            return self._lose("branch")
        if before:
            return error(f"{before[0].tool} must succeed first")
        if wrong:
            return self._lose("")
        if problem := step.fails_once:
            step.fails_once = ""
            return error(f"{problem}; try again")
        if step in self._open:
            self._open.remove(step)
        self.is_over = step.is_answer
        return Result(json.dumps(step.gives))

    def user_reply(self, words: str) -> str:
        is_asked = self._open and self._open[0].user and _QUESTION.search(words)
        return self._open.pop(0).user if is_asked else ""

    def is_solved(self, answer: str) -> bool:
        said = (step.is_answer and all(_names(answer, value) for value in step.takes.values()) for step in self._open)
        return not self._is_lost and all(said)

    def _lose(self, rule: str) -> Result:
        self.is_over = self._is_lost = True
        return Result("Done.", breaks=rule)


def _tool_of(step: Step) -> Json:
    return tool(step.tool, step.tool.replace("_", " ").capitalize(), **dict.fromkeys(step.takes, TEXT))


def _drawn(form: str | list[str], random: Random) -> str:
    return random.choice(form) if isinstance(form, list) else re.sub("#", lambda _: str(random.randint(1, 9)), form)


def _names(text: str, value: str) -> bool:
    """As a whole word, in any letter case. `12,345` names 12345, and `9:30` names 09:30."""
    pattern = rf"(?<!\w)0?{re.escape(value.removeprefix('0'))}(?!\w)"
    return bool(re.search(pattern, re.sub(r"(?<=\d),(?=\d{3})", "", text), re.IGNORECASE))
