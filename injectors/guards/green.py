"""`checks.green` at the moment when a call would run, after what comes before it in its reply and its script."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from injectors.calls import Call, changes_by_tool, files_of_inline_program, is_inline_program
from injectors.checks import CheckRun, checks_in, covers, settles
from injectors.guards.commands import CommandPattern
from injectors.options import StatusOptions
from injectors.sections import CheckRuns
from injectors.shell import Command, Commands, changes_code, is_code, resolved

_GUARDED = Command(("true",), ("true",), "true", then="")
_LASTING = ("cd", "set")
_MAX_PLACES = 20
_MAX_EXITS = 8
_MAX_EARLIER = 50  # Past these the work would grow with their square, and the model is told to wait for results.


def is_green_for(
    call: Call,
    patterns: Sequence[CommandPattern],
    earlier: Sequence[Call],
    state: CheckRuns,
    cwd: str,
    options: StatusOptions,
) -> bool:
    """A check that has not ended counts only where the command cannot run unless it passes: `pytest && git commit`."""
    if len(earlier) > _MAX_EARLIER:
        return False
    for each in earlier:
        if each.delegates_work or (each.is_to_an_editor and each.edits and _edits_code(each, cwd)):
            state = _outdated(state)
        elif each.script and each.effect != "looks":
            state = _after(each, each.commands, state, cwd, options, waits=False)
    if not patterns:
        return state.is_green
    places = [at for at, each in enumerate(call.commands) if any(pattern.matches(each) for pattern in patterns)]
    reached = (each for each in call.reach.commands if not each.starts_another)
    is_hidden = sum(any(pattern.matches(each) for pattern in patterns) for each in reached) > len(places)
    if is_hidden or not 0 < len(places) <= _MAX_PLACES:  # As in `eval`. It may come at any point.
        return state.is_green and _after(call, call.reach.commands, state, cwd, options, waits=False).is_green
    for at in places:
        reached_state = state
        for stretch in _between_exits(call.commands[:at]):
            reached_state = _after(call, stretch, reached_state, cwd, options, waits=True)
        if not reached_state.is_green:
            return False
    return True


def _between_exits(commands: Commands) -> Iterator[Commands]:
    """What follows `pytest || exit` runs only if that passes, so the stretch that it ends reads `pytest &&`."""
    for _ in range(_MAX_EXITS):
        if not (found := _first_exit(commands)):
            break
        last, leaving = found
        yield *commands[:last], replace(commands[last], then="&&")
        lasting = (replace(each, then=";") for each in commands[:leaving] if each.program in _LASTING)
        commands = (*lasting, *commands[leaving + 1 :])
    yield commands


def _first_exit(commands: Commands) -> tuple[int, int] | None:
    """Where `a || exit` or `a || { echo b; exit; }` has its `a` and its `exit`. A group may be skipped whole."""
    last = None
    for at, each in enumerate(commands):
        is_sure = each.then == ";" and not (each.masked or each.subshells)
        if last is not None and is_sure and each.words[:1] == ("exit",):
            return last, at
        if not (is_sure and each.program in ("echo", "printf") and not each.writes_to):
            last = at if each.then == "||" and not (each.is_grouped or each.subshells) else None
    return None


def _after(
    call: Call, commands: Commands, state: CheckRuns, cwd: str, options: StatusOptions, *, waits: bool
) -> CheckRuns:
    """With `waits`, what comes next is joined to these commands as the script has it."""
    writes_inline = any(is_code(path, cwd) for path in files_of_inline_program(call.script))
    edits = [
        at for at, each in enumerate(commands) if changes_code(each, cwd) or (writes_inline and is_inline_program(each))
    ]
    if edits:
        state = _outdated(state)
        commands = tuple(each for at, each in enumerate(commands) if at > edits[-1] or each.program in _LASTING)
    runs = state.runs
    for placed in checks_in("", (*commands, _GUARDED), resolved(call.directory, cwd), options.check_commands):
        new = CheckRun(placed.check, "passed", state.swapped_at)
        if waits and placed.zero_is_its:
            runs = [*(old for old in runs if not (covers(new, old) or settles(new, old))), new]
        elif not any(old.check == new.check and old.outcome == "passed" and not old.edits for old in runs):
            runs = [*runs, replace(new, outcome="failed")]  # For all we know.
    return replace(state, runs=runs)


def _outdated(state: CheckRuns) -> CheckRuns:
    return replace(state, runs=[replace(run, edits=1) for run in state.runs])


def _edits_code(call: Call, cwd: str) -> bool:
    paths = (resolved(change.path, cwd) for change in changes_by_tool(call.name, call.arguments))
    return call.tool.has_file_paths and any(is_code(path, cwd) for path in paths)
