"""`loops`: the same call over and over, a cycle of calls, and a call that keeps failing.

Results are compared as well as calls, which is what lets polling that makes progress, and a test that is run again
after an edit, pass unremarked.
"""

from msgspec import Struct, field

from injectors.base import Alert, Injector, Line, View, alert_line
from injectors.call_kinds import edits
from injectors.events import Event, ModelReplied, ToolAnswered, UserSaid
from injectors.quoting import safe_name
from injectors.sameness import result_digest
from injectors.values import remember

_LONGEST_CYCLE = 5
_MAX_FAILING = 32
_MAX_ERRORS = 4  # Of one call.


class Move(Struct, array_like=True):
    tool: str
    call: str
    result: str


class Failing(Struct, array_like=True):
    tool: str
    running: int
    """Failures of this call with no other turn's call between them."""
    by_result: dict[str, int]
    """Failures of this call with each result, whatever lay between. The latest is last."""
    step: int
    edited_before: bool = False
    """A new edit lay between its last two failures, and changed nothing."""
    edited_since: bool = False

    @property
    def latest(self) -> tuple[str, int]:
        return next(reversed(self.by_result.items()))


class Moves(Struct, omit_defaults=True):
    recent: list[Move] = []
    matched: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)
    """At index n: how many moves in a row have equalled the one n + 1 before."""
    failing: dict[str, Failing] = {}
    answered_this_turn: bool = False
    acted_this_turn: bool = False
    """A new call has succeeded, such as an edit that goes with a test run."""


class Loops(Injector[Moves]):
    name = "loops"
    slice_type = Moves

    def observe(self, mine: Moves, event: Event, view: View) -> Moves:
        if isinstance(event, UserSaid):
            return Moves()
        if isinstance(event, ModelReplied):
            mine.answered_this_turn = mine.acted_this_turn = False
        elif isinstance(event, ToolAnswered):
            move = Move(event.call.name[:128], event.call.digest[:12], result_digest(event.text))
            if event.failure:
                _note_failure(mine, move, view.step)
            else:
                mine.failing.pop(move.call, None)
                mine.acted_this_turn = mine.acted_this_turn or move not in mine.recent
                if mine.failing and move not in mine.recent and edits(event.call):
                    for entry in mine.failing.values():
                        entry.edited_since = True
            before = mine.recent[::-1]
            mine.matched = [run + 1 if before[gap : gap + 1] == [move] else 0 for gap, run in enumerate(mine.matched)]
            mine.recent = [*mine.recent[1 - _LONGEST_CYCLE :], move]
            mine.answered_this_turn = True
        return mine

    def render(self, mine: Moves, view: View) -> list[Line]:
        lines, alerts = [], self._alerts(mine, view)
        for alert in alerts:
            tool = safe_name(alert.tool or "")
            if alert.kind == "failing":
                latest = [each for each in mine.failing.values() if (each.tool, each.step) == (alert.tool, view.step)]
                edited = all(each.edited_before for each in latest)
                advice = "the last edit did not alter the error" if edited else "do not repeat it unchanged"
                text = f"the same {tool} call failed {alert.count} times; {advice}"
            elif alert.kind == "repeat" and Alert("failing", alert.tool, alert.count) in alerts:
                lines.append(Line("", alert=alert))
                continue
            elif alert.kind == "repeat":
                text = f"the same {tool} call gave the same result {alert.count} times; use it, or do something else"
            else:
                tools = " > ".join(safe_name(move.tool) for move in mine.recent[-self._cycle(mine) :])
                text = f"cycle {tools} ran {alert.count} times with the same results; take another route"
            lines.append(alert_line(alert, text))
        return lines

    def must_stop(self, mine: Moves, view: View) -> bool:
        """Whether `stop_after` now asks the model to answer in words."""
        if not mine.answered_this_turn:
            return False
        counts = [(mine.recent[-1].tool, mine.matched[0] + 1)]
        counts += [(alert.tool or "", alert.count or 0) for alert in self._alerts(mine, view)]
        return any((limit := self._stop_after(tool)) and count >= limit for tool, count in counts)

    def _stop_after(self, tool: str) -> int | None:
        """A tool that may repeat for longer, such as a poller, is not stopped sooner by the general setting."""
        own, general = self.options.tool(tool), self.options.stop_after
        return own.stop_after or (general and max(general, own.repeat_after or 0))

    def _alerts(self, mine: Moves, view: View) -> list[Alert]:
        if not mine.answered_this_turn:
            return []
        alerts = []
        for entry in mine.failing.values():
            if entry.step == view.step:
                threshold = self.options.tool(entry.tool).failing_after or self.options.failing_after
                if entry.running >= threshold or entry.latest[1] > threshold:
                    alerts.append(Alert("failing", entry.tool, max(entry.running, entry.latest[1])))
        tool, repeats = mine.recent[-1].tool, mine.matched[0] + 1
        if repeats >= (self.options.tool(tool).repeat_after or self.options.repeat_after):
            alerts.append(Alert("repeat", tool, repeats))
        elif length := self._cycle(mine):
            alerts.append(Alert("cycle", tool, mine.matched[length - 1] // length + 1))
        return list(dict.fromkeys(alerts))

    def _cycle(self, mine: Moves) -> int:
        """The length of the shortest cycle that has run enough laps, or 0."""
        for length in range(2, len(mine.recent) + 1):
            if (run := mine.matched[length - 1]) >= length > mine.matched[0] + 1:
                tools = (self.options.tool(move.tool) for move in mine.recent[-length:])
                needed = max(filter(None, (tool.cycle_after for tool in tools)), default=self.options.cycle_after)
                if run // length + 1 >= needed:
                    return length
        return 0


def _note_failure(mine: Moves, move: Move, step: int) -> None:
    running, by_result, edited = 1, {}, False
    if before := mine.failing.get(move.call):
        # In the turn straight after, a parallel call may have come between them and changed nothing.
        unchanged = before.step >= step - 1 and before.latest[0] == move.result and not mine.acted_this_turn
        if unchanged or mine.recent[-1].call == move.call:
            running += before.running
        by_result, edited = before.by_result, before.edited_since and before.latest[0] == move.result
    remember(by_result, move.result, by_result.get(move.result, 0) + 1, _MAX_ERRORS)
    remember(mine.failing, move.call, Failing(move.tool, running, by_result, step, edited), _MAX_FAILING)
