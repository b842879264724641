"""One request's dealings with the store and the stats. No fault in them stops the request."""

import logging

from proxy.accounting.counts import counts_of
from proxy.admission.routes import Purpose
from proxy.dialects.usage import usage_of
from proxy.exchange.settlement import Ending, Settlement
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome, RequestStats, pack
from proxy.logs import log_fault
from proxy.planning.outgoing import Outgoing, outgoing_for
from proxy.planning.plan import Preparation
from proxy.runtime import Runtime
from state_store import Batch, NewerFormatError, StoreError

_log = logging.getLogger("agentbar")


class Bookkeeping:
    def __init__(self, runtime: Runtime, tenant: str, purpose: Purpose, headers: dict[str, str]) -> None:
        """`headers` are ours on the reply, and are kept up to date."""
        self.result = "skipped"
        self.reasons: list[str] = []
        self.bill = RequestStats()
        self.ending = Ending()
        self.degraded = False
        self.host = ""
        self._runtime = runtime
        self._tenant = tenant
        self._headers = headers
        self._changes_state = purpose != "count"
        self._settlement: Settlement | None = None
        self._settled = False

    async def prepare(self, preparation: Preparation) -> Outgoing:
        ledger = self._ledger()
        try:
            await preparation.plan(ledger)
            outgoing = outgoing_for(preparation)  # First, so that what cannot be rewritten is never recorded.
            await self._record(preparation, ledger)
        except StoreError as error:
            self._degrade(error, preparation)
            await preparation.plan(self._ledger())
            outgoing = outgoing_for(preparation)
        self._adopt(preparation)
        return outgoing

    async def prepare_again(self, preparation: Preparation, reason: str) -> None:
        """For the attempt that follows a refusal."""
        self.reasons.append(reason)
        self.ending = Ending()
        try:
            await self._record(preparation, self._ledger())
        except StoreError as error:
            self._degrade(error, preparation)
        self._adopt(preparation)

    async def settle(self) -> None:
        """Once for each attempt, however often it is called."""
        if self._settled or not self._changes_state:
            return
        self._settled = True
        if not self._settlement:
            self.bill.usage = [usage_of(body) for body in self.ending.rounds]
            return
        try:
            await self._settlement.settle(self._ledger(), self.ending, self.host, self._runtime.clock())
        except StoreError as error:
            self._note_store_error(error)
        except Exception as error:
            self.fail_open(error)
        if self._settlement.echoed:
            self.reasons.append("echoed")

    def account(self) -> None:
        if self._changes_state:
            block, status = self._settlement.attempt.block if self._settlement else None, self.ending.status
            counts = counts_of(self.bill, status, self.result, self.reasons, block.text if block else "")
            self._runtime.stats.add(self._tenant, self.bill, counts, 200 <= status < 300)

    def note(self, *reasons: str) -> None:
        self.reasons = list(dict.fromkeys(filter(None, [*self.reasons, *reasons])))
        self._headers["x-agentbar-result"] = self.result + "; reason=" * bool(self.reasons) + ",".join(self.reasons)

    def fail_open(self, error: Exception) -> None:
        if not self._runtime.fails_open:
            raise error
        self.note("internal_error")
        log_fault(_log, "a request was relayed as it came, after a fault of ours", error)

    async def _record(self, preparation: Preparation, ledger: Ledger) -> None:
        if self._changes_state and not self.degraded:
            await preparation.record(ledger)

    def _adopt(self, preparation: Preparation) -> None:
        self._settlement, attempt = Settlement.of(preparation), preparation.attempt
        self.bill, self._settled = self._settlement.bill, False
        withheld = preparation.policy.no_block or self.degraded or attempt.shown is None
        self.result = "injected" if attempt.block else "skipped" if withheld else "unchanged"
        self._headers["x-agentbar-conversation"] = preparation.found.conversation
        self._headers["x-agentbar-thread"] = attempt.thread
        self.note(*preparation.reasons)

    def _degrade(self, error: StoreError, preparation: Preparation) -> None:
        self._note_store_error(error)
        self.degraded = True
        # A write that ran out of time may have landed all the same, and that attempt is never sent.
        if hasattr(preparation, "attempt") and not isinstance(error, NewerFormatError):
            void = {f"outcome/{preparation.attempt.id}": pack(Outcome(preparation.now, 0, RequestStats()))}
            self._ledger().write_later(preparation.found.conversation, Batch(void))

    def _note_store_error(self, error: StoreError) -> None:
        self.note("newer_format" if isinstance(error, NewerFormatError) else "store_unavailable")
        self._runtime.report_store_error(error)

    def _ledger(self) -> Ledger:
        ledger = Ledger(self._runtime.ledger_cache, self._tenant, self._runtime.settings.store_timeout)
        if self.degraded:
            ledger.degrade()
        return ledger
