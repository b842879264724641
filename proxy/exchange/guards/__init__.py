"""Judges the calls of a reply before the client sees them, and holds a conversation to its budget.

Unlike everything else, a guard does not fail open: a call that it cannot judge never reaches the client.
"""
