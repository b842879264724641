"""`loops`: the same turn over and over, a cycle of turns, and a call that keeps failing.

A turn is judged as a whole, whatever the order of its calls: the model saw none of their results before it made them
all. Results are compared as well as calls, which is what lets polling that makes progress, and a test that is run again
after an edit, pass unremarked. Waiting and looking is no loop, and nor is asking again after a refusal.
"""

from operator import attrgetter

from msgspec import Struct, field

from injectors.base import Alert, Injector, Line, View, alert_line
from injectors.events import Event, ModelReplied, UserSaid
from injectors.results import Result, is_transient
from injectors.sections.errors import Errors
from injectors.sections.jobs import Jobs
from injectors.text import Deferred, remember, safe_name, short_digest

_LONGEST_CYCLE = 5
_MAX_FAILING = 32
_MAX_ERRORS = 4  # Of one call.
_MAX_MOVES = 64  # Of one turn.
_MORE_WHERE_IDS_DIFFER = 2  # A new id can be the very thing that was asked for, so that takes longer to be sure of.
_WAIT = "wait"  # Stands for the identity of every wait, so that a longer one is no new call.
_DEEDS_OF_A_LOOP = 2
_NO = Deferred.known(False)
_OTHERWISE = "try another tool or other arguments"


class CallDigest(Struct, array_like=True, frozen=True):
    """One call and its result, as digests. Those of a stub, which stands for an equal result, are empty."""

    tool: str
    call: str
    result: Deferred[str]
    result_without_ids: Deferred[str]
    deeds: int = 0
    """How far it shows that the model does more than wait and look: see `_deeds`."""


class TurnDigest(Struct, array_like=True):
    """A turn's moves, as digests."""

    tools: list[str]
    calls: str
    results: Deferred[str]
    results_without_ids: Deferred[str]
    each_call: list[str] = []
    """Where there are several."""
    deeds: int = 0


class FailingCall(Struct, array_like=True):
    tool: str
    running: int
    """Turns in a row in which this call has failed, with nothing new done meanwhile."""
    by_result: Deferred[dict[str, int]]
    """Failures of this call with each result, whatever lay between. The latest is last."""
    step: int
    edited_before: bool = False
    """A new edit lay between its last two failures, and changed nothing."""
    edited_since: bool = False
    is_transient: Deferred[bool] = _NO
    """The cause may go away by itself, as a rate limit does."""
    is_first: bool = False
    """The call has not failed before, which can be told without working out `by_result`."""
    may_be_miswritten: bool = False

    @property
    def latest(self) -> tuple[str, int]:
        return next(reversed(self.by_result.value.items()))


class Turns(Struct, omit_defaults=True):
    earlier: list[TurnDigest] = []
    streaks: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)
    """At index n: how many turns in a row have equalled the one n + 1 before."""
    streak_without_ids: int = 0
    moves: list[CallDigest] = []
    """Those of the turn under way."""
    waited: bool = False
    """The turn under way has polled a live job, or was refused."""
    failing: dict[str, FailingCall] = {}
    """By a call's identity. The latest failure is last."""
    last_edit: str = ""

    def waits_out(self, call: str) -> bool:
        return call in self.failing and self.failing[call].is_transient.value


class Loop(Struct, array_like=True):
    """The calls that an alert is about."""

    alert: Alert
    tools: list[str]
    calls: list[str]
    """Their identities."""


