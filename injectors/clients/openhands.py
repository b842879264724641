"""OpenHands."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="OpenHands",
    notes=(r"EXECUTION RESULT of \[", "Please continue working on the task on whatever approach"),
    result_headings=(r"EXECUTION RESULT of \[\w+\]:",),
    result_trailers=(r"\[(?:Jupyter )?(?:[Cc]urrent (?:working )?directory|Python interpreter): ",),
    failure_openings=("no replacement was performed", r"invalid `\w+` parameter", r"parameter `\w+` is required"),
    failure_endings=(r"\[Error occurred in processing last action\]",),
    framing_lines=(
        r"\[(?:The c|C)ommand .* exit code",
        r"\[(?:Current working directory|Python interpreter): ",
        r"\[Error occurred in processing",
    ),
    plan_tools={"task_tracker": WHOLE_LIST},
)
