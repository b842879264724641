"""What has been used of a tenant's `budgets`, in the periods under way."""

import heapq
from collections.abc import Mapping
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from proxy.accounting.budgets import BUDGETS, Allowance, Used
from proxy.admin.access import Access
from proxy.admin.answers import Budgets, BudgetUse, ValueUse
from proxy.admin.parameters import number
from proxy.admin.queries import MANY_RECORDS, json_response, ledger_for
from proxy.ledger.records import unpack
from proxy.runtime import Runtime


async def budgets(runtime: Runtime, access: Access, request: Request) -> Response:
    tenant, limit, uses = access.tenant(request), number(request, "limit", 100, 1, 10_000), []
    for allowance in Allowance.all_of(tenant.settings, {}, runtime.clock()):
        records = await ledger_for(runtime, tenant.name).beside(BUDGETS).scan(allowance.place[0], "")
        job = partial(_use_of, allowance, records, limit)
        uses.append(await runtime.long_work.run(job, is_long=len(records) >= MANY_RECORDS))
    return json_response(Budgets(tenant=tenant.name, budgets=uses))


def _use_of(allowance: Allowance, records: Mapping[str, bytes], limit: int) -> BudgetUse:
    budget, used = allowance.budget, [unpack(Used, *record) for record in records.items()]
    dearest = heapq.nlargest(limit, used, key=lambda each: each.usd) if budget.per else []
    return BudgetUse(
        usd=budget.usd,
        period=budget.period,
        per=budget.per,
        since=allowance.since.isoformat(),
        until=allowance.until.isoformat(),
        spent_usd=sum(each.usd for each in used),
        values=[ValueUse(value=each.value, spent_usd=each.usd) for each in dearest],
        values_total=len(used) if budget.per else 0,
    )
