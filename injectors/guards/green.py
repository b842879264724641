"""`checks.green` at the moment when a call would run, after what comes before it in its reply and its script."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from injectors.base import View
from injectors.calls import Call, changes_by_tool, files_of_inline_program, is_inline_program
from injectors.checks import Check, CheckRun, checks_of, covers, settles
from injectors.guards.commands import CommandPattern
from injectors.options import StatusOptions
from injectors.sections import CheckRuns
from injectors.shell import REPEATS, Commands, changes_code, is_code, known_before, located, resolved
from injectors.text import excerpt

_MAX_PLACES = 20
_MAX_CHECKS = 8
_MAX_EARLIER = 50  # Past these the work would grow with their square, and the model is told to wait for results.


def is_green_for(
    call: Call,
    patterns: Sequence[CommandPattern],
    earlier: Sequence[Call],
    state: CheckRuns,
    view: View,
    options: StatusOptions,
) -> bool:
    """A check that has not ended counts only where the command cannot run unless it passes: `pytest && git commit`."""
    cwd = view.cwd
    if len(earlier) > _MAX_EARLIER:
        return False
    for each in earlier:
        if each.delegates_work or (each.is_to_an_editor and each.edits and _edits_code(each, cwd)):
            state = _outdated(state)
        elif each.script and each.effect != "looks":
            state = _after(each, each.commands, state, cwd, options)
    if not patterns:
        return state.is_green
    places = [at for at, each in enumerate(call.commands) if any(pattern.matches(each) for pattern in patterns)]
    reached = (each for each in call.reach.commands if not each.starts_another)
    is_hidden = sum(any(pattern.matches(each) for pattern in patterns) for each in reached) > len(places)
    if is_hidden or not 0 < len(places) <= _MAX_PLACES:  # As in `eval`. It may come at any point.
        return state.is_green and _after(call, call.reach.commands, state, cwd, options).is_green
    known = known_before(call.commands, obeys_errexit=call.name not in view.phrases.shells_without_errexit)
    ran = ((call.commands if REPEATS in known[at] else call.commands[:at], known[at]) for at in places)
    return all(_after(call, commands, state, cwd, options, passed).is_green for commands, passed in ran)


def _after(
    call: Call, commands: Commands, state: CheckRuns, cwd: str, options: StatusOptions, passed: Container[object] = ()
) -> CheckRuns:
    """Any of the commands may have run. `passed` has the indexes of those that have surely succeeded."""
    writes_inline = any(is_code(path, cwd) for path in files_of_inline_program(call.script))
    checks: list[tuple[int, Check]] = []
    for at, (command, directory) in enumerate(located(commands, resolved(call.directory, cwd))):
        if changes_code(command, cwd) or (writes_inline and is_inline_program(command)):
            state, checks = _outdated(state), []
        else:
            checks += [(at, each) for each in checks_of(command, excerpt(directory, 200), options.check_commands)]
    runs = state.runs
    for at, check in checks[:_MAX_CHECKS]:
        new = CheckRun(check, "passed", state.swapped_at)
        if at in passed:
            runs = [*(old for old in runs if not (covers(new, old) or settles(new, old))), new]
        elif not any(old.check == check and old.outcome == "passed" and not old.edits for old in runs):
            runs = [*runs, replace(new, outcome="failed")]  # For all we know.
    state = replace(state, runs=runs)
    return state if all(at in passed for at, _ in checks[_MAX_CHECKS:]) else _outdated(state)


def _outdated(state: CheckRuns) -> CheckRuns:
    return replace(state, runs=[replace(run, edits=1) for run in state.runs])


def _edits_code(call: Call, cwd: str) -> bool:
    paths = (resolved(change.path, cwd) for change in changes_by_tool(call.name, call.arguments))
    return call.tool.has_file_paths and any(is_code(path, cwd) for path in paths)
