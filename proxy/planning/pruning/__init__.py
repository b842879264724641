"""Replaces old tool results with stubs: `break_even` for `prune = "auto"`, and `fixed_size` for `prune` as a table."""
