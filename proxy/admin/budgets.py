"""What has been used of a tenant's `budgets`, in the periods under way."""

import heapq
from collections.abc import Mapping
from functools import partial

from proxy.accounting.budgets import BUDGETS, Allowance, Used
from proxy.admin.access import AdminRequest
from proxy.admin.answers import Budgets, BudgetUse, ValueUse
from proxy.admin.parameters import BudgetsQuery
from proxy.admin.stored import ledger_for, work_through
from proxy.ledger.compression import unpack


async def budgets(request: AdminRequest) -> Budgets:
    """What is used of the tenant's budgets."""
    runtime, tenant, limit, uses = request.runtime, request.tenant, request.query(BudgetsQuery).limit, []
    for allowance in Allowance.all_of(tenant.settings, {}, runtime.clock()):
        records = await ledger_for(runtime, tenant).beside(BUDGETS).scan(allowance.place[0], "")
        uses.append(await work_through(runtime, partial(_use_of, allowance, limit), records))
    return Budgets(tenant=tenant.name, budgets=uses)


def _use_of(allowance: Allowance, limit: int, records: Mapping[str, bytes]) -> BudgetUse:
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
