"""Links a reply to its attempt, and accounts for it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Self, cast

from msgspec import Struct
from msgspec.structs import replace

from injectors.block import OPEN
from injectors.calls import Call, with_rule_values
from injectors.events import ModelReplied
from injectors.guards import GUARDS, Breach, Guards
from injectors.sections import Tools
from injectors.text import kept_answer
from injectors.tracker import storable
from proxy.accounting.counts import estimated_tokens
from proxy.accounting.misses import CacheView, earlier_opening, explain_miss, saved_by_repair
from proxy.accounting.prices import cost_of, token_prices
from proxy.config.tenant import TenantSettings
from proxy.conversations.erasure import HeirsStep
from proxy.conversations.events import events_of, state_after
from proxy.conversations.labels import labels_of
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import MAX_MODEL_CHARS, ModelRequest
from proxy.conversations.tasks import Sharing, reply_edit, share_reply
from proxy.conversations.transcript import transcript
from proxy.dialects.base import Dialect, ServerHistory
from proxy.dialects.parts import Message, Part, words_of
from proxy.dialects.usage import passes_of
from proxy.exchange.report import Report
from proxy.exchange.rounds import Reply
from proxy.history import canonical
from proxy.history.history import ReplyFingerprint, reply_fingerprint
from proxy.history.outline import item_fingerprint
from proxy.history.passages import passages_of
from proxy.history.preamble import digest_of, system_texts
from proxy.ledger import pointers
from proxy.ledger.compression import pack
from proxy.ledger.ledger import Entry, Ledger
from proxy.ledger.records import Attempt, ModelTraits, Outcome, Passage, RequestStats, Said
from proxy.ledger.writes import keep_held, write_outcome
from proxy.monitoring.spans import ReplyNames
from proxy.planning.outgoing import sends_stubs
from proxy.planning.plan import SendPlan
from proxy.planning.pruning.recall import characters_spared
from proxy.providers.profiles import UNKNOWN
from proxy.wire.slices import Json
from state_store import Batch, StoreError


class SentAttempt(Struct, frozen=True, kw_only=True):
    """A sent attempt, without its body or its sections' state, so that a long stream does not hold those."""

    settings: TenantSettings
    dialect: Dialect
    host: str
    lineage: Lineage
    attempt: Attempt
    secrets: list[str]
    sharing: Sharing | None
    cache_view: CacheView
    stats: RequestStats
    server_history: ServerHistory | None
    is_stored: bool
    """The server keeps the reply, for a later request to name."""
    is_named: bool
    keeps_answer: bool
    """A later step of a chain may ask for the reply's words."""
    said: list[Said]
    """The request's last messages, where the tenant keeps any."""
    violations_in: Callable[[Entry, list[Part]], list[Breach]] | None
    heirs_step: HeirsStep | None

    @classmethod
    def of(cls, plan: SendPlan) -> Self:
        inputs, profile = plan.inputs, plan.policy.profile
        request, settings, view = inputs.request, inputs.settings, inputs.tracked.state.view
        history, identity = request.history, request.identity
        is_a_step = identity.handoff_from or (identity.id and identity.knows_us and not request.uses_tools)
        recent = range(len(history.items))[-settings.keep_history :] if settings.keep_history else ()
        preamble, preamble_tokens = ("", 0) if inputs.lineage.predecessor else _preamble(inputs.request)
        return cls(
            settings=settings,
            dialect=request.dialect,
            host=inputs.host,
            lineage=inputs.lineage,
            attempt=plan.attempt,
            secrets=view.secrets,
            sharing=inputs.tracked.sharing,
            cache_view=CacheView(
                attempt=plan.attempt,
                system=plan.repair.system,
                tools=plan.repair.tools,
                items=plan.repair.item_shapes,
                steady_tokens=plan.repair.steady_tokens,
                profile=profile,
                may_need_markers=profile is UNKNOWN and request.dialect.caches_by_markers,
                settings=settings,
                obstacles=_obstacles(plan),
                preamble=preamble,
                preamble_tokens=preamble_tokens,
            ),
            stats=_stats_before_reply(plan),
            server_history=request.server_history,
            is_stored=request.dialect.stores_reply(plan.outgoing.fields),
            is_named=bool(identity.id),
            keeps_answer=bool(is_a_step or (identity.id and settings.handoff == "full")),
            said=transcript(map(history.message, recent), view.secrets),
            violations_in=_violation_finder(plan),
            heirs_step=HeirsStep.of(inputs.tracked.state, inputs.lineage, identity.handoff_from),
        )


