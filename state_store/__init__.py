"""Versioned, expiring records behind one async protocol. Internal to agentbar; only the stored format is promised."""

from state_store.filters import Filter, Selection, matching, select
from state_store.format import FORMAT_VERSION, NewerFormatError, seal, unseal
from state_store.protocol import Batch, Scope, Store, StoreError, Swap, Target
from state_store.urls import check_url, expired_share, open_store, sqlite_path

__all__ = [
    "FORMAT_VERSION",
    "Batch",
    "Filter",
    "NewerFormatError",
    "Scope",
    "Selection",
    "Store",
    "StoreError",
    "Swap",
    "Target",
    "check_url",
    "expired_share",
    "matching",
    "open_store",
    "seal",
    "select",
    "sqlite_path",
    "unseal",
]
