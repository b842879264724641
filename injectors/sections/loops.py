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
_OTHERWISE = "try another tool or other arguments"
_tool_and_call = attrgetter("tool", "call")
_calls = attrgetter("calls")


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

    def repeats(self, other: "TurnDigest") -> bool:
        if self.calls != other.calls:
            return False
        return self.results == other.results or not (self.results.value and other.results.value)


class FailingCall(Struct, array_like=True):
    tool: str
    running: int
    """Turns in a row in which this call has failed, with nothing new done meanwhile."""
    by_result: dict[str, int]
    """Failures of this call with each result, whatever lay between. The latest is last."""
    step: int
    edited_before: bool = False
    """A new edit lay between its last two failures, and changed nothing."""
    edited_since: bool = False
    is_transient: Deferred[bool] = field(default_factory=lambda: Deferred(bool))
    """The cause may go away by itself, as a rate limit does."""

    @property
    def latest(self) -> tuple[str, int]:
        return next(reversed(self.by_result.items()))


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


class Loop(Struct, array_like=True):
    """The calls that an alert is about."""

    alert: Alert
    tools: list[str]
    calls: list[str]
    """Their identities."""


class _Streaks(Struct):
    """`Turns`, once the turn under way is counted."""

    turns: list[TurnDigest]
    by_gap: list[int]
    without_ids: int


