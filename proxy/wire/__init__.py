"""Bytes: JSON slices, server-sent events and compression. Nothing here knows what a message means."""
