"""The state API."""

from functools import partial
from typing import cast, get_args

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from xxhash import xxh3_64_hexdigest

from injectors.facts import Facts
from injectors.options import HandoffForm
from injectors.sections import handoff_lines, handoff_result
from injectors.text import iso_time
from proxy.accounting.counts import request_counts, spending, total
from proxy.admin.access import Access, AdminError
from proxy.admin.answers import Ancestor, Ending, Handoff, Sections, State, Steps, ThreadSpending
from proxy.admin.parameters import capped_body, choice
from proxy.admin.queries import MANY_RECORDS, json_response, labelled, ledger_for, outcomes
from proxy.admin.steps import events_of, named_threads, steps_page
from proxy.admission.tenants import Tenant
from proxy.conversations.erasure import erase
from proxy.conversations.facts import BadFactError, FactsPatch, parse_patch, patched
from proxy.conversations.identity import MAX_ID_CHARS, is_valid_id
from proxy.conversations.stored_state import ThreadState, chain_through, thread_state
from proxy.conversations.transcript import concealed
from proxy.dialects.parts import fingerprint
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, Outcome, RequestStats, Said
from proxy.runtime import Runtime
from state_store import Batch

_MAX_EVENTS = 100
_MAX_FAILED = 20
_FORMS: tuple[HandoffForm, ...] = get_args(HandoffForm)


