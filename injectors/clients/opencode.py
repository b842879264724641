"""opencode."""

from injectors.clients.profile import WHOLE_LIST, Client

CLIENT = Client(
    name="opencode",
    id_header="x-session-id",
    notes=("Continue if you have next steps",),
    summary_requests=("Provide a detailed prompt for continuing our",),
    failure_openings=(
        "the user rejected permission to use this",
        "the arguments provided to the tool are",
        r"the \S+ tool was called with invalid arguments",
    ),
    plan_tools={"todowrite": WHOLE_LIST},
)
