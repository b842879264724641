"""The scripted agents of the demo: what each is asked, what its simulated model does, and what its tools answer."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import NamedTuple
from zlib import crc32

from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

_GUIDANCE = "Read before you edit. Make the smallest change that works. Run the tests, and report what you did. "
_SOURCE = (
    "def parse_date(text):\n    day, month, year = text.split('-')\n    return date(int(year), int(month), int(day))\n"
)
_MISSING = "FileNotFoundError: [Errno 2] No such file or directory: 'src/dates.py'"
_TESTS = ToolUse("bash", {"command": "pytest -q"})
# Every agent is offered these, since a rule for a tool that no request offers is reported as a misspelling.
_GUARDED_TOOLS = ("send_email", "get_booking", "get_cover", "cancel_booking")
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


class Story(NamedTuple):
    id: str
    request: str
    moves: list[tuple[ToolUse, str]]
    """Each call of the model, and its result."""
    answer: str
    tenant: str = "default"
    pause: int = 0
    """Seconds between two steps."""
    clock_in_prompt: bool = False
    reorders_tools: bool = False
    first_tries: Mapping[int, ToolUse] = {}
    """By step, a call that the model makes first, and a guard refuses."""
    facts: Json | None = None

    def steps(self) -> Iterator[tuple[Json, Say]]:
        """Each request of the agent, and the reply that the script gives to it."""
        names = sorted({*_GUARDED_TOOLS, *(call.name for call, _ in self.moves)})
        tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in names]
        history: list[Json] = [{"role": "user", "content": self.request}]
        for number in range(len(self.moves) + 1):
            clock = f"The time is 10:30:{number:02}.\n" if self.clock_in_prompt else ""
            system = (
                f"{clock}You are the agent {self.id}.\n{_GUIDANCE * 60}\n<env>\nWorking directory: /srv/app\n</env>"
            )
            tools = tools[::-1] if self.reorders_tools else tools
            body = {"model": "simulated", "tools": tools, "messages": [{"role": "system", "content": system}, *history]}
            if number == len(self.moves):
                yield body, Say(self.answer)
                return
            call, result = self.moves[number]
            yield body, Say(calls=[call._replace(id=f"call_{number}")])
            made = {"id": f"call_{number}", "type": "function", "function": {"name": call.name, "arguments": call.text}}
            history.append({"role": "assistant", "content": None, "tool_calls": [made]})
            history.append({"role": "tool", "tool_call_id": made["id"], "content": result})


def _plan(*statuses: str) -> tuple[ToolUse, str]:
    items = zip(("Find the parser", "Fix parse_date", "Run the suite"), statuses, strict=True)
    return ToolUse(
        "write_todos", {"todos": [{"content": text, "status": status} for text, status in items]}
    ), "Updated."


CODING = Story(
    "fix-date-parser",
    "Fix the failing date parser test",
    [
        _plan("in_progress", "pending", "pending"),
        (_TESTS, "FAILED tests/test_dates.py::test_iso - ValueError\n1 failed, 7 passed in 0.12s"),
        *[(ToolUse("read_file", {"path": "src/dates.py"}), _MISSING)] * 3,
        (ToolUse("bash", {"command": "grep -rl parse_date ."}), "./app/dates.py\n./tests/test_dates.py"),
        (ToolUse("read_file", {"path": "app/dates.py"}), _SOURCE * 6),
        _plan("completed", "in_progress", "pending"),
        (
            ToolUse("bash", {"command": "sed -i 's/day, month, year/year, month, day/' app/dates.py && pytest -q"}),
            "8 passed",
        ),
        _plan("completed", "completed", "completed"),
    ],
    "parse_date read the day first. It now reads the year first, and the suite passes.",
)


def _orders(count: int) -> list[tuple[ToolUse, str]]:
    return [(ToolUse("get_order", {"order_id": 101 + number}), '{"status": "shipped"}') for number in range(count)]


def _reading(count: int) -> list[tuple[ToolUse, str]]:
    return [(ToolUse("read_file", {"path": f"app/module_{number}.py"}), _SOURCE * 12) for number in range(count)]


# By how many hours ago each began.
_TROUBLED = {
    15: Story(
        "reordered-tools",
        "Review the app",
        [*_reading(3), (_TESTS, "8 passed")],
        "It looks right.",
        reorders_tools=True,
    ),
    9: Story("idle-between-steps", "Review the app", _reading(2), "It looks right.", pause=420),
    4: Story("clock-in-system-prompt", "Where are my orders?", _orders(5), "All have shipped.", clock_in_prompt=True),
    2: Story(
        "stuck-on-a-search",
        "Find the refund policy",
        [(ToolUse("search", {"query": "refund policy"}), "No results.")] * 4,
        "I could not find it.",
    ),
    1: Story("missing-file", "Explain src/dates.py", CODING.moves[2:5], "I could not read it."),
}


def earlier_stories() -> Iterator[tuple[int, Story]]:
    """A day's traffic for the dashboard, oldest first, each with how many hours ago it began."""
    lengths = Random(0)
    for number, hours in enumerate(range(23, 0, -1), 1):
        if hours % 4 == 0:
            yield hours, Story(f"order-{number}", "Where are my orders?", _orders(3), "All have shipped.", "support")
        routine = Story(f"review-{number}", "Review the app", _reading(lengths.randint(2, 8)), "It looks right.")
        yield hours, _TROUBLED.get(hours, routine)


def labels_of(story: Story) -> str:
    app = "support" if any(word in story.request for word in ("order", "refund", "booking")) else "coding"
    return f"user=u{101 + crc32(story.id.encode()) % 5},app={app}"


_CANCEL = ToolUse("cancel_booking", {"booking": "B7"})
_BOOKING = Story(
    "cancel-a-booking",
    "Cancel booking B7, and tell me about booking B9",
    [
        (ToolUse("get_booking", {"booking": "B7"}), '{"status": "confirmed"}'),
        (ToolUse("get_cover", {"booking": "B7"}), '{"insured": true}'),
        (_CANCEL, '{"cancelled": true}'),
        (ToolUse("send_email", {"subject": "B7 is cancelled"}), "Sent."),
        (ToolUse("get_booking", {"booking": "B9"}), '{"status": "confirmed"}'),
        (ToolUse("send_email", {"subject": "B9 is confirmed"}), "Sent."),
    ],
    "B7 is cancelled, and B9 is confirmed.",
    first_tries={2: _CANCEL},
    facts={"budget": {"steps": 20, "usd": 0.05}},
)
_RED = "FAILED tests/test_export.py::test_header - AssertionError\n1 failed, 11 passed in 0.41s"
_EXPORT = Story(
    "add-csv-export",
    "Add a CSV export to the reports page",
    [
        (ToolUse("write_file", {"path": "app/export.py", "content": "import csv\n"}), "Written."),
        (ToolUse("write_file", {"path": "tests/test_export.py", "content": "import app.export\n"}), "Written."),
        *[(_TESTS, _RED)] * 3,
        (ToolUse("edit_file", {"path": "app/export.py", "old": "import csv", "new": "import csv, io"}), "Edited."),
        (_TESTS, "12 passed in 0.43s"),
    ],
    "The export is in, and the suite passes.",
)
_SEARCH = Story(
    _EXPORT.id, "Find the report's columns", [(ToolUse("grep", {"pattern": "COLUMNS"}), "")] * 4, "None found."
)

RECENT = (_EXPORT, _SEARCH, _BOOKING)
"""For the dashboard: a red check, a sub-agent, and rules that refuse with a flow and a budget."""