def _preamble(request: ModelRequest) -> tuple[str, int]:
    """As `CacheView` has them."""
    clocks = {clock.line for clock in request.system.clocks}
    lines = enumerate(request.system.lines.split())
    steady = ("" if number in clocks else line.rpartition(":")[2] for number, line in lines)
    characters = request.tools.size + sum(map(len, system_texts(request.fields, request.history)))
    return digest_of(" ".join([request.model, request.tools.set_digest, *steady])), estimated_tokens(characters)


def _obstacles(plan: SendPlan) -> dict[str, str]:
    request, found = plan.inputs.request, {}
    if request.dialect.hides_history(request.fields):
        found["system_changed"] = "the prompt follows content that the provider holds"
    elif plan.policy.no_block in ("prefill", "pending_call", "billed_turn"):
        found["system_changed"] = f"the request has no place for a block to carry that line ({plan.policy.no_block})"
    if not request.dialect.takes_markers:
        found["no_marker"] = "this API takes no cache_control"
    if mode := request.identity.mode:
        causes = ["status_block", *(["system_changed", "tools_changed", "no_marker"] if mode == "observe" else [])]
        found |= dict.fromkeys(causes, f"the app sends X-Agentbar-Mode: {mode}")
    return found


def _violation_finder(plan: SendPlan) -> Callable[[Entry, list[Part]], list[Breach]] | None:
    """Judges a reply by the rules that are not enforced, since no later request may come. None if it can break none."""
    tracker, view = plan.inputs.tracked.state.tracker, plan.inputs.tracked.state.view
    section, guarded = cast(Guards, tracker.injectors[GUARDS]), Guards.slice_in(view)
    watched = (rule.tools(guarded) for rule in section.unenforced if guarded)
    if not (section.watches_stops or any(watched)):
        return None
    facts, phrases, elsewhere = view.facts, view.phrases, view.elsewhere  # The view itself holds the request.

    def violations_in(entry: Entry, reply: list[Part]) -> list[Breach]:
        state = state_after(entry, tracker, facts, entry.attempt.at)
        state.view.phrases, state.view.elsewhere = phrases, elsewhere
        calls = (part for part in reply if part.kind == "call")
        state.fold([ModelReplied(), *(event for call in calls for event in events_of(call, phrases))])
        after = Guards.slice_in(state.view)
        return after.latest_violations(state.view) if after else []

    return violations_in


def _stats_before_reply(plan: SendPlan) -> RequestStats:
    inputs, policy, view = plan.inputs, plan.policy, plan.inputs.tracked.state.view
    tools = Tools.slice_in(view)
    return RequestStats(
        thread=plan.attempt.thread,
        step=view.step,
        model=inputs.request.model,
        mode=policy.mode,
        block_tokens=estimated_tokens(len(plan.attempt.block.text)) if plan.attempt.block else 0,
        kept_block_tokens=estimated_tokens(plan.additions.kept.block_chars),
        labels=labels_of(inputs.request, inputs.settings.labels),
        group=plan.attempt.group if policy.is_agent else "",
        failures=sum(tally.failures for tally in tools.tools.values()) if tools else 0,
        alerts=[alert.kind for alert in plan.alerts],
        rule=inputs.lineage.rule,
        saved=_saved_by_pruning(plan),
    )


def _saved_by_pruning(plan: SendPlan) -> dict[str, int]:
    if not plan.inputs.settings.prune and not plan.attempt.served:
        return {}
    has_stubs = sends_stubs(plan.policy, plan.attempt)
    characters = characters_spared(plan.additions.located, plan.additions.tally, has_stubs=has_stubs)
    return {"prune": estimated_tokens(characters)} if characters else {}


async def settle(sent: SentAttempt | None, reply: Reply, ledger: Ledger, now: float, report: Report) -> None:
    """Writes the attempt's outcome, and tells the report. `sent` is None where no attempt was recorded."""
    report.upstream_status = reply.status
    try:
        if sent:
            ledger.start_over()
            await _settle(sent, reply, ledger, now, report)
        elif report.stats:
            report.stats = _with_usage(report.stats, reply)
    except StoreError as error:
        report.note_store_error(error)
    except Exception as error:
        report.fail_open(error)