class Loops(Injector[Turns]):
    name = "loops"
    stored_as = "loops by turn"  # The first release stored single calls, from which no turn can be told.
    slice_type = Turns
    observed_events = (ModelReplied, Result, UserSaid)

    def observe(self, mine: Turns, event: Event, view: View) -> Turns:
        if isinstance(event, ModelReplied):
            return _after_its_turn(mine)
        if not isinstance(event, Result):  # The user has spoken.
            return Turns()
        if event.is_running or event.is_declined or _polls_a_live_job(event, view):
            mine.waited = True
        else:
            _note(mine, event, view.step)
        return mine

    def render(self, mine: Turns, view: View) -> list[Line]:
        failing = dict.fromkeys(self._failing(mine, view.step).values())
        lines = [self._failing_line(alert, mine, view) for alert in failing]
        if alert_and_lap := self._repeat_or_cycle(mine):
            alert, lap = alert_and_lap
            is_told = failing and alert.kind == "repeat"
            lines.append(Line("", alert=alert) if is_told else alert_line(alert, _described(alert, lap, mine)))
        return lines

    def must_stop(self, mine: Turns, view: View) -> bool:
        """Whether `stop_after` now asks the model to answer in words."""
        if not (self.options.stop_after or any(tool.stop_after for tool in self.options.tools.values())):
            return False
        alerts = list(self._failing(mine, view.step).values())
        if alert_and_lap := self._repeat_or_cycle(mine):
            alerts.append(alert_and_lap[0])
        counts = [(alert.tool or "", alert.count or 0) for alert in alerts]
        if mine.moves and not mine.waited and not _is_waiting([_turn_of(mine.moves)]):
            repeats = _after_its_turn(mine).streaks[0] + 1
            counts += [(move.tool, repeats) for move in mine.moves]
        return any((limit := self._stop_after(tool)) and count >= limit for tool, count in counts)

    def _stop_after(self, tool: str) -> int | None:
        """The count at which a tool is stopped. One that may repeat for longer, as a poller, is not stopped sooner."""
        own, general = self.options.tool(tool), self.options.stop_after
        return own.stop_after or (general and max(general, own.repeat_after or 0))

    def under_way(self, mine: Turns, step: int) -> list[Loop]:
        """The loops that have an alert at a step."""
        failing = self._failing(mine, step).items()
        loops = [Loop(alert, [alert.tool or ""], [call]) for call, alert in failing if not mine.waits_out(call)]
        if alert_and_lap := self._repeat_or_cycle(mine):
            alert, lap = alert_and_lap
            calls = [call for turn in lap for call in turn.each_call or [turn.calls] if not mine.waits_out(call)]
            loops.append(Loop(alert, [tool for turn in lap for tool in turn.tools], calls))
        return loops

    def _failing(self, mine: Turns, step: int) -> dict[str, Alert]:
        alerts: dict[str, Alert] = {}
        for call, entry in reversed(mine.failing.items()):
            if entry.step != step:
                break
            threshold = self.options.tool(entry.tool).failing_after or self.options.failing_after
            if entry.running >= threshold or (not entry.is_first and entry.latest[1] > threshold):
                alerts = {call: Alert("failing", entry.tool, max(entry.running, entry.latest[1]))} | alerts
        return alerts

    def _repeat_or_cycle(self, mine: Turns) -> tuple[Alert, list[TurnDigest]] | None:
        """The shortest lap of turns that has been run often enough."""
        if not mine.moves or mine.waited or not _was_made_lately(mine.moves[0].call, mine):
            return None
        after = _after_its_turn(mine)
        if not (after.streak_without_ids or any(after.streaks)):
            return None
        lap, repeats, but_for_ids = after.earlier[-1:], after.streaks[0] + 1, after.streak_without_ids + 1
        tools = lap[0].tools
        needed = max(self.options.tool(tool).repeat_after or self.options.repeat_after for tool in tools)
        if (repeats >= needed or but_for_ids >= needed + _MORE_WHERE_IDS_DIFFER) and not _is_waiting(lap):
            return Alert("repeat", tools[0], repeats if repeats >= needed else but_for_ids), lap
        for length in range(repeats + 1, len(after.earlier) + 1):
            lap, laps = after.earlier[-length:], after.streaks[length - 1] // length + 1
            own = (self.options.tool(tool).cycle_after for turn in lap for tool in turn.tools)
            if laps >= max(2, max(filter(None, own), default=self.options.cycle_after)):
                return None if _is_waiting(lap) else (Alert("cycle", tools[0], laps), lap)
        return None

    def _failing_line(self, alert: Alert, mine: Turns, view: View) -> Line:
        tool = safe_name(alert.tool or "")
        if not self.options.whole_bar and Errors(self.options).advises_on(tool, view):
            return Line("", alert=alert)
        latest = [each for each in mine.failing.values() if (each.tool, each.step) == (alert.tool, view.step)]
        return alert_line(alert, f"the same {tool} call failed {alert.count} times{_advice(latest)}")


def _described(alert: Alert, lap: list[TurnDigest], mine: Turns) -> str:
    if alert.kind == "cycle":
        turns = " > ".join("+".join(map(safe_name, turn.tools)) for turn in lap)
        return f"cycle {turns} ran {alert.count} times with the same results; {_OTHERWISE}"
    calls = f"{safe_name(alert.tool or '')} call" if len(mine.moves) == 1 else f"{len(mine.moves)} calls"
    but = "" if _after_its_turn(mine).streaks[0] + 1 == alert.count else " but for ids"
    return f"the same {calls} gave the same result{but} {alert.count} times; use it, or {_OTHERWISE}"


def _polls_a_live_job(result: Result, view: View) -> bool:
    """By the poll's own word or, where it has none, by what was last heard of the job."""
    call = result.call
    if not (call.tool.polls or (call.tool.is_lookup and not call.path)) or not call.job or result.failed:
        return False
    if status := result.job_status:
        return status == "running"
    jobs = known.jobs if (known := Jobs.slice_in(view)) else []
    return any(job.id == call.job and job.status_at(view.step) == "running" for job in jobs)


def _was_made_lately(call: str, mine: Turns) -> bool:
    return any(call == turn.calls or call in turn.each_call for turn in mine.earlier)


