"""pi. Only on Messages does it flag a failure."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="pi",
    recognised_by={"user-agent": r"pi(?:/| \()"},
    notes=(r"Attached image\(s\) from tool result:", "The following is a summary of a branch that this conversation"),
    summary_requests=(r"<conversation>\n(?s:.*)\n\nThe messages above are (?:a conversation to summarize|NEW conv)",),
    summaries=("The conversation history before this point was compacted",),
    failure_openings=(
        r"could not find (?:the exact text|edits\[\d+\]) in ",
        r"found \d+ occurrences of (?:the text|edits\[\d+\]) in ",
        r'validation failed for tool "',
    ),
    failure_endings=(r"Command timed out after \d+ seconds$",),
    cancelled_openings=("skipped due to queued user message",),
    empty_results=(r"No (?:matches found|files found matching pattern)\s*\Z",),
    exit_code_statements=(r"^Command exited with code (-?\d+)\s*\Z",),
    framing_lines=(r"\(no output\)$",),
)