async def _settle(sent: SentAttempt, reply: Reply, ledger: Ledger, now: float, report: Report) -> None:
    report.stats = _priced(_with_usage(sent.stats, reply), sent, reply, now)
    usage = report.stats.usage  # The stats are set before the first await, in which the client may hang up.
    opening = earlier_opening(ledger, sent.cache_view) if reply.answered else None
    miss = await explain_miss(ledger, sent.lineage, sent.cache_view, opening, usage) if reply.answered else None
    saved = report.stats.saved | saved_by_repair(sent.lineage, sent.cache_view, opening, usage)
    report.stats = stats = replace(report.stats, saved=saved, miss=miss)
    outcome, batch = Outcome(at=now, status=reply.status, stats=stats, complete=reply.complete), Batch()
    items = reply.merged.messages if reply.answered or reply.broke_off else []
    messages = [canonical.refine(item, leads=False) for item in items]
    fingerprint = reply_fingerprint([item_fingerprint(each) for each in messages if each.role == "model"])
    parts = [part for message in messages for part in message.parts]
    if reply.answered:
        outcome = _answered(outcome, sent, reply, parts, fingerprint)
        if sent.violations_in:
            broken = sent.violations_in(Entry(sent.lineage.conversation, sent.attempt, outcome), parts)
            report.stats = replace(stats, violations=[each.rule for each in broken])
            report.note_violations([] if ledger.degraded else broken)
            outcome = replace(outcome, stats=report.stats)
        report.reply_names = ReplyNames(outcome.reply_id, _model_of(sent, reply))
        batch.pointers = dict.fromkeys(_pointers(sent, fingerprint, reply.rounds), sent.attempt.id)
    elif messages:  # The reply broke off. Only a request that holds exactly what came continues it.
        outcome = replace(outcome, reply_digest=fingerprint.digest, hidden=reply.hidden)
        keys = pointers.replied(sent.lineage.partition, sent.attempt.position, fingerprint)
        batch.pointers = dict.fromkeys(keys, sent.attempt.id)
    if OPEN in words_of(parts):
        report.note("echoed")
    if reply.answered and sent.is_stored and "limits" in sent.settings.enforced:
        keys = _held_pointers(sent, reply.rounds)
        await keep_held(ledger, sent.lineage.conversation, sent.attempt, outcome, keys)
    if not ledger.degraded:
        batch.put = await _kept_history(sent, messages, ledger)
        await _write(sent, outcome, batch, ledger)


def _with_usage(stats: RequestStats, reply: Reply) -> RequestStats:
    rounds = zip(reply.rounds, reply.stated_costs, strict=True)
    passes = [usage for body, cost in rounds for usage in passes_of(body, cost)]
    advice = [usage for usage in passes if usage.is_advice]
    return replace(stats, usage=[usage for usage in passes if not usage.is_advice], advice=advice)


def _priced(stats: RequestStats, sent: SentAttempt, reply: Reply, now: float) -> RequestStats:
    terms = (stats.model, _model_of(sent, reply)), sent.host, sent.settings, now
    prices = token_prices(stats.usage[0], *terms) if stats.usage else None
    return replace(stats, cost=cost_of([*stats.usage, *stats.advice], *terms), prices=prices)


async def _write(sent: SentAttempt, outcome: Outcome, batch: Batch, ledger: Ledger) -> None:
    conversation = sent.lineage.conversation
    edit = reply_edit(sent.sharing, sent.attempt.id, outcome, sent.settings) if sent.sharing else None
    steps: list[Callable[[Ledger], Awaitable[None]]] = []
    steps += [partial(share_reply, conversation=conversation, edit=edit)] if edit else []
    steps += [sent.heirs_step.scrub_if_overtaken] if sent.heirs_step else []
    try:
        await write_outcome(ledger, conversation, sent.attempt, outcome, batch)
        for step in steps:
            await step(ledger)
    except BaseException:  # As with the outcome: the client may keep the reply, though the store failed or it hung up.
        for step in steps:
            ledger.do_later(conversation, step)
        raise