def _is_waiting(turns: list[TurnDigest]) -> bool:
    waits = any(_WAIT in (turn.calls, *turn.each_call) for turn in turns)
    return waits and sum(turn.deeds for turn in turns) < _DEEDS_OF_A_LOOP


def _deeds(result: Result) -> int:
    """A failed act is enough. One that did not fail may be a look by another name, such as `screenshot`."""
    call = result.call
    if result.failed:
        return 0 if call.effect == "looks" else _DEEDS_OF_A_LOOP
    return 0 if call.script or call.tool.is_lookup else 1


def _advice(latest: list[FailingCall]) -> str:
    if any(each.is_transient.value for each in latest):
        return ""  # Its hint says what to do, which may be to wait and repeat it.
    if all(each.edited_before for each in latest):
        return "; the last edit did not alter the error"
    if all(each.may_be_miswritten for each in latest):  # Told only to try something else, a small model gives up.
        return "; read the error, and call it with corrected arguments, or use another tool"
    return f"; {_OTHERWISE}"


def _after_its_turn(mine: Turns) -> Turns:
    """The slice as the next turn will find it."""
    if mine.waited:
        return Turns(failing=mine.failing, last_edit=mine.last_edit)
    if not mine.moves:
        return mine
    turn = _turn_of(mine.moves)
    earlier = [*mine.earlier[1 - _LONGEST_CYCLE :], turn]
    after = Turns(earlier, [0] * _LONGEST_CYCLE, failing=mine.failing, last_edit=mine.last_edit)
    for gap, before in enumerate(reversed(mine.earlier)):
        if turn.calls != before.calls:  # As in most turns, whose results then need no digest.
            continue
        if turn.results == before.results or not (turn.results.value and before.results.value):
            after.streaks[gap] = mine.streaks[gap] + 1
        if gap == 0 and turn.results_without_ids == before.results_without_ids:
            after.streak_without_ids = mine.streak_without_ids + 1
    return after


def _turn_of(moves: list[CallDigest]) -> TurnDigest:
    if len(moves) == 1:
        move = moves[0]
        return TurnDigest([move.tool], move.call, move.result, move.result_without_ids, deeds=move.deeds)
    by_call = sorted(moves, key=attrgetter("tool", "call"))

    def in_order() -> list[CallDigest]:
        return sorted(moves, key=lambda move: (move.tool, move.call, move.result.value))

    def results() -> str:
        digests = [move.result.value for move in in_order()]
        return _joined(digests) if all(digests) else ""

    return TurnDigest(
        tools=list(dict.fromkeys(move.tool for move in by_call)),
        calls=_joined([move.call for move in by_call]),
        results=Deferred(results),
        results_without_ids=Deferred(lambda: _joined([move.result_without_ids.value for move in in_order()])),
        each_call=[move.call for move in by_call],
        deeds=sum(move.deeds for move in moves),
    )


def _joined(digests: list[str]) -> str:
    return short_digest(" ".join(digests))


def _note(mine: Turns, result: Result, step: int) -> None:
    call, digest = result.call.identity, Deferred(lambda: "" if result.is_stub else result.digest)
    without_ids = Deferred(lambda: result.digest_without_ids or digest.value)
    waits = result.call.waits and not result.failed
    name = result.call.name[:128]
    move = CallDigest(name, _WAIT if waits else call, digest, without_ids, 0 if waits else _deeds(result))
    if move not in mine.moves:
        mine.moves = [*mine.moves[1 - _MAX_MOVES :], move]
    if result.failed:
        _note_failure(mine, move, result, step)
        return
    mine.failing.pop(call, None)
    if call != mine.last_edit and result.call.edits:
        mine.last_edit = call
        for entry in mine.failing.values():
            entry.edited_since = True


def _note_failure(mine: Turns, move: CallDigest, result: Result, step: int) -> None:
    before = mine.failing.get(move.call)
    if before and before.step == step:
        return  # A sibling: the model had not seen the first failure.
    failing = FailingCall(move.tool, 1, Deferred(lambda: {move.result.value: 1}), step, is_first=not before)
    failing.is_transient = Deferred(lambda: bool(result.failure and is_transient(result.failure)))
    if before:
        digest, counts = move.result.value, before.by_result.value
        is_the_same = before.latest[0] == digest
        if before.step == step - 1 and not before.edited_since and (len(mine.moves) == 1 or is_the_same):
            failing.running += before.running
        remember(counts, digest, counts.get(digest, 0) + 1, _MAX_ERRORS)
        failing.by_result = before.by_result
        failing.edited_before = before.edited_since and is_the_same
        failing.may_be_miswritten = result.may_be_miswritten
    remember(mine.failing, move.call, failing, _MAX_FAILING)
    for old in mine.failing.values():
        if step - old.step > 2 * _LONGEST_CYCLE:  # No lap holds it now, so its cause need never be worked out.
            old.is_transient = _NO
