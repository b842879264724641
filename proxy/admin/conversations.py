"""The state API."""

from functools import partial
from typing import cast

from msgspec.structs import asdict
from starlette.responses import Response
from xxhash import xxh3_64_hexdigest

from injectors.facts import Facts
from injectors.sections import handoff_lines, handoff_result
from injectors.text import iso_time
from proxy.accounting.counts import request_counts, spending, total
from proxy.admin.access import AdminError, AdminRequest, invalid
from proxy.admin.answers import Ancestor, Ending, Handoff, Sections, State, Steps, ThreadSpending, json_response
from proxy.admin.parameters import HandoffQuery, StepsQuery, ThreadQuery
from proxy.admin.steps import steps_page
from proxy.admin.stored import StoredConversation, labelled, work_through
from proxy.conversations.erasure import erase
from proxy.conversations.facts import BadFactError, FactsPatch, parse_patch, patched
from proxy.conversations.identity import MAX_ID_CHARS, is_valid_id
from proxy.conversations.stored_state import ThreadState, chain_through
from proxy.conversations.transcript import concealed
from proxy.dialects.parts import fingerprint
from proxy.ledger.records import Outcome, RequestStats, Said
from state_store import Batch, StoreError


async def state(request: AdminRequest) -> Response:
    """A thread's state, by default the main one's, with an ETag."""
    answer = await _state(request)
    if not _tags_in(request.headers.get("if-none-match", "")).isdisjoint({"*", answer.headers["etag"].strip('"')}):
        return Response(status_code=304, headers={each: answer.headers[each] for each in ("etag", "cache-control")})
    return answer


async def patch(request: AdminRequest) -> Response:
    """Write facts; 409 without an id, 412 on a stale If-Match, 422 on a bad field."""
    stored = request.conversation(name := request.path_params["id"])
    if not is_valid_id(name):
        raise invalid("id", f"an id is at most {MAX_ID_CHARS} printable characters")
    body, head = await request.capped_body(), await stored.ledger.head(name)
    if head.threads and not head.named:
        raise AdminError(409, "no_id", "this conversation was not named by its client; send X-Conversation-Id")
    seen, found, wanted = await stored.ledger.facts(name), await stored.state(), request.headers.get("if-match")
    if wanted:
        versions = {tag.partition(".")[0] for tag in _tags_in(wanted)}
        if not found or versions.isdisjoint({"*", _version(found)}):
            raise _changed_meanwhile()

    def edit(facts: Facts) -> Facts:
        if wanted and wanted != "*" and facts != seen:
            raise _changed_meanwhile()
        view = found.state.view if found else None
        return patched(facts, parse_patch(body), request.tenant.settings, request.runtime.clock(), view=view)

    try:
        await stored.ledger.change(Facts, name, "facts", edit, Batch())
    except BadFactError as error:
        raise invalid(error.field or None, str(error)) from error
    return await _state(request)


async def delete(request: AdminRequest) -> Response:
    """Erase the conversation."""
    stored = request.conversation(request.path_params["id"])
    known = await stored.exists()
    await erase(stored.ledger, request.tenant.tracker, stored.name, request.runtime.clock())
    if not known:
        raise _unknown()
    return Response(status_code=204)


async def _state(request: AdminRequest) -> Response:
    stored = request.conversation(name := request.path_params["id"])
    if not (found := await stored.state(request.query(ThreadQuery).thread)):
        raise _unknown()
    if found.thread and not found.entry:
        raise StoreError("the records of its last steps are damaged; its next request rebuilds its state")
    thread, billed = found.thread, await stored.request_stats()
    newest = await stored.ledger.attempt(name, thread.with_block) if thread else None
    figures = await work_through(request.runtime, partial(_figures, thread.id if thread else ""), billed)
    body: State = {
        "id": name,
        "tenant": request.tenant.name,
        "thread": thread.id if thread else None,
        "threads": [each.id for each in found.head.threads],
        **cast(Sections, found.report()),
        "block": newest.block.text if newest and newest.block else None,
        "ending": _ending(found.entry.outcome) if found.entry else None,
        **figures,
        "model": thread.model if thread else None,
        "updated_at": iso_time(thread.at if thread else None),
    }
    if kept := request.tenant.settings.keep_history:
        said = await stored.ledger.record(list[Said], name, f"history/{thread.id}") if thread else None
        body["history"] = concealed((said or [])[-kept:], found.state.view.secrets)
    answer = json_response(body)
    # If-None-Match compares all of it, and If-Match the part before the dot.
    version = _version(found) if thread is found.head.main() else "thread"
    answer.headers["etag"] = f'"{version}.{xxh3_64_hexdigest(answer.body)}"'
    return answer


async def steps(request: AdminRequest) -> Steps | Response:
    """A thread's requests, oldest first."""
    if not (stored := await _before_suffix(request, "/steps")):
        return await state(request)
    query = request.query(StepsQuery)
    if not (found := await stored.state(query.thread)):
        raise _unknown()
    return await steps_page(request.runtime, stored, found.thread.id if found.thread else None, query)


async def handoff(request: AdminRequest) -> Handoff | Response:
    """What the next step would be given."""
    if not (stored := await _before_suffix(request, "/handoff")):
        return await state(request)
    tenant = request.tenant
    form, budget = request.query(HandoffQuery).form or tenant.settings.handoff, tenant.settings.max_handoff_chars
    if not (chain := (await chain_through(stored.ledger, tenant.tracker, stored.name, request.runtime.clock())).chain):
        raise _unknown()
    answer = Handoff(id=stored.name, form=form, text="\n".join(handoff_lines(chain, form, budget)))
    if form != "summary":
        done = [cast(Ancestor, asdict(step) | {"answer": handoff_result(step, form, budget)}) for step in chain]
        answer |= {
            "goal": chain[0].goal,
            "slots": {slot: value for step in done for slot, value in step["slots"].items()},
            "steps": done,
            "todos": [each for step in done for each in step["todos"]],
            "errors": [each for step in done for each in step["errors"]],
        }
    return answer


async def _before_suffix(request: AdminRequest, suffix: str) -> StoredConversation | None:
    """None if the id itself ends so. Its slash is then percent-encoded, unless a proxy has decoded that."""
    path = (request.scope.get("raw_path") or request.url.path.encode()).partition(b"?")[0]
    stored = request.conversation(request.path_params["id"])
    if path.endswith(suffix.encode()) and await stored.exists():
        return stored
    request.path_params["id"] += suffix
    return None


def _figures(thread: str, billed: list[RequestStats]) -> ThreadSpending:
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
