"""Reads plain JavaScript far enough to tell which tools it calls and what it prints. Nothing is run.

It knows constants, literals, `await tools.name(…)`, `Promise.all`, `text(…)` and loops over a known list. Whatever
else could change which calls are made leaves the script unread.
"""
