"""A refusal may be our doing, so we ask again as the client wrote it, and learn from an acceptance."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.ledger.records import new_id
from proxy.planning.plan import Plan
from proxy.providers.lessons import Lessons, is_binding_error


@dataclass(slots=True)
class ResendPlain(FollowUp):
    plan: Plan
    lessons: Lessons

    @classmethod
    def of(cls, plan: Plan, circumstances: Circumstances) -> Self | None:
        return None if plan.follows_refusal else cls(plan, circumstances.lessons)

    def after_refusal(self, complaint: str) -> Resend | None:
        if is_binding_error(complaint):
            return None
        second = self.plan.as_the_client_wrote_it(new_id())
        if not second.differs_from(self.plan):
            return None
        return Resend(request=second, reason="resent", once_accepted=partial(self._learn, complaint))

    def _learn(self, complaint: str) -> list[str]:
        inputs = self.plan.inputs
        subject = (inputs.tenant, inputs.upstream, inputs.request.model)
        learned = self.lessons.learn(subject, complaint, self.plan.outgoing.added_fields, inputs.now)
        return [f"learned_{lesson}" for lesson in learned]
