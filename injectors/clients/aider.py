"""Aider. It offers no tools, so it gets a block only with `inject = "all"`."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="Aider",
    notes=(
        r"I (?:have \*)?added these files to the chat",
        "Here are summaries of some files",
        r"I updated the files\.$",
        "I committed the changes with git hash",
        "# Fix any errors below",
        r"# \d+ SEARCH/REPLACE blocks? failed",
    ),
    failure_openings=(r"# \d+ SEARCH/REPLACE blocks? failed",),
)
