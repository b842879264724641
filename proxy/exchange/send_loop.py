"""The one loop that sends a request, and sends again for as long as a follow-up wants it."""

from msgspec.structs import replace

from proxy.dialects.base import Dialect
from proxy.dialects.streams import Withheld
from proxy.dialects.usage import cost_in_headers
from proxy.exchange.followups import FOLLOW_UPS
from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.exchange.forced_call import ForcedCall
from proxy.exchange.guards.guard import Guard, cannot_guard
from proxy.exchange.look_ahead import look_ahead
from proxy.exchange.recording import record
from proxy.exchange.report import Report
from proxy.exchange.rounds import BufferedRound, RelayedRound, Reply, Round, StreamedRound, is_empty
from proxy.exchange.settlement import SentAttempt, settle
from proxy.ledger.ledger import Ledger
from proxy.planning.outgoing import Outgoing
from proxy.planning.plan import SendPlan
from proxy.providers.lessons import is_refusal, may_be_refusal
from proxy.runtime import Runtime
from proxy.transport.client import ClientConnection, HungUpError, RefusalError
from proxy.transport.response import Response
from proxy.transport.streams import StreamRelay
from proxy.transport.upstream import TRANSPORT_ERRORS, Destination
from proxy.wire.slices import Json, write

_COMPLAINT_BYTES = 20_000


