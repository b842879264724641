"""The way of a request: admit, read, recall, track, render, record, rewrite, relay, settle."""
