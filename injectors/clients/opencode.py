"""opencode."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="opencode",
    recognised_by={"user-agent": "opencode/", "x-opencode-session-id": "."},
    id_header="x-session-id",
    notes=(
        "Continue if you have next steps",
        r"Attached (?:image\(s\)|media) from tool result:",
        "The following tool was executed by the user",
        r"Called the \w+ tool with the following input:",
        "Summarize the task tool output above and continue",
    ),
    loose_notes=(r"What did we do so far\?$",),
    interjections=(r"The user sent the following message:\s(.*?)(?:\n\nPlease address this message and .*)?\Z",),
    user_replies=(r"(?:Error: )?The user rejected permission to use [^\n]{0,80} with the following feedback: (.*)",),
    summary_requests=(
        "Provide a detailed prompt for continuing our",
        r"Here is the conversation so far:\s+<conversation>",
    ),
    failure_openings=(
        "could not find oldString in the file",
        "found multiple matches for oldString",
        r"you must read (?:the )?file \S+ before overwriting it",
        "the arguments provided to the tool are",
        r"the \S+ tool was called with invalid arguments",
    ),
    failure_endings=(r"(?:shell|bash) tool terminated command after exceeding timeout",),
    result_trailers=(r"</(?:shell|bash)_metadata>$",),
    declined_openings=(
        "(?:error: )?the user (?:rejected permission to use this|dismissed this question)",
        "(?:error: )?the user has specified a rule which prevents you",
    ),
    cancelled_openings=(r"\[?tool execution (?:aborted|was interrupted)\]?\s*\Z",),
    empty_results=(r"No files found\s*\Z",),
    framing_lines=(r"\(no output\)$", r"</?(?:shell|bash)_metadata>$"),
    plan_tools={"todowrite": WHOLE_LIST},
)
