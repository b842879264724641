"""Hermes Agent."""

from injectors.clients.profile import Client

CLIENT = Client(name="Hermes", summaries=(r"\[CONTEXT (?:COMPACTION|SUMMARY)",))
