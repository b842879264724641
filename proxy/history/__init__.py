"""Reads a request's history into parts, and hashes them.

Invariant: nothing here awaits, and whatever reaches the chain hash is the stored format.
"""
