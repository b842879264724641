"""Aider. It offers no tools, so it gets a block only with `inject = "all"`."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="Aider",
    notes=(
        r"I (?:have \*)?added these files to the chat",
        "Here are summaries of some files",
        "I committed the changes with git hash",
        "# Fix any errors below",
        r"I ran this command:\s+[^\n]+\s+And got this output:",
        "I am not sharing any files that you can edit yet",
        "I switched to a new code base. Please don't consider the above files",
        r"# \d+ SEARCH/REPLACE blocks? failed",
    ),
    loose_notes=(r"I updated the files\.$",),
    failure_openings=(r"# \d+ SEARCH/REPLACE blocks? failed",),
)
