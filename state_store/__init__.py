"""Versioned, expiring records behind one async protocol. Internal to agentbar; only the stored format is promised."""

from state_store.format import FORMAT_VERSION, NewerFormatError, seal, unseal
from state_store.opening import check_url, expired_share, open_store, sqlite_path
from state_store.protocol import Batch, Scope, Store, StoreError, Swap, Target

__all__ = [
    "FORMAT_VERSION",
    "Batch",
    "NewerFormatError",
    "Scope",
    "Store",
    "StoreError",
    "Swap",
    "Target",
    "check_url",
    "expired_share",
    "open_store",
    "seal",
    "sqlite_path",
    "unseal",
]