class Loops(Injector[Turns]):
    name = "loops"
    stored_as = "loops by turn"  # The first release stored single calls, from which no turn can be told.
    slice_type = Turns
    observed_events = (ModelReplied, Result, UserSaid)

    def observe(self, mine: Turns, event: Event, view: View) -> Turns:
        if isinstance(event, UserSaid):
            return Turns()
        if isinstance(event, ModelReplied):
            streaks = _streaks(mine)
            mine.earlier, mine.streaks, mine.streak_without_ids = streaks.turns, streaks.by_gap, streaks.without_ids
            mine.moves, mine.waited = [], False
        elif isinstance(event, Result):
            if event.is_running or event.is_declined or _polls_a_live_job(event, view):
                mine.waited = True
            else:
                _note(mine, event, view.step)
        return mine

    def render(self, mine: Turns, view: View) -> list[Line]:
        alerts = self._alerts(mine, view.step)
        return [self._line(alert, alerts, mine, view) for alert in alerts]

    def must_stop(self, mine: Turns, view: View) -> bool:
        """Whether `stop_after` now asks the model to answer in words."""
        if not (self.options.stop_after or any(tool.stop_after for tool in self.options.tools.values())):
            return False
        counts = [(alert.tool or "", alert.count or 0) for alert in self._alerts(mine, view.step)]
        if mine.moves and not mine.waited and not _is_waiting([_turn_of(mine.moves)]):
            counts += [(move.tool, _streaks(mine).by_gap[0] + 1) for move in mine.moves]
        return any((limit := self._stop_after(tool)) and count >= limit for tool, count in counts)

    def _stop_after(self, tool: str) -> int | None:
        """The count at which a tool is stopped. One that may repeat for longer, as a poller, is not stopped sooner."""
        own, general = self.options.tool(tool), self.options.stop_after
        return own.stop_after or (general and max(general, own.repeat_after or 0))

    def under_way(self, mine: Turns, step: int) -> list[Loop]:
        """The loops that have an alert at a step."""
        loops = []
        for call, failing in self._failing(mine, step).items():
            if not mine.failing[call].is_transient.value:
                loops.append(Loop(failing, [failing.tool or ""], [call]))
        if alert := self._repeat_or_cycle(mine):
            streaks = _streaks(mine)
            turns = streaks.turns[-(self._cycle_length(streaks) if alert.kind == "cycle" else 1) :]
            calls = [call for turn in turns for call in turn.each_call or [turn.calls]]
            waiting_out = {call for call, entry in mine.failing.items() if entry.is_transient.value}
            tools = [tool for turn in turns for tool in turn.tools]
            loops.append(Loop(alert, tools, [call for call in calls if call not in waiting_out]))
        return loops

    def _alerts(self, mine: Turns, step: int) -> list[Alert]:
        return list(dict.fromkeys(filter(None, [*self._failing(mine, step).values(), self._repeat_or_cycle(mine)])))

    def _failing(self, mine: Turns, step: int) -> dict[str, Alert]:
        alerts: dict[str, Alert] = {}
        for call, entry in reversed(mine.failing.items()):
            if entry.step != step:
                break
            threshold = self.options.tool(entry.tool).failing_after or self.options.failing_after
            if entry.running >= threshold or entry.latest[1] > threshold:
                alerts = {call: Alert("failing", entry.tool, max(entry.running, entry.latest[1]))} | alerts
        return alerts

    def _repeat_or_cycle(self, mine: Turns) -> Alert | None:
        if not mine.moves or mine.waited or not _was_made_before(_calls_of(mine.moves), mine):
            return None
        streaks = _streaks(mine)
        return self._repeat(streaks) or self._cycle(streaks)

    def _repeat(self, streaks: _Streaks) -> Alert | None:
        if _is_waiting(streaks.turns[-1:]):
            return None
        tools = streaks.turns[-1].tools
        needed = max(self.options.tool(tool).repeat_after or self.options.repeat_after for tool in tools)
        if streaks.by_gap[0] + 1 >= needed:
            return Alert("repeat", tools[0], streaks.by_gap[0] + 1)
        if streaks.without_ids + 1 >= needed + _MORE_WHERE_IDS_DIFFER:
            return Alert("repeat", tools[0], streaks.without_ids + 1)
        return None

    def _cycle(self, streaks: _Streaks) -> Alert | None:
        length = self._cycle_length(streaks)
        return Alert("cycle", streaks.turns[-1].tools[0], streaks.by_gap[length - 1] // length + 1) if length else None

    def _cycle_length(self, streaks: _Streaks) -> int:
        """The turns in the shortest cycle that has run enough laps, or 0."""
        for length in range(2, len(streaks.turns) + 1):
            if (run := streaks.by_gap[length - 1]) >= length > streaks.by_gap[0] + 1:
                tools = (self.options.tool(tool) for turn in streaks.turns[-length:] for tool in turn.tools)
                needed = max(filter(None, (tool.cycle_after for tool in tools)), default=self.options.cycle_after)
                if run // length + 1 >= needed:
                    return 0 if _is_waiting(streaks.turns[-length:]) else length
        return 0

    def _line(self, alert: Alert, alerts: list[Alert], mine: Turns, view: View) -> Line:
        tool = safe_name(alert.tool or "")
        if alert.kind == "failing":
            latest = [each for each in mine.failing.values() if (each.tool, each.step) == (alert.tool, view.step)]
            if not self.options.whole_bar and Errors(self.options).advises_on(tool, view):
                return Line("", alert=alert)
            return alert_line(alert, f"the same {tool} call failed {alert.count} times{_advice(latest)}")
        if alert.kind == "repeat" and any(other.kind == "failing" for other in alerts):
            return Line("", alert=alert)
        streaks = _streaks(mine)
        if alert.kind == "cycle":
            turns = streaks.turns[-self._cycle_length(streaks) :]
            lap = " > ".join("+".join(map(safe_name, turn.tools)) for turn in turns)
            return alert_line(alert, f"cycle {lap} ran {alert.count} times with the same results; {_OTHERWISE}")
        calls = f"{tool} call" if len(mine.moves) == 1 else f"{len(mine.moves)} calls"
        but = "" if streaks.by_gap[0] + 1 == alert.count else " but for ids"
        return alert_line(
            alert, f"the same {calls} gave the same result{but} {alert.count} times; use it, or {_OTHERWISE}"
        )


def _polls_a_live_job(result: Result, view: View) -> bool:
    """By the poll's own word or, where it has none, by what was last heard of the job."""
    call = result.call
    if not (call.tool.polls or (call.tool.is_lookup and not call.path)) or not call.job or result.failed:
        return False
    if status := result.job_status:
        return status == "running"
    known = Jobs.slice_in(view)
    return known is not None and any(job.id == call.job and job.status == "running" for job in known.jobs)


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
    return f"; {_OTHERWISE}"


def _was_made_before(calls: str, mine: Turns) -> bool:
    """One of the last few turns had these calls. Most have not, and their results need no digest."""
    return calls in map(_calls, mine.earlier)


def _streaks(mine: Turns) -> _Streaks:
    if mine.waited:
        return _Streaks([], [0] * _LONGEST_CYCLE, 0)
    if not mine.moves:
        return _Streaks(mine.earlier, mine.streaks, mine.streak_without_ids)
    turn, before = _turn_of(mine.moves), mine.earlier[::-1]
    turns = [*mine.earlier[1 - _LONGEST_CYCLE :], turn]
    if not _was_made_before(turn.calls, mine):
        return _Streaks(turns, [0] * _LONGEST_CYCLE, 0)
    by_gap = [run + 1 if gap < len(before) and turn.repeats(before[gap]) else 0 for gap, run in enumerate(mine.streaks)]
    is_alike = turn.calls == before[0].calls and turn.results_without_ids == before[0].results_without_ids
    return _Streaks(turns, by_gap, mine.streak_without_ids + 1 if is_alike else 0)


def _turn_of(moves: list[CallDigest]) -> TurnDigest:
    if len(moves) == 1:
        move = moves[0]
        return TurnDigest([move.tool], move.call, move.result, move.result_without_ids, deeds=move.deeds)
    by_call = sorted(moves, key=_tool_and_call)

    def in_order() -> list[CallDigest]:
        return sorted(moves, key=lambda move: (move.tool, move.call, move.result.value))

    def results() -> str:
        digests = [move.result.value for move in in_order()]
        return _joined(digests) if all(digests) else ""

    return TurnDigest(
        tools=list(dict.fromkeys(move.tool for move in by_call)),
        calls=_calls_of(moves),
        results=Deferred(results),
        results_without_ids=Deferred(lambda: _joined([move.result_without_ids.value for move in in_order()])),
        each_call=[move.call for move in by_call],
        deeds=sum(move.deeds for move in moves),
    )


def _calls_of(moves: list[CallDigest]) -> str:
    return moves[0].call if len(moves) == 1 else _joined([move.call for move in sorted(moves, key=_tool_and_call)])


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
        _note_failure(mine, move, step, Deferred(lambda: bool(result.failure and is_transient(result.failure))))
        return
    mine.failing.pop(call, None)
    if call != mine.last_edit and result.call.edits:
        mine.last_edit = call
        for entry in mine.failing.values():
            entry.edited_since = True


def _note_failure(mine: Turns, move: CallDigest, step: int, transient: Deferred[bool]) -> None:
    running, by_result, edited = 1, {}, False
    if before := mine.failing.get(move.call):
        if before.step == step:
            return  # A sibling: the model had not seen the first failure.
        if (
            before.step == step - 1
            and not before.edited_since
            and (len(mine.moves) == 1 or before.latest[0] == move.result.value)
        ):
            running += before.running
        by_result, edited = before.by_result, before.edited_since and before.latest[0] == move.result.value
    remember(by_result, move.result.value, by_result.get(move.result.value, 0) + 1, _MAX_ERRORS)
    failing = FailingCall(move.tool, running, by_result, step, edited_before=edited, is_transient=transient)
    remember(mine.failing, move.call, failing, _MAX_FAILING)
