"""What the app tells us about a conversation, which no history shows."""

from typing import Any, Literal

from msgspec import Struct

Status = Literal["pending", "in_progress", "completed", "cancelled"]


class PlanEntry(Struct, frozen=True):
    id: str
    content: str
    status: Status
    note: str = ""
    """The result or the reason with which it was closed."""


class Facts(Struct, frozen=True, omit_defaults=True):
    goal: str | None = None
    constraints: list[str] = []
    todos: list[PlanEntry] = []
    slots: dict[str, Any] = {}
    flow: str | None = None
    environment: dict[str, str] = {}
    deadline: float | None = None
    budget: dict[str, float] | None = None
    """`steps` and `usd`, in place of the tenant's budget."""
    written_at: dict[str, float] = {}
    """By field, or `slots.NAME`. The history also changes plans, slots and flows, so each write applies once."""
    instances: dict[str, dict[str, Any]] = {}
    """Slots for one instance of a flow, by its id, each with the key slot. Their times are under `slots.NAME@ID`."""
