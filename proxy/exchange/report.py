"""What is said of one request: in our headers on its reply, in the stats and the log, and by webhook and span."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import httpx
from msgspec.structs import replace

from injectors.base import Alert
from injectors.guards import Breach, Guards
from injectors.text import safe_name
from proxy.accounting.counts import counts_of
from proxy.admission.routes import ApiRoute
from proxy.config.tenant import TenantSettings
from proxy.config.webhook import EventName
from proxy.conversations.labels import labels_in_header
from proxy.ledger.records import NOTHING_TO_SAY, RequestStats, new_id
from proxy.logs import log_fault, log_request
from proxy.monitoring.spans import ReplyNames, span_of
from proxy.monitoring.webhooks import Notice, Subject
from proxy.planning.plan import SendPlan
from proxy.runtime import Runtime
from proxy.transport.client import ClientConnection
from state_store import NewerFormatError, StoreError

_log = logging.getLogger("agentbar")


class Report:
    def __init__(self, runtime: Runtime, client: ClientConnection, route: ApiRoute) -> None:
        self.tenant = ""
        self.url: httpx.URL | None = None
        """The upstream's, once it is chosen."""
        self.trouble = ""
        """The code of our own refusal, or how the connection ended."""
        self.stats: RequestStats | None = None
        """None for a request that is not one to a model, or whose body never came."""
        self.upstream_status = 0
        self.is_rejected = False
        """We have answered it with an error, and no model has seen it."""
        self.reply_names = ReplyNames()
        self._webhooks: _WebhookSender | None = None
        self._send_webhook: Callable[..., None] | None = None
        self._runtime = runtime
        self._client = client
        self._route = route
        self._started = time.perf_counter()
        self._result = "skipped"
        self._reasons: list[str] = []
        self.labels: dict[str, str] = {}

    def note(self, *reasons: str) -> None:
        """Adds reasons to `X-Agentbar-Result`. Once the reply has begun, only the stats and the log get them."""
        self._reasons = list(dict.fromkeys([*self._reasons, *reasons]))
        reason = f"; reason={','.join(self._reasons)}" if self._reasons else ""
        self._client.our_headers["x-agentbar-result"] = self._result + reason

    def note_block(self) -> None:
        """A hidden round has a block."""
        self._result, self._reasons = "injected", [each for each in self._reasons if each != NOTHING_TO_SAY]
        self.note()

    def note_tenant(self, tenant: str, label_names: Sequence[str]) -> None:
        """Takes the header's labels, which count for a request that goes on unread too. Raises RefusalError."""
        self.tenant = tenant
        self.labels = labels_in_header(self._client.headers.get("x-agentbar-labels", ""), label_names)

    def note_plan(self, plan: SendPlan, stats: RequestStats, *, degraded: bool) -> None:
        attempt = plan.attempt
        is_withheld = plan.policy.no_block or degraded or attempt.is_quiet or attempt.shown is None
        self._result = "injected" if attempt.block else "skipped" if is_withheld else "unchanged"
        self.stats = stats
        self._client.our_headers["x-agentbar-conversation"] = plan.inputs.lineage.conversation
        self._client.our_headers["x-agentbar-thread"] = attempt.thread
        self.note(*plan.reasons)
        if plan.inputs.settings.webhooks:
            self._webhooks = _WebhookSender(plan, self._runtime)
            self._send_webhook = self._webhooks.send

    def note_relayed(self, settings: TenantSettings, model: str) -> None:
        subject = Subject(self.tenant, conversation="", thread="", step=0, model=model, mode=settings.mode)
        self._send_webhook = partial(_send, self._runtime, settings, subject)

    def note_violations(self, breaches: list[Breach]) -> None:
        """Those of the reply, after which no request may come."""
        if self._webhooks:
            self._webhooks.rules_broken(breaches)

    def note_opened(self, plan: SendPlan, alerts: list[Alert]) -> None:
        _WebhookSender(plan, self._runtime).alerts_opened(alerts)

    def notify(self, event: EventName, **details: object) -> None:
        """Sends a webhook about this request, once it has a plan or is being relayed."""
        if self._send_webhook:
            self._send_webhook(event, **details)

    def note_store_error(self, error: StoreError) -> None:
        self.note("newer_format" if isinstance(error, NewerFormatError) else "store_unavailable")
        self._runtime.report_store_error(error)

    def fail_open(self, error: Exception) -> None:
        """The one guard against faults of ours. The caller then passes on, as it came, whatever it was reading."""
        if not self._runtime.fails_open:
            raise error
        self.note("internal_error")
        log_fault(_log, "a request or its reply was relayed as it came, after a fault of ours", error)

    def close(self) -> None:
        route, status, stats = self._route, self._client.status, self.stats
        seconds = time.perf_counter() - self._started
        self._runtime.metrics.count_response(self.tenant, route.purpose, status, seconds)
        line: dict[str, Any] = {"tenant": self.tenant, "dialect": route.dialect.name, "purpose": route.purpose}
        line |= {"status": status, "ms": round(seconds * 1000, 1)}
        if self.trouble:
            line["error"] = self.trouble
        if stats:
            line |= {"conversation": self._client.our_headers.get("x-agentbar-conversation"), "thread": stats.thread}
            line |= {"rule": stats.rule, "step": stats.step, "model": stats.model, "mode": stats.mode}
            line |= {"result": self._result, "reasons": self._reasons, "usage": stats.usage}
            line |= {"miss": stats.miss and stats.miss.cause, "cost_usd": stats.cost, "alerts": stats.alerts}
            line |= {name: found for name in ("advice", "refused", "violations") if (found := getattr(stats, name))}
        if stats and route.purpose != "count":
            counts = counts_of(stats, self.upstream_status, self._result, self._reasons)
            if self.is_rejected:
                counts[f"rejected:{self.trouble}"] = counts.pop("without_usage")
            if self.labels and not stats.labels:
                stats = replace(stats, labels=self.labels)
            self._runtime.stats.add(self.tenant, stats, counts, 200 <= self.upstream_status < 300)
        log_request(line)
        if stats and stats.refused and self._webhooks:
            self._webhooks.calls_refused(stats.refused)
        if tracer := self._runtime.tracer:
            span = span_of(self._client.method, route, self.url, line, stats, self.reply_names)
            tracer.export(span, self._client.headers)


