"""Makes webhooks of what happens to one request."""

from collections.abc import Sequence

from injectors.base import Alert
from injectors.guards import Guards
from injectors.text import safe_name
from proxy.config.webhook import EventName
from proxy.conversations.lineage import Lineage
from proxy.ledger.records import Thread, new_id
from proxy.monitoring.webhooks import Notice, Subject
from proxy.planning.plan import Plan
from proxy.runtime import Runtime


def opened_alerts(lineage: Lineage, before: Thread | None, after: Thread | None) -> list[Alert]:
    """What a thread has gained with a step, but for what a retry or a new branch takes over."""
    source = lineage.retry_of or (None if before else lineage.predecessor)
    outcome = source.outcome if source and source.conversation == lineage.conversation else None
    taken_over, standing = outcome.stats.alerts if outcome else [], _troubles(before)
    return [alert for key, alert in _troubles(after).items() if key not in standing and alert.kind not in taken_over]


def _troubles(thread: Thread | None) -> dict[Alert, Alert]:
    """A thread's alerts, by what stays the same while each stands. A cycle names another tool at every step.

    A violation of `loops` is left out, since it only says that a loop which has its own alert goes on.
    """
    alerts = (alert for alert in thread.alerts if alert.rule != "loops") if thread else ()
    return {Alert(each.kind, None if each.kind == "cycle" else each.tool, rule=each.rule): each for each in alerts}


class Announcer:
    """Sends one request's webhooks. It keeps none of the body, so that a long stream does not hold that."""

    def __init__(self, plan: Plan, runtime: Runtime) -> None:
        inputs = plan.inputs
        self._runtime, self._hooks, self._view = runtime, inputs.settings.webhooks, inputs.tracked.state.view
        self._subject = Subject(
            tenant=inputs.tenant,
            conversation=inputs.lineage.conversation,
            thread=plan.attempt.thread,
            step=self._view.step,
            model=inputs.request.model,
            mode=plan.policy.mode,
        )

    def alerts_opened(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.kind == "budget" and (spending := self._view.spending):
                spent = {"steps": spending.steps, "usd": spending.usd}
                self._send("budget", budget=spending.budget.model_dump(), spent=spent)
            else:
                tool = alert.tool and safe_name(alert.tool)
                self._send("alert", kind=alert.kind, tool=tool, count=alert.count, rule=alert.rule or None)

    def calls_refused(self, rules: list[str]) -> None:
        """`rules` has one entry for each call that was refused."""
        guarded = Guards.slice_in(self._view)
        tools = [each.tool for each in guarded.refused if each.step == self._subject.step] if guarded else []
        self._send("refused", count=len(rules), rules=sorted(set(rules)), tools=sorted(set(map(safe_name, tools))))

    def _send(self, event: EventName, **details: object) -> None:
        notice = Notice(f"msg_{new_id(12)}", event, self._runtime.clock(), self._subject, details)
        self._runtime.webhooks.send(self._hooks, notice)
