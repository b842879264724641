"""Takes a place under its tool's limit for each call that a guard is about to release."""

from collections import Counter
from functools import partial

from injectors.calls import Call, rule_key
from injectors.guards import LimitReachedError, Objection, Reservation, Subject, cannot_tell, limit_reached
from injectors.sections import DIGEST_CHARS, limited_value
from proxy.conversations.tasks import Sharing, give_back, reserve_calls
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import new_id
from proxy.planning.plan import SendPlan
from state_store import StoreError


class Places:
    """For one request."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._doubtful: set[str] = set()
        """Reservations whose calls were refused, and which the store may have taken all the same."""
        self._unreserved: Counter[Subject] = Counter()
        """The released calls that only their own thread counts."""

    async def take(self, calls: list[Call], plan: SendPlan) -> Objection | None:
        """For all of them, or for none."""
        settings, sharing = plan.inputs.settings, plan.inputs.tracked.sharing
        if not (sharing and "limits" in settings.enforced):
            return None
        reservations, unreserved = [], Counter[Subject]()
        for call in calls:
            if tool := settings.limit_key(call.name):
                value = limited_value(call, settings)
                if sharing.is_shared or settings.tool(tool).scope == "tenant":
                    reservations.append(_reservation(call, tool, value, sharing, plan))
                else:
                    unreserved[tool, rule_key(value)] += 1
        self._ledger.start_over()
        try:
            counts, limits = await sharing.counts.read(self._ledger, unreserved), sharing.limits
            for subject, number in unreserved.items():
                counted = len(counts[subject].calls) if subject in counts else 0
                if counted + self._unreserved[subject] + number > limits[subject[0]]:
                    raise LimitReachedError(subject[0])
            if reservations:
                await self._reserve(sharing, reservations)
        except LimitReachedError as error:
            return Objection("limits", limit_reached(str(error), settings))
        except StoreError:
            return cannot_tell("limits")
        self._unreserved.update(unreserved)
        return None

    async def _reserve(self, sharing: Sharing, new: list[Reservation]) -> None:
        try:
            await reserve_calls(self._ledger, sharing, new, {*sharing.retried, *self._doubtful})
        except LimitReachedError:
            raise
        except BaseException:  # The store failed or the client hung up. The write may land all the same.
            self._doubtful.update(each.id for each in new)
            self._ledger.do_later(sharing.counts.conversation, partial(give_back, sharing=sharing, reservations=new))
            raise


def _reservation(call: Call, tool: str, value: str, sharing: Sharing, plan: SendPlan) -> Reservation:
    return Reservation(
        id=new_id(),
        attempt=plan.attempt.id,
        thread=plan.attempt.thread,
        position=plan.attempt.position,
        agent=sharing.agent,
        at=plan.attempt.at,
        tool=tool,
        value=value,
        digest=call.digest[:DIGEST_CHARS],
    )
