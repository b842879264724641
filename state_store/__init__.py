"""Versioned, expiring records behind one async protocol. Internal to agentbar; only the stored format is promised."""

from state_store.filters import Filter, Selection, matching, select
from state_store.protocol import FORMAT_VERSION, Batch, NewerFormatError, Scope, Store, StoreError, Swap, Target
from state_store.urls import check_url, expired_share, open_store, sqlite_path
