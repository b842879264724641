"""Takes a place under its tool's limit for each call that a guard is about to release."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from injectors.calls import Call, rule_key
from injectors.guards import LimitReachedError, Objection, Reservation, cannot_tell, limit_reached
from injectors.sections import DIGEST_CHARS, limited_value
from proxy.conversations.tasks import Sharing, give_back, reserve_call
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
        self._unreserved: Counter[tuple[str, str]] = Counter()
        """By tool and value, the released calls that only their own thread counts."""
        self._taken: list[Callable[[], None]] = []
        """What gives back each place of the script at hand."""

    async def take(self, calls: list[Call], plan: SendPlan) -> Objection | None:
        """For all the calls of a script, or for none."""
        self._taken = []
        for call in calls:
            if objection := await self._take(call, plan):
                for undo in self._taken:
                    undo()
                return objection
        return None

    async def _take(self, call: Call, plan: SendPlan) -> Objection | None:
        settings, sharing = plan.inputs.settings, plan.inputs.tracked.sharing
        if not (sharing and "limits" in settings.enforced and (tool := settings.limit_key(call.name))):
            return None
        options, value = settings.tool(tool), limited_value(call, settings)
        self._ledger.start_over()
        try:
            if sharing.is_shared or options.scope == "tenant":
                await self._reserve(sharing, _reservation(call, tool, value, sharing, plan), options.limit or 0)
            else:
                await self._check(sharing, tool, value, options.limit or 0)
        except LimitReachedError:
            return Objection("limits", limit_reached(call, settings))
        except StoreError:
            return cannot_tell("limits")
        return None

    async def _reserve(self, sharing: Sharing, reservation: Reservation, limit: int) -> None:
        try:
            await reserve_call(self._ledger, sharing, reservation, limit, {*sharing.retried, *self._doubtful})
        except LimitReachedError:
            raise
        except BaseException:  # The store failed or the client hung up. The write may land all the same.
            self._give_back(sharing, reservation)
            raise
        self._taken.append(partial(self._give_back, sharing, reservation))

    def _give_back(self, sharing: Sharing, reservation: Reservation) -> None:
        self._doubtful.add(reservation.id)
        self._ledger.do_later(sharing.counts.conversation, partial(give_back, sharing=sharing, reservation=reservation))

    async def _check(self, sharing: Sharing, tool: str, value: str, limit: int) -> None:
        count, subject = await sharing.counts.read(self._ledger, tool, value), (tool, rule_key(value))
        if len(count.calls) + self._unreserved[subject] >= limit:
            raise LimitReachedError
        self._unreserved[subject] += 1
        self._taken.append(partial(self._unreserved.subtract, [subject]))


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
