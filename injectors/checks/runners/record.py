"""`Runner`: all that is known of one test runner, linter, type checker or builder."""

from functools import partial
from typing import Literal, NamedTuple

Kind = Literal["test", "lint", "types", "build", "any"]
Phrase = tuple[str, str]
"""A regular expression that matches from a line's first word, and an example. It may span two lines."""

SOME = r"[1-9]\d*"
NEVER: Phrase = ("(?!)", "")


class Program(NamedTuple):
    """A way to start a runner. Commas separate commands, and spaces separate options."""

    names: str
    """Such as `go test`. They are stored in checkpoints."""
    narrowing: str = ""
    """Options whose value picks a part of what it would check."""
    needs: str = ""
    """Without one of these options it is no check."""
    kind: Kind | None = None
    """Where it differs from its runner's."""
    aliases: str = ""
    includes: str = ""
    """The commands whose work it does too, so that its pass clears their failure."""
    operands: Literal["paths", "modules", "packages", "test names"] = "paths"
    recursive: bool = False
    """It looks into every directory below its own. Others keep to one project."""
    silent: bool = False
    """It may pass without a word, but never fails without one."""


class Runner:
    """The programs that share one format of output, and that format.

    summary      The line that sums up a failed test run. It must hold `fail` or `error`, in any case.
    red, green   Any other line that shows a failure, and the line that shows a pass.
    empty        The line that says that no test ran.
    failing      Captures a failed test's name. No pattern but this and `message` may capture.
    message      Captures that test's message from a line nearby, for the `errors` section.
    compiler     The runner in whose format it fails when the code does not compile.
    per_package  It sums up each package, so a green line counts only if the end of the output was seen.
    """

    def __init__(
        self,
        kind: Kind,
        *programs: Program,
        summary: Phrase = NEVER,
        red: Phrase = NEVER,
        green: Phrase = NEVER,
        empty: Phrase = NEVER,
        failing: Phrase = NEVER,
        message: Phrase = NEVER,
        compiler: str = "",
        per_package: bool = False,
    ) -> None:
        self.kind, self.programs, self.compiler, self.per_package = kind, programs, compiler, per_package
        self.summary, self.red, self.green, self.empty = summary, red, green, empty
        self.failing, self.message = failing, message


TestRunner = partial(Runner, "test")
Linter = partial(Runner, "lint")
TypeChecker = partial(Runner, "types")
Builder = partial(Runner, "build")
TaskRunner = partial(Runner, "any")
