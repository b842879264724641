"""Replaces old tool results with stubs: `auto` for `prune = "auto"`, and `fixed_size` for `prune` as a table."""
