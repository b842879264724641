"""OpenHands."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="OpenHands",
    recognised_by={"x-title": "openhands$", "user-agent": "openhands"},
    notes=(r"EXECUTION RESULT of \[", "Please continue (?:working on the task )?on whatever approach"),
    user_wrappers=(r"(.*?)<EXTRA_INFO>\nThe following information has been included",),
    result_headings=(r"EXECUTION RESULT of \[\w+\]:",),
    result_trailers=(r"\[(?:Jupyter )?(?:[Cc]urrent (?:working )?directory|Python interpreter): ",),
    failure_openings=(
        r"\[An error occurred during execution\.\]",
        "no replacement was performed",
        r"invalid `\w+` parameter",
        r"parameter `\w+` is required",
    ),
    failure_endings=(r"\[Error occurred in processing last action\]",),
    declined_openings=("action rejected: ",),
    running_lines={"[The command ": r"(?:has no new output|timed out) after [\d.]+ seconds\. You may wait longer"},
    exit_code_statements=(r"^\[(?:The command completed|Command finished) with exit code (\d+)\.?\]$",),
    framing_lines=(
        r"\[An error occurred during execution\.\]$",
        r"\[(?:The c|C)ommand .* exit code",
        r"\[(?:Current working directory|Python interpreter): ",
        r"\[Error occurred in processing",
    ),
    plan_tools={"task_tracker": WHOLE_LIST},
)
