"""`loops`: the same call over and over, a cycle of calls, and a call that keeps failing.

Results are compared as well as calls, which is what lets polling that makes progress, and a test that is run again
after an edit, pass unremarked.
"""

from msgspec import Struct, field

from injectors.base import Alert, Injector, Line, View, alert_line
from injectors.events import Event, ModelReplied, ToolAnswered, UserSaid
from injectors.quoting import safe_name
from injectors.sameness import result_digest
from injectors.values import remember

_LONGEST_CYCLE = 5
_MAX_FAILING = 32


class Move(Struct, array_like=True):
    tool: str
    call: str
    result: str


class Failing(Struct, array_like=True):
    tool: str
    result: str
    running: int
    """Failures of this call with no other turn's call between them."""
    alike: int
    """Failures of this call with this result, whatever lay between."""
    step: int


class Moves(Struct, omit_defaults=True):
    recent: list[Move] = []
    matched: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)
    """At index n: how many moves in a row have equalled the one n + 1 before."""
    failing: dict[str, Failing] = {}
    answered_this_turn: bool = False


class Loops(Injector[Moves]):
    name = "loops"
    slice_type = Moves

    def observe(self, mine: Moves, event: Event, view: View) -> Moves:
        if isinstance(event, UserSaid):
            return Moves()
        if isinstance(event, ModelReplied):
            mine.answered_this_turn = False
        elif isinstance(event, ToolAnswered):
            move = Move(event.call.name[:128], event.call.digest[:12], result_digest(event.text))
            if event.failure:
                _note_failure(mine, move, view.step)
            else:
                mine.failing.pop(move.call, None)
            before = mine.recent[::-1]
            mine.matched = [run + 1 if before[gap : gap + 1] == [move] else 0 for gap, run in enumerate(mine.matched)]
            mine.recent = [*mine.recent[1 - _LONGEST_CYCLE :], move]
            mine.answered_this_turn = True
        return mine

    def render(self, mine: Moves, view: View) -> list[Line]:
        lines = []
        for alert in self._alerts(mine, view):
            tool = safe_name(alert.tool or "")
            if alert.kind == "failing":
                text = f"the same {tool} call failed {alert.count} times; do not repeat it unchanged"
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
        limits = ((self.options.tool(tool).stop_after or self.options.stop_after, count) for tool, count in counts)
        return any(limit and count >= limit for limit, count in limits)

    def _alerts(self, mine: Moves, view: View) -> list[Alert]:
        if not mine.answered_this_turn:
            return []
        alerts = []
        for entry in mine.failing.values():
            threshold = self.options.tool(entry.tool).failing_after or self.options.failing_after
            if entry.step == view.step and (entry.running >= threshold or entry.alike > threshold):
                alerts.append(Alert("failing", entry.tool, max(entry.running, entry.alike)))
        tool, repeats = mine.recent[-1].tool, mine.matched[0] + 1
        if repeats >= (self.options.tool(tool).repeat_after or self.options.repeat_after):
            alerts.append(Alert("repeat", tool, repeats))
        elif length := self._cycle(mine):
            alerts.append(Alert("cycle", tool, mine.matched[length - 1] // length + 1))
        return alerts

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
    running = alike = 1
    if before := mine.failing.get(move.call):
        # In the turn straight after, a parallel call may have come between them.
        if before.step >= step - 1 or mine.recent[-1].call == move.call:
            running += before.running
        if before.result == move.result:
            alike += before.alike
    remember(mine.failing, move.call, Failing(move.tool, move.result, running, alike, step), _MAX_FAILING)
