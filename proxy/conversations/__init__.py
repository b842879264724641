"""Which conversation and thread a request belongs to, and what we have added to its history so far."""
