"""The state API."""

import asyncio
import itertools
from typing import Any, get_args

from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response

from injectors.facts import Facts
from injectors.options import HandoffForm
from injectors.sections.handoff import handoff_lines, result_of
from injectors.values import iso_time
from proxy.accounting.counts import cache_figures, dollars, named, request_counts, total
from proxy.admin.access import Access, AdminError
from proxy.admin.queries import choice, json_response, ledger_for, naming, number, outcomes
from proxy.admission.tenants import Tenant
from proxy.conversations.erasure import erase
from proxy.conversations.facts import BadFactError, FactsPatch, parse_patch, patched
from proxy.conversations.handoffs import chain_through
from proxy.conversations.identity import MAX_ID_CHARS, is_valid_id
from proxy.conversations.reports import ThreadState, thread_state
from proxy.conversations.transcript import concealed
from proxy.dialects.parts import fingerprint
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, Said
from proxy.runtime import Runtime
from state_store import Batch

_MAX_PATCH_BYTES = 1 << 20
_NAMES_AT_ONCE = 2000
_FORMS: tuple[HandoffForm, ...] = get_args(HandoffForm)


class Conversations:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime = runtime
        self._access = access

    async def page(self, request: Request) -> Response:
        tenant = self._access.tenant(request)
        limit, offset = number(request, "limit", 50, 1, 500), number(request, "offset", 0, 0, 10**9)
        if prefix := request.query_params.get("prefix"):
            names = (await self._beginning_with(prefix, tenant))[offset : offset + limit + 1]
        else:
            names = list(await self._runtime.store.recent(tenant.name, limit + 1, offset))
        rows = [await self._summary(tenant, name) for name in names[:limit]]
        following = offset + limit if len(names) > limit else None
        return json_response({"conversations": [row for row in rows if row], "next_offset": following})

    async def state(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        found = await self._thread_state(ledger, tenant, name, request.query_params.get("thread", ""))
        report, thread = found.report(), found.thread
        billed = (await outcomes(self._runtime, tenant.name, name)).values()
        counts = total(request_counts(each.stats) for each in billed if thread and each.stats.thread == thread.id)
        newest = await ledger.record(Attempt, name, f"attempt/{thread.with_block}") if thread else None
        state: dict[str, Any] = {"id": name, "tenant": tenant.name, "thread": thread and thread.id}
        state |= {"threads": [each.id for each in found.head.threads], **report}
        state |= {"block": newest.block.text if newest and newest.block else None, "cache": cache_figures(counts)}
        state |= {"requests": counts["requests"], "cost_usd": dollars(counts), "misses": named(counts, "miss")}
        state |= {"model": thread and thread.model, "updated_at": iso_time(thread.at if thread else None)}
        if kept := tenant.settings.keep_history:
            state["history"] = await _last_messages(ledger, name, found, kept)
        return json_response(state, headers={"etag": _version(found)} if thread is found.head.main() else None)

    async def steps(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        thread = (await self._thread_state(ledger, tenant, name, request.query_params.get("thread", ""))).thread
        billed = await outcomes(self._runtime, tenant.name, name)
        mine = [each for each in billed.items() if thread and each[1].stats.thread == thread.id]
        shown = mine[-number(request, "limit", 200, 1, 2000) :]
        await ledger.fetch(name, *(f"attempt/{attempt_id}" for attempt_id, _ in shown))
        rows = []
        for attempt_id, each in shown:
            attempt, stats = await ledger.record(Attempt, name, f"attempt/{attempt_id}"), each.stats
            counts, block = request_counts(stats), attempt and attempt.block
            row: dict[str, Any] = {
                "step": stats.step,
                "at": iso_time(each.at),
                "status": each.status,
                "model": stats.model,
                "rule": stats.rule or None,
            }
            row |= {"mode": stats.mode, "placement": block and block.kind, "block": block and block.text}
            row |= {"cache": cache_figures(counts), "output_tokens": counts.get("output"), "cost_usd": stats.cost}
            rows.append(row | {"rounds": len(stats.usage), "miss": stats.miss, "alerts": stats.alerts})
        return json_response({"id": name, "thread": thread and thread.id, "total": len(mine), "steps": rows})

    async def patch(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        if not is_valid_id(name):
            raise AdminError(422, "invalid", f"an id is at most {MAX_ID_CHARS} printable characters", "id")
        body, head, now = (
            await _capped_body(request, self._runtime.settings.idle_timeout),
            await ledger.head(name),
            self._runtime.clock(),
        )
        if head.threads and not head.named:
            raise AdminError(409, "no_id", "this conversation has no id of the app's; send X-Conversation-Id")
        seen, wanted = await ledger.facts(name), request.headers.get("if-match")
        found = await thread_state(ledger, tenant.tracker, name, "", now)
        if wanted:
            tags = {tag.strip().removeprefix("W/").strip('"') for tag in wanted.split(",")}
            if not found or tags.isdisjoint({"*", _version(found).strip('"')}):
                raise _changed_meanwhile()

        def edit(facts: Facts) -> Facts:
            if wanted and wanted != "*" and facts != seen:
                raise _changed_meanwhile()
            return patched(facts, parse_patch(body), tenant.settings, now, view=found.state.view if found else None)

        try:
            await ledger.change(Facts, name, "facts", edit, Batch())
        except BadFactError as error:
            raise AdminError(422, "invalid", str(error), error.field or None) from error
        return await self.state(request)

    async def erase(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        known = await ledger.stored(name, "head") or await ledger.stored(name, "facts")
        await erase(ledger, tenant.tracker, name, self._runtime.clock())
        if not known:
            raise _unknown()
        return Response(status_code=204)

    async def handoff(self, request: Request) -> Response:
        tenant, name, ledger = self._open(request)
        form, budget = choice(request, "form", _FORMS) or tenant.settings.handoff, tenant.settings.max_handoff_chars
        if not (chain := (await chain_through(ledger, tenant.tracker, name, self._runtime.clock())).chain):
            raise _unknown()
        handoff: dict[str, Any] = {"id": name, "form": form, "text": "\n".join(handoff_lines(chain, form, budget))}
        if form != "summary":
            steps: list[dict[str, Any]] = [asdict(step) | {"answer": result_of(step, form, budget)} for step in chain]
            slots = {slot: value for step in chain for slot, value in step.slots.items()}
            handoff |= {"goal": chain[0].goal, "slots": slots, "steps": steps}
            handoff |= {field: [each for step in steps for each in step[field]] for field in ("todos", "errors")}
        return json_response(handoff)

    def _open(self, request: Request) -> tuple[Tenant, str, Ledger]:
        tenant = self._access.tenant(request)
        return tenant, request.path_params["id"], ledger_for(self._runtime, tenant.name)

    async def _thread_state(self, ledger: Ledger, tenant: Tenant, name: str, thread: str) -> ThreadState:
        if not (found := await thread_state(ledger, tenant.tracker, name, thread, self._runtime.clock())):
            raise _unknown()
        return found

    async def _beginning_with(self, prefix: str, tenant: Tenant) -> list[str]:
        found: dict[str, None] = {}  # One that is written to meanwhile can push another into two pages.
        for offset in itertools.count(0, _NAMES_AT_ONCE):
            names = await self._runtime.store.recent(tenant.name, _NAMES_AT_ONCE, offset)
            found |= dict.fromkeys(name for name in names if name.startswith(prefix))
            if len(names) < _NAMES_AT_ONCE:
                break
            await asyncio.sleep(0)
        return list(found)

    async def _summary(self, tenant: Tenant, name: str) -> dict[str, Any] | None:
        ledger = ledger_for(self._runtime, tenant.name)
        head = await ledger.head(name)
        if not (main := head.main()) and await ledger.stored(name, "facts") is None:
            return None
        counts = total(
            request_counts(each.stats) for each in (await outcomes(self._runtime, tenant.name, name)).values()
        )
        return {
            "id": name,
            "tenant": tenant.name,
            **await naming(self._runtime, ledger, name),
            "model": main and main.model,
            "threads": [thread.id for thread in head.threads],
            "alerts": [alert for thread in head.threads for alert in thread.alerts],
            "requests": counts["requests"],
            "cache": cache_figures(counts),
            "cost_usd": dollars(counts),
        }


async def _last_messages(ledger: Ledger, conversation: str, found: ThreadState, count: int) -> list[Said]:
    said = await ledger.record(list[Said], conversation, f"history/{found.thread.id}") if found.thread else None
    return concealed((said or [])[-count:], found.state.view.secrets)


def _version(found: ThreadState) -> str:
    """The ETag. It changes with whatever a PATCH could overwrite, whether the app or the model changed it."""
    report = found.state.report()
    if "todos" in report:
        report["todos"] = [(item["id"], item["content"], item["status"]) for item in report["todos"]]
    writable = [report.get(field) for field in FactsPatch.model_fields]
    return f'"{fingerprint([writable, found.state.view.facts.written_at])}"'


async def _capped_body(request: Request, seconds: float) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                if len(body := body + chunk) > _MAX_PATCH_BYTES:
                    raise AdminError(413, "too_large", f"a PATCH is at most {_MAX_PATCH_BYTES} bytes")
    except TimeoutError:
        raise AdminError(408, "request_timeout", "the body took longer than idle_timeout") from None
    return body


def _unknown() -> AdminError:
    return AdminError(404, "not_found", "there is no such conversation or thread in this tenant")


def _changed_meanwhile() -> AdminError:
    return AdminError(412, "precondition_failed", "the state has changed since it was read; read it again")
