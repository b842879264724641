"""The connections to clients and to upstreams.

Invariant: this is the only code that touches a socket of the API, and it knows no conversation.
"""
