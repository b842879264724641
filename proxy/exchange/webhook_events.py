"""Makes webhooks of what happens to one request."""

from collections.abc import Sequence

from injectors.base import Alert
from injectors.guards import Guards
from proxy.conversations.lineage import Lineage
from proxy.exchange.services import Services
from proxy.ledger.records import Thread
from proxy.monitoring import notices
from proxy.planning.plan import Plan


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

    def __init__(self, plan: Plan, services: Services) -> None:
        inputs = plan.inputs
        self._services, self._hooks, self._view = services, inputs.settings.webhooks, inputs.tracked.state.view
        self._subject = notices.Subject(
            tenant=inputs.tenant,
            conversation=inputs.lineage.conversation,
            thread=plan.attempt.thread,
            step=self._view.step,
            model=inputs.request.model,
            mode=plan.policy.mode,
        )

    def alerts_opened(self, alerts: Sequence[Alert]) -> None:
        spending, now = self._view.spending, self._services.clock()
        for alert in alerts:
            if alert.kind == "budget" and spending:
                spent = {"steps": spending.steps, "usd": spending.usd}
                notice = notices.of_budget(self._subject, spending.budget.model_dump(), spent, now)
            else:
                notice = notices.of_alert(self._subject, alert, now)
            self._services.webhooks.send(self._hooks, notice)

    def calls_refused(self, rules: list[str]) -> None:
        guarded = Guards.slice_in(self._view)
        tools = [each.tool for each in guarded.refused if each.step == self._subject.step] if guarded else []
        notice = notices.of_refusals(self._subject, rules, tools, self._services.clock())
        self._services.webhooks.send(self._hooks, notice)
