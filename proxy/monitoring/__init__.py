"""What leaves the proxy for those who watch it: webhooks and spans.

Invariant: neither holds a conversation's content, and no request waits for either.
"""
