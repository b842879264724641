"""Filters and a month's report over many conversations, while streams run."""
