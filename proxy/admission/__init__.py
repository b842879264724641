"""Who a request is from, and where it may go.

Invariant: a request passes here once, and leaves with a tenant and a destination, or refused.
"""
