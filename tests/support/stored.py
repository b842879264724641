"""What a store holds, in a form that can be searched for words: many records are compressed."""

from proxy.ledger.compression import base_key, unseal
from state_store import Scope, open_store


async def texts_in(store, scope):
    records = await store.scan(scope, "")
    whole = {key: unseal(key, record) for key, record in records.items() if not base_key(record)}
    return {key: whole.get(key) or unseal(key, record, whole[base_key(record)]) for key, record in records.items()}


async def everything_in(store):
    scopes = [Scope(tenant, name) for tenant in await store.tenants() for name in await store.recent(tenant, 1000)]
    return str([await texts_in(store, scope) for scope in scopes])


async def everything_at(url):
    store = open_store(url, retention=10**10)
    try:
        return await everything_in(store)
    finally:
        await store.close()