class SendLoop:
    """One request's rounds with its upstream. It must be closed, which closes the last response."""

    def __init__(
        self,
        client: ClientConnection,
        dialect: Dialect,
        target: Destination,
        body: bytes,
        plan: SendPlan | None,
        guard: Guard | None,
        ledger: Ledger,
        runtime: Runtime,
        report: Report,
    ) -> None:
        """Without a plan, `body` goes as it came, and nothing follows it up."""
        self.sent: SentAttempt | None = None
        """The attempt under way, if it has an outcome to settle."""
        self._client, self._dialect = client, dialect
        self._target, self._ledger, self._runtime, self._report = target, ledger, runtime, report
        self._body, self._guard = body, guard
        self._outgoing: Outgoing | None = None
        self._followups: list[FollowUp] = []
        self._hides_usage = False
        self._forced: ForcedCall | None = None
        self._reply = Reply(self._dialect, Withheld())
        self._round: Round | None = None
        self._fallback: Round | None = None
        """The round that ends the reply if the one under way fails."""
        if plan:
            self._begin(plan)

    def close(self) -> None:
        if self._round:
            self._round.response.close()

    async def run(self) -> None:
        """Relays the reply, all but its end."""
        resend: Resend | None = None
        while True:
            try:
                this = await self._send()
            except (RefusalError, *TRANSPORT_ERRORS):
                if not self._fallback:
                    raise
                break
            if this.response.is_success and resend:
                self._note_acceptance(resend)
            if this.response.is_success and self._fallback:
                await self._fallback.make_way()
                self._fallback = None
            resend = None  # Frees the request's body during a long stream.
            try:
                await self._receive(this)
            finally:  # A stream that is cut, at one end or the other, counts as far as it came.
                self._take(this)
            if not (resend := self._follow_up(this)):
                break
            if resend.is_optional:
                self._fallback = this
            else:
                await this.make_way()
            await this.drain()
            await self._prepare(resend)
        if self._fallback:
            self._fall_back(self._fallback)
        elif self._client.status and isinstance(this, BufferedRound):
            raise _later_round_failed(this)
        self._reply.end("".join(followup.last_words() for followup in self._followups))

    def reply(self) -> Reply:
        """The attempt's reply, as far as it has come."""
        try:
            self._reply.hidden = next(filter(None, (followup.hidden() for followup in self._followups)), None)
        except Exception as error:
            self._report.fail_open(error)
        return self._reply

    async def finish(self) -> None:
        """Sends the end of the reply."""
        if self._round:
            is_rewritten = self._reply.is_rewritten and self._round.response.is_success
            await self._round.finish(self._reply.merged.body if is_rewritten else None, self._reply.last_words)

    def _begin(self, plan: SendPlan) -> None:
        """Makes `plan` the attempt under way. After a fault of ours, the request goes as it came."""
        runtime, degraded, guard = self._runtime, self._ledger.degraded, self._guard
        circumstances = Circumstances(degraded=degraded, clock=runtime.clock, lessons=runtime.lessons, guard=guard)
        try:
            sent = SentAttempt.of(plan)
            followups = [followup for kind in FOLLOW_UPS if (followup := kind.of(plan, circumstances))]
            withheld = Withheld(frozenset().union(*(followup.withheld_tools() for followup in followups)))
        except Exception as error:
            self._outgoing, self._followups, self._hides_usage = None, [], False
            self._fail(error)
            return
        if guard:
            guard.plan, withheld.guarded, withheld.is_released = plan, guard.covers, guard.is_released
        self._report.note_plan(plan, sent.stats, degraded=degraded)
        self.sent = None if plan.inputs.request.purpose == "count" else sent
        self._followups = followups
        if not self._reply.rounds:  # Otherwise the client has the start of a reply, which this attempt goes on with.
            self._reply = Reply(self._dialect, withheld)
        self._outgoing, self._hides_usage = plan.outgoing, plan.outgoing.asks_for_usage

    def _fail(self, error: Exception) -> None:
        """After a fault of ours the reply goes on as it came, unless a guard would have had to see it."""
        self._report.fail_open(error)
        if self._guard:
            raise cannot_guard(502, "a fault of ours kept it from doing so") from error

    async def _receive(self, this: Round) -> None:
        if not (guard := self._guard):
            await this.receive()
            return
        guard.begin_round()
        try:
            await this.receive()
            if this.response.is_success and this.is_whole:
                await guard.judge_whole(this.parsed)
        except (RefusalError, HungUpError, *TRANSPORT_ERRORS):
            raise
        except Exception as error:
            self._fail(error)
        finally:
            if self.sent:
                self.sent = replace(self.sent, stats=replace(self.sent.stats, refused=guard.refused))

    def _fall_back(self, earlier: Round) -> None:
        self.close()
        self._round, self._reply.last_status = earlier, earlier.response.status
        self._report.note("round_failed")
        for followup in self._followups:
            followup.take_back_round()

    def _note_acceptance(self, resend: Resend) -> None:
        try:
            self._report.note(*(resend.once_accepted() if resend.once_accepted else ()))
        except Exception as error:
            self._report.fail_open(error)

    async def _prepare(self, resend: Resend) -> None:
        self._forced = resend.forced
        if resend.adds_block:
            self._report.note_block()
        if resend.reason:
            self._report.note(resend.reason)
        if isinstance(resend.request, Outgoing):
            self._outgoing = resend.request
            return
        reply, given_up, self.sent = self.reply(), self.sent, None
        if reply.rounds:  # The next attempt takes them over, and none may be counted twice.
            reply = Reply(self._dialect, Withheld())
        await settle(given_up, reply, self._ledger, self._runtime.clock(), self._report)
        self._ledger.start_over()
        self._begin(await record(resend.request, self._ledger))

    async def _send(self) -> Round:
        self.close()
        target, outgoing, self._reply.last_status = self._target, self._outgoing, 0
        headers = outgoing.headers(target.headers, self._client.headers) if outgoing else target.headers
        seconds = self._runtime.settings.idle_timeout
        # The rewritten body gets no name here, so that it is let go once sent and not kept until the answer.
        response = await self._runtime.upstreams.send("POST", target, headers, self._body_to_send(), seconds)
        self._reply.last_status = response.status
        if not may_be_refusal(response.status):  # The upstream has the request, and its reply can take long.
            self._keep_only([followup for followup in self._followups if followup.reads_replies])
        await response.sniff()
        if self._forced or self._fallback:
            response = await self._look_ahead(response)
        self._round = self._round_for(response)
        return self._round

    async def _look_ahead(self, response: Response) -> Response:
        seen = None
        try:
            seen = await look_ahead(response, self._dialect, self._client, self._forced)
        finally:
            if seen is not response:
                response.close()
        self._reply.last_status = seen.status
        return seen

    def _keep_only(self, followups: list[FollowUp]) -> None:
        """Keeps these follow-ups. With none, nothing will send again, so the request's body is freed."""
        self._outgoing, self._followups = None, followups
        if not followups:
            self._body = b""
            self._client.share.give_back()

    def _drop_followups_at_content(self, body: Json) -> bool:
        """Drops the follow-ups that only want an empty reply, and gives True, once the stream has any content."""
        if is_empty(body, self._dialect):
            return False
        self._keep_only([])
        return True

    def _body_to_send(self) -> bytes:
        outgoing = self._outgoing
        return outgoing.body(self._dialect.history_field) if outgoing and outgoing.changed else self._body

    def _round_for(self, response: Response) -> Round:
        is_later = bool(self._reply.rounds)
        if response.is_readable_stream and (self._client.status or not is_later):
            return StreamedRound(self._client, response, self._dialect, self._relay(is_later), self._guard)
        if is_later or may_be_refusal(response.status) or (self._followups and response.is_success):
            return BufferedRound(self._client, response, self._dialect)
        return RelayedRound(self._client, response, self._dialect)

    def _relay(self, is_later: bool) -> StreamRelay:
        merger = self._reply.merger if self._followups or is_later else None
        relay = StreamRelay(self._dialect, self._hides_usage, merger, self._fail)
        if merger and not is_later and all(followup.only_if_empty for followup in self._followups):
            relay.merge_until(self._drop_followups_at_content)
        return relay

    def _take(self, this: Round) -> None:
        """Adds a round to the reply."""
        try:
            if this.response.is_success and this.parsed:
                self._reply.add(this.parsed, cost_in_headers(this.response.header))
        except Exception as error:
            self._followups = []
            self._fail(error)

    def _follow_up(self, this: Round) -> Resend | None:
        """What the first follow-up that wants to ask again asks for."""
        try:
            if (complaint := _complaint_in(this)) is not None:
                resends = (followup.after_refusal(complaint) for followup in self._followups)
            elif isinstance(this, BufferedRound) and this.response.status == 500:
                resends = (followup.after_server_error(_text_of(this)) for followup in self._followups)
            elif this.response.is_success and not (self._client.status and isinstance(this, BufferedRound)):
                resends = (followup.after_reply(self._reply.rounds[-1], this.is_whole) for followup in self._followups)
            else:
                return None
            return next(filter(None, resends), None)
        except RefusalError:
            raise
        except Exception as error:
            self._fail(error)
            return None
        finally:
            if self.sent and (secrets := [each for followup in self._followups for each in followup.secrets()]):
                self.sent = replace(self.sent, secrets=secrets)


def _text_of(this: BufferedRound) -> str:
    return this.text()[:_COMPLAINT_BYTES].decode(errors="replace")


def _complaint_in(this: Round) -> str | None:
    """The upstream's words, where the round is a refusal."""
    if not isinstance(this, BufferedRound) or not may_be_refusal(this.response.status):
        return None
    complaint = _text_of(this)
    return complaint if is_refusal(this.response.status, complaint) else None


def _later_round_failed(this: BufferedRound) -> RefusalError:
    """The error for a round that is no stream, in the middle of one."""
    cause = (this.body() or {}).get("error") or ""
    message = f"the upstream answered a later round with {this.response.status} {write(cause).decode()}"
    return RefusalError(502, "round_failed", message[:2000])
