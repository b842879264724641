"""What the demo adds to its stories for the dashboard: labels, a sub-agent, rules that refuse, a flow and a budget."""

from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

from proxy.simulator.replies import Call
from proxy.simulator.stories import Story
from proxy.wire.slices import Json

OPTIONS: Json = {
    "labels": ["user", "app"],
    # The clock is left unrepaired, so that there is a loss with a cure beside a saving.
    "repair": ["tool_order"],
    "enforce": ["flows"],
    "tools": {"send_email": {"limit": 1}},
    "slots": {"booking": {"from_arguments": {"tool": "get_booking", "path": "booking"}}},
    "flows": {
        "cancellation": {
            "starts_on": ["get_booking"],
            "key": "booking",
            "steps": [
                {"name": "look up", "tool": "get_booking"},
                {"name": "check cover", "tool": "get_cover"},
                {"name": "cancel", "tool": "cancel_booking"},
            ],
        }
    },
}


class Scene(NamedTuple):
    story: Story
    first_tries: Mapping[int, Call] = {}
    """By step, a call that the model makes first, and a guard refuses."""
    facts: Json | None = None


def labels_of(story: Story) -> str:
    app = "support" if any(word in story.request for word in ("order", "refund", "booking")) else "coding"
    return f"user=u{101 + crc32(story.id.encode()) % 5},app={app}"


_CANCEL = Call("cancel_booking", {"booking": "B7"})
_BOOKING = Story(
    "cancel-a-booking",
    "Cancel booking B7, and tell me about booking B9",
    [
        (Call("get_booking", {"booking": "B7"}), '{"status": "confirmed"}'),
        (Call("get_cover", {"booking": "B7"}), '{"insured": true}'),
        (_CANCEL, '{"cancelled": true}'),
        (Call("send_email", {"subject": "B7 is cancelled"}), "Sent."),
        (Call("get_booking", {"booking": "B9"}), '{"status": "confirmed"}'),
        (Call("send_email", {"subject": "B9 is confirmed"}), "Sent."),
    ],
    "B7 is cancelled, and B9 is confirmed.",
)
_TESTS = Call("bash", {"command": "pytest -q"})
_RED = "FAILED tests/test_export.py::test_header - AssertionError\n1 failed, 11 passed in 0.41s"
_EXPORT = Story(
    "add-csv-export",
    "Add a CSV export to the reports page",
    [
        (Call("write_file", {"path": "app/export.py", "content": "import csv\n"}), "Written."),
        (Call("write_file", {"path": "tests/test_export.py", "content": "import app.export\n"}), "Written."),
        *[(_TESTS, _RED)] * 3,
        (Call("edit_file", {"path": "app/export.py", "old": "import csv", "new": "import csv, io"}), "Edited."),
        (_TESTS, "12 passed in 0.43s"),
    ],
    "The export is in, and the suite passes.",
)
_SEARCH = Story(
    _EXPORT.id, "Find the report's columns", [(Call("grep", {"pattern": "COLUMNS"}), "")] * 4, "None found."
)

SCENES = [
    Scene(_EXPORT),
    Scene(_SEARCH),
    Scene(_BOOKING, first_tries={2: _CANCEL}, facts={"budget": {"steps": 20, "usd": 0.05}}),
]
