"""The way of a request. Start at `Exchange.handle` in `exchange.py`.

Invariant: each attempt is settled once, and a fault of ours never costs the client its reply.
"""
