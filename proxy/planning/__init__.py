"""What is added to a request, and the bytes that go upstream.

Invariant: nothing here awaits, and the same inputs give the same bytes.
"""
