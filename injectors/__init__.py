"""The sections of the block. The names here are the public interface for writing one; the modules are private."""

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, Failure, ModelReplied, ToolAnswered, ToolCalled, UserSaid

__all__ = [
    "Event",
    "Failure",
    "Injector",
    "Line",
    "ModelReplied",
    "ToolAnswered",
    "ToolCalled",
    "Urgency",
    "UserSaid",
    "View",
]
