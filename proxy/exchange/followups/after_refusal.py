"""Second attempts, for a request that the upstream has refused."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.planning.plan import SendPlan
from proxy.providers.lessons import Lessons, is_binding_error
from proxy.transport.client import RefusalError


@dataclass(slots=True)
class DropThinking(FollowUp):
    """The provider says that signed thinking no longer fits the history, so we ask again for it to be dropped."""

    plan: SendPlan
    degraded: bool

    @classmethod
    def of(cls, plan: SendPlan, circumstances: Circumstances) -> Self | None:
        return None if plan.follows_refusal else cls(plan, circumstances.degraded)

    def after_refusal(self, complaint: str) -> Resend | None:
        if not is_binding_error(complaint):
            return None
        if self.degraded:
            raise RefusalError(503, "store_unavailable", "this history needs blocks from the store, which is down", 2)
        second = self.plan.dropping_thinking()
        return Resend(request=second, reason="thinking_dropped") if second.differs_from(self.plan) else None


@dataclass(slots=True)
class ResendPlain(FollowUp):
    """Any other refusal may be our doing, so we ask again as the client wrote it, and learn from an acceptance."""

    plan: SendPlan
    lessons: Lessons

    @classmethod
    def of(cls, plan: SendPlan, circumstances: Circumstances) -> Self | None:
        return None if plan.follows_refusal else cls(plan, circumstances.lessons)

    def after_refusal(self, complaint: str) -> Resend | None:
        if is_binding_error(complaint):
            return None
        second = self.plan.as_the_client_wrote_it()
        if not second.differs_from(self.plan):
            return None
        return Resend(request=second, reason="resent", once_accepted=partial(self._learn, complaint))

    def _learn(self, complaint: str) -> list[str]:
        inputs = self.plan.inputs
        subject = (inputs.tenant, inputs.upstream, inputs.request.model)
        learned = self.lessons.learn(subject, complaint, self.plan.outgoing.added_fields, inputs.now)
        return [f"learned_{lesson}" for lesson in learned]