def _answered(
    outcome: Outcome, sent: SentAttempt, reply: Reply, parts: list[Part], fingerprint: ReplyFingerprint
) -> Outcome:
    """The outcome, with what later requests need of the reply."""
    calls, text = _stored_calls(sent, reply.merged.calls()), words_of(parts)
    is_an_answer = sent.keeps_answer and text and not calls
    return replace(
        outcome,
        reply_digest=fingerprint.digest,
        reply_id=sent.dialect.reply_id(reply.merged.body)[:256],
        was_cut_short=sent.dialect.was_cut_short(reply.merged.body),
        evidence=_evidence(sent, reply, parts, outcome.stats),
        calls=calls,
        answer=kept_answer(text, sent.settings.max_handoff_chars, sent.secrets) if is_an_answer else None,
        hidden=reply.hidden,
        passages=[Passage(*each) for each in passages_of(text)] if sent.is_named and not calls else [],
    )


def _model_of(sent: SentAttempt, reply: Reply) -> str:
    return sent.dialect.reply_model(reply.merged.body)[:MAX_MODEL_CHARS]


def _stored_calls(sent: SentAttempt, calls: list[Call]) -> list[Call]:
    # Where the server holds the history, this is all that a slot will see of the call, and a secret one must know
    # its value to keep it out of other lines.
    slots = sent.settings.slots.values() if sent.is_stored else ()
    feeding = {slot.from_arguments.tool for slot in slots if slot.from_arguments}
    return [
        call if sent.settings.as_written(call.name) in feeding else storable(with_rule_values(call, sent.settings))
        for call in calls
    ]


def _evidence(sent: SentAttempt, reply: Reply, parts: list[Part], stats: RequestStats) -> ModelTraits:
    before, reasoning = sent.attempt.evidence, [part for part in parts if part.kind == "reasoning"]
    # A server that holds the history holds its reasoning too, where no request will show it.
    has_hidden_words = bool(sent.server_history) and any(part.text for part in reasoning)
    model = _model_of(sent, reply)
    return ModelTraits(
        model=model if model != stats.model else "",
        plain_reasoning=before.plain_reasoning or has_hidden_words,
        reasoning=before.reasoning or bool(reasoning),
        signed=before.signed or any(part.signature for part in reasoning),
        cache_writes=before.cache_writes or any(usage.written for usage in stats.usage),
    )


def _pointers(sent: SentAttempt, fingerprint: ReplyFingerprint, rounds: list[Json]) -> list[str]:
    """The keys by which the next request finds this attempt."""
    partition, attempt = sent.lineage.partition, sent.attempt
    own = partition if sent.is_named else None
    # A reply that has come before cannot have random call ids, so it proves nothing.
    was_seen_before = sent.dialect.has_call_ids and fingerprint.is_unique and fingerprint.digest in attempt.trail
    keys = [
        pointers.answered(partition, attempt.position, bool(attempt.shape.tools)),
        *pointers.replied(partition, attempt.position, fingerprint),
        None if was_seen_before else pointers.anywhere(own, fingerprint),
    ]
    if token := sent.dialect.resume_token_in(rounds[-1]) if rounds else "":
        keys.append(pointers.resumable(partition, attempt.position, token))
    if attempt.before_tail:
        keys += pointers.replied(partition, attempt.before_tail, fingerprint)
    return list(filter(None, keys)) + (_held_pointers(sent, rounds) if sent.is_stored else [])


def _held_pointers(sent: SentAttempt, rounds: list[Json]) -> list[str]:
    """Those for a request that names the reply, which the server holds."""
    own, on_server = sent.lineage.partition if sent.is_named else None, sent.server_history
    names = [*map(sent.dialect.reply_id, rounds), on_server.id if on_server and on_server.grows else None]
    return [key for name in names if name for key in pointers.server_history(own, name)]


async def _kept_history(sent: SentAttempt, reply: list[Message], ledger: Ledger) -> dict[str, bytes]:
    """The record that `keep_history` asks for."""
    if not (count := sent.settings.keep_history) or sent.attempt.summarises:
        return {}
    key, earlier = f"history/{sent.attempt.thread}", None
    if sent.server_history:  # The server holds what came before, and so the request does not.
        with suppress(StoreError):
            earlier = await ledger.record(list[Said], sent.lineage.conversation, key)
    return {key: pack([*(earlier or ()), *sent.said, *transcript(reply, sent.secrets)][-count:])}
