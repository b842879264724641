"""Which conversation and thread a request belongs to, and what their state is.

Invariant: the first rule of lineage that matches wins, and in doubt nothing is carried over.
"""
