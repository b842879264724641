"""What agentbar would have said in recorded conversations."""

from collections import Counter
from dataclasses import dataclass, field

from proxy.replay.rig import Head
from proxy.replay.steps import Step
from proxy.terminal import reasons_in
from proxy.wire.slices import Json, as_objects

OUTCOMES = ("solved", "failed", "unknown")


@dataclass(slots=True)
class Findings:
    """Of one recording."""

    file: str
    name: str
    outcome: str
    is_many: bool
    """The proxy tells its conversations apart. Any other recording is one conversation."""
    conversations: dict[str, str] = field(default_factory=dict)
    """By the proxy's id, what the report calls each."""
    alerts: dict[tuple[str, str, str | None], Json] = field(default_factory=dict)
    """The first of each kind for each conversation and tool."""
    red_checks: dict[tuple[str, str, str], Json] = field(default_factory=dict)
    """The last failure of each command in each thread."""
    violations: Counter[tuple[str, str, int, str, str]] = field(default_factory=Counter)
    """By rule, tool, step, conversation and thread."""
    reasons: Counter[str] = field(default_factory=Counter)
    example: Json | None = None
    """The block that says most."""
    weight: tuple[int, ...] = ()
    """How much that is: most with an alert, then with a red check, then by its number of lines."""

    @property
    def count(self) -> int:
        """Of conversations."""
        return max(1, len(self.conversations))

    def see(self, step: Step, head: Head, report: Json, block: str) -> None:
        """Takes in a thread's state after a request, and that request's block if it was a fresh one."""
        self.reasons.update(reasons_in(head.result))
        if not report:
            return
        conversation, thread = self._name_of(head.conversation, step), f"{head.conversation} {head.thread}"
        # Once a request is answered, the state names the step after it.
        here = {"file": self.file, "conversation": conversation, "step": report["step"] - (200 <= head.status < 300)}
        for alert in (alerts := as_objects(report.get("alerts"))):
            self.alerts.setdefault((conversation, alert["kind"], alert["tool"]), here | alert)
        checks = as_objects(report.get("checks"))
        for check in reversed(checks):
            key = conversation, thread, check["command"]
            if check["outcome"] == "failed":
                self.red_checks[key] = here | check | {"passed_later": False}
            elif check["outcome"] == "passed" and key in self.red_checks:
                self.red_checks[key]["passed_later"] = True
        # A state repeats its newest violations, and parallel calls may break one rule at one step.
        violations = as_objects(report.get("violations"))
        self.violations |= Counter(
            (each["rule"], each["tool"], each["step"], conversation, thread) for each in violations
        )
        weight = bool(alerts), any(check["outcome"] == "failed" for check in checks), block.count("\n")
        if block and weight > self.weight:
            self.example, self.weight = here | {"text": block}, weight

    def _name_of(self, conversation: str, step: Step) -> str:
        """An id that the proxy made up would mean nothing to the reader, and differ from one replay to the next."""
        if not self.is_many:
            return self.conversations.setdefault("", self.name)
        name = conversation if conversation in step.headers.values() else f"conversation {len(self.conversations) + 1}"
        return self.conversations.setdefault(conversation, name)


def refusals(found: list[Findings]) -> list[Json]:
    """For each rule and tool, the calls that it would have refused, and the runs that made them, by their outcome."""
    calls: Counter[tuple[str, str]] = Counter()
    runs: dict[tuple[str, str], set[tuple[int, str]]] = {}
    for number, findings in enumerate(found):
        for (rule, tool, _, conversation, _), count in findings.violations.items():
            calls[rule, tool] += count
            runs.setdefault((rule, tool), set()).add((number, conversation))
    rows = []
    for (rule, tool), count in sorted(calls.items()):
        outcomes = Counter(found[number].outcome for number, _ in runs[rule, tool])
        rows.append({"rule": rule, "tool": tool, "calls": count, "runs": {name: outcomes[name] for name in OUTCOMES}})
    return rows
