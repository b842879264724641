"""The scripted agents of the demo: what each is asked, what its simulated model does, and what its tools answer."""

from collections.abc import Iterator
from typing import NamedTuple

from proxy.simulator.replies import Call, Say
from proxy.wire.slices import Json

_GUIDANCE = "Read before you edit. Make the smallest change that works. Run the tests, and report what you did. "
_SOURCE = (
    "def parse_date(text):\n    day, month, year = text.split('-')\n    return date(int(year), int(month), int(day))\n"
)
_MISSING = "FileNotFoundError: [Errno 2] No such file or directory: 'src/dates.py'"


class Story(NamedTuple):
    id: str
    request: str
    moves: list[tuple[Call, str]]
    """Each call of the model, and its result."""
    answer: str
    clock_in_prompt: bool = False

    def steps(self) -> Iterator[tuple[Json, Say]]:
        """Each request of the agent, and the reply that the script gives to it."""
        names = sorted({call.name for call, _ in self.moves})
        tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in names]
        history: list[Json] = [{"role": "user", "content": self.request}]
        for number in range(len(self.moves) + 1):
            clock = f"The time is 10:30:{number:02}.\n" * self.clock_in_prompt
            system = (
                f"{clock}You are the agent {self.id}.\n{_GUIDANCE * 60}\n<env>\nWorking directory: /srv/app\n</env>"
            )
            body = {"model": "simulated", "tools": tools, "messages": [{"role": "system", "content": system}, *history]}
            if number == len(self.moves):
                yield body, Say(self.answer)
                return
            call, result = self.moves[number]
            yield body, Say(calls=[call._replace(id=f"call_{number}")])
            made = {"id": f"call_{number}", "type": "function", "function": {"name": call.name, "arguments": call.text}}
            history.append({"role": "assistant", "content": None, "tool_calls": [made]})
            history.append({"role": "tool", "tool_call_id": made["id"], "content": result})


def _plan(*statuses: str) -> tuple[Call, str]:
    items = zip(("Find the parser", "Fix parse_date", "Run the suite"), statuses, strict=True)
    return Call("write_todos", {"todos": [{"content": text, "status": status} for text, status in items]}), "Updated."


CODING = Story(
    "fix-date-parser",
    "Fix the failing date parser test",
    [
        _plan("in_progress", "pending", "pending"),
        *[(Call("read_file", {"path": "src/dates.py"}), _MISSING)] * 3,
        (Call("bash", {"command": "grep -rl parse_date ."}), "./app/dates.py\n./tests/test_dates.py"),
        (Call("read_file", {"path": "app/dates.py"}), _SOURCE * 6),
        _plan("completed", "in_progress", "pending"),
        (
            Call("bash", {"command": "sed -i 's/day, month, year/year, month, day/' app/dates.py && pytest -q"}),
            "8 passed",
        ),
        _plan("completed", "completed", "completed"),
    ],
    "parse_date read the day first. It now reads the year first, and the suite passes.",
)
OTHERS = [
    Story(
        "clock-in-system-prompt",
        "Where are my three orders?",
        [(Call("get_order", {"order_id": number}), '{"status": "shipped"}') for number in (101, 102, 103)],
        "All three have shipped.",
        clock_in_prompt=True,
    ),
    Story(
        "stuck-on-a-search",
        "Find the refund policy",
        [(Call("search", {"query": "refund policy"}), "No results.")] * 4,
        "I could not find it.",
    ),
]