class Conversations:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime = runtime
        self._access = access

    async def get(self, request: Request) -> Response:
        """An id may itself end in `/steps`. Its slash is then percent-encoded, unless a proxy has decoded that."""
        tenant, name, ledger = self._open(request)
        shorter, _, last = name.rpartition("/")
        route = {"steps": self._steps, "handoff": self._handoff}.get(last) if shorter else None
        path = (request.scope.get("raw_path") or request.url.path.encode()).partition(b"?")[0]
        if route and path.endswith(f"/{last}".encode()) and await _exists(ledger, shorter):
            return await route(request, tenant, shorter, ledger)
        answer = await self._state(request, tenant, name, ledger)
        if not _tags_in(request.headers.get("if-none-match", "")).isdisjoint({"*", answer.headers["etag"].strip('"')}):
            return Response(status_code=304, headers={each: answer.headers[each] for each in ("etag", "cache-control")})
        return answer

    async def _state(self, request: Request, tenant: Tenant, name: str, ledger: Ledger) -> Response:
        found = await self._thread_state(ledger, tenant, name, request.query_params.get("thread", ""))
        report, thread = cast(Sections, found.report()), found.thread
        billed = [each.stats for each in (await outcomes(self._runtime, tenant.name, name)).values()]
        newest = await ledger.record(Attempt, name, f"attempt/{thread.with_block}") if thread else None
        figures = await self._runtime.long_work.run(
            partial(_figures, billed, thread.id if thread else ""), is_long=len(billed) >= MANY_RECORDS
        )
        state: State = {
            "id": name,
            "tenant": tenant.name,
            "thread": thread.id if thread else None,
            "threads": [each.id for each in found.head.threads],
            **report,
            "block": newest.block.text if newest and newest.block else None,
            "ending": _ending(found.entry.outcome) if found.entry else None,
            **figures,
            "model": thread.model if thread else None,
            "updated_at": iso_time(thread.at if thread else None),
        }
        if kept := tenant.settings.keep_history:
            state["history"] = await _last_messages(ledger, name, found, kept)
        answer = json_response(state)
        # If-None-Match compares all of it, and If-Match the part before the dot.
        version = _version(found) if thread is found.head.main() else "thread"
        answer.headers["etag"] = f'"{version}.{xxh3_64_hexdigest(answer.body)}"'
        return answer

    async def _steps(self, request: Request, tenant: Tenant, name: str, ledger: Ledger) -> Response:
        thread = (await self._thread_state(ledger, tenant, name, request.query_params.get("thread", ""))).thread
        billed = await outcomes(self._runtime, tenant.name, name)
        mine = {attempt: each for attempt, each in billed.items() if thread and each.stats.thread == thread.id}
        offset, steps = await steps_page(request, ledger, name, mine)
        events = await self._runtime.long_work.run(
            partial(events_of, list(mine.values())), is_long=len(mine) >= MANY_RECORDS
        )
        rarer = [each for each in events if each["kind"] != "failed"]  # Failed calls would crowd these out.
        page = Steps(
            id=name,
            thread=thread.id if thread else None,
            threads=await named_threads(ledger, tenant.tracker, name, billed, self._runtime.clock()),
            total=len(mine),
            offset=offset,
            steps=steps,
            events=rarer[-_MAX_EVENTS:],
            events_total=len(rarer),
            failed_calls=[each for each in events if each["kind"] == "failed"][-_MAX_FAILED:],
        )
        return json_response(page)

    async def patch(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        if not is_valid_id(name):
            raise AdminError(422, "invalid", f"an id is at most {MAX_ID_CHARS} printable characters", "id")
        body, head, now = (
            await capped_body(request, self._runtime.settings.idle_timeout),
            await ledger.head(name),
            self._runtime.clock(),
        )
        if head.threads and not head.named:
            raise AdminError(409, "no_id", "this conversation was not named by its client; send X-Conversation-Id")
        seen, wanted = await ledger.facts(name), request.headers.get("if-match")
        found = await thread_state(ledger, tenant.tracker, name, "", now)
        if wanted:
            versions = {tag.partition(".")[0] for tag in _tags_in(wanted)}
            if not found or versions.isdisjoint({"*", _version(found)}):
                raise _changed_meanwhile()

        def edit(facts: Facts) -> Facts:
            if wanted and wanted != "*" and facts != seen:
                raise _changed_meanwhile()
            return patched(facts, parse_patch(body), tenant.settings, now, view=found.state.view if found else None)

        try:
            await ledger.change(Facts, name, "facts", edit, Batch())
        except BadFactError as error:
            raise AdminError(422, "invalid", str(error), error.field or None) from error
        return await self._state(request, tenant, name, ledger_for(self._runtime, tenant.name))

    async def erase(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        known = await _exists(ledger, name)
        await erase(ledger, tenant.tracker, name, self._runtime.clock())
        if not known:
            raise _unknown()
        return Response(status_code=204)

    async def _handoff(self, request: Request, tenant: Tenant, name: str, ledger: Ledger) -> Response:
        form, budget = choice(request, "form", _FORMS) or tenant.settings.handoff, tenant.settings.max_handoff_chars
        if not (chain := (await chain_through(ledger, tenant.tracker, name, self._runtime.clock())).chain):
            raise _unknown()
        handoff = Handoff(id=name, form=form, text="\n".join(handoff_lines(chain, form, budget)))
        if form != "summary":
            steps = [cast(Ancestor, asdict(step) | {"answer": handoff_result(step, form, budget)}) for step in chain]
            handoff |= {
                "goal": chain[0].goal,
                "slots": {slot: value for step in steps for slot, value in step["slots"].items()},
                "steps": steps,
                "todos": [each for step in steps for each in step["todos"]],
                "errors": [each for step in steps for each in step["errors"]],
            }
        return json_response(handoff)

    def _open(self, request: Request) -> tuple[Tenant, str, Ledger]:
        tenant = self._access.tenant(request)
        return tenant, request.path_params["id"], ledger_for(self._runtime, tenant.name)

    async def _thread_state(self, ledger: Ledger, tenant: Tenant, name: str, thread: str) -> ThreadState:
        if not (found := await thread_state(ledger, tenant.tracker, name, thread, self._runtime.clock())):
            raise _unknown()
        return found


async def _exists(ledger: Ledger, conversation: str) -> bool:
    return bool(await ledger.stored(conversation, "head") or await ledger.stored(conversation, "facts"))


def _figures(billed: list[RequestStats], thread: str) -> ThreadSpending:
    """The thread's, and under `conversation` those of all threads, as its row in the list has them."""
    own = total(request_counts(stats) for stats in billed if stats.thread == thread)
    others = total(request_counts(stats) for stats in billed if stats.thread != thread)
    return {**spending(own), "conversation": spending(total([own, others])), **labelled(billed)}


def _ending(outcome: Outcome | None) -> Ending:
    if not outcome or not outcome.answered:
        return "failed" if outcome else "under_way"
    if outcome.was_cut_short or not outcome.complete:
        return "cut_off"
    return "called" if outcome.calls else "answered"


def _tags_in(header: str) -> set[str]:
    return {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}


async def _last_messages(ledger: Ledger, conversation: str, found: ThreadState, count: int) -> list[Said]:
    said = await ledger.record(list[Said], conversation, f"history/{found.thread.id}") if found.thread else None
    return concealed((said or [])[-count:], found.state.view.secrets)


def _version(found: ThreadState) -> str:
    """It changes with whatever a PATCH could overwrite, whether the app or the model changed it."""
    report = found.state.report()
    if "todos" in report:
        report["todos"] = [(item["id"], item["content"], item["status"]) for item in report["todos"]]
    writable = [report.get(field) for field in FactsPatch.model_fields]
    return fingerprint([writable, found.state.view.facts.written_at])


def _unknown() -> AdminError:
    return AdminError(404, "not_found", "there is no such conversation or thread in this tenant")


def _changed_meanwhile() -> AdminError:
    return AdminError(412, "precondition_failed", "the state has changed since it was read; read it again")
