"""What is stored of each conversation, and how it is read and written.

Invariant: an attempt is written before it is sent, and its outcome before the last byte of its reply.
"""