class _WebhookSender:
    """Sends one request's webhooks. It keeps none of the body, so that a long stream does not hold that."""

    def __init__(self, plan: SendPlan, runtime: Runtime) -> None:
        inputs = plan.inputs
        self._view, self._standing = inputs.tracked.state.view, {(each.tool, each.rule) for each in plan.alerts}
        retried = inputs.lineage.retry_of and inputs.lineage.retry_of.outcome
        self._told_rules = ["loops", *(retried.stats.violations if retried else ())]
        """A loop has an alert of its own."""
        self._subject = Subject(
            tenant=inputs.tenant,
            conversation=inputs.lineage.conversation,
            thread=plan.attempt.thread,
            step=self._view.step,
            model=inputs.request.model,
            mode=plan.policy.mode,
        )
        self.send = partial(_send, runtime, inputs.settings, self._subject)

    def alerts_opened(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.kind == "budget" and (spending := self._view.spending):
                spent = {"steps": spending.steps, "usd": spending.usd}
                self.send("budget", budget=spending.budget.model_dump(), spent=spent)
            else:
                tool = alert.tool and safe_name(alert.tool)
                self.send("alert", kind=alert.kind, tool=tool, count=alert.count, rule=alert.rule or None)

    def rules_broken(self, breaches: list[Breach]) -> None:
        counts = Counter((each.tool, each.rule) for each in breaches if each.rule not in self._told_rules)
        new = [(tool, rule) for tool, rule in counts if (tool, rule) not in self._standing]
        self.alerts_opened([Alert("violation", tool, counts[tool, rule], rule) for tool, rule in new])

    def calls_refused(self, rules: list[str]) -> None:
        """`rules` has one entry for each call that was refused."""
        guarded = Guards.slice_in(self._view)
        tools = [each.tool for each in guarded.refused if each.step == self._subject.step] if guarded else []
        self.send("refused", count=len(rules), rules=sorted(set(rules)), tools=sorted(set(map(safe_name, tools))))


def _send(runtime: Runtime, settings: TenantSettings, subject: Subject, event: EventName, **details: object) -> None:
    runtime.webhooks.send(settings.webhooks, Notice(f"msg_{new_id(12)}", event, runtime.clock(), subject, details))
