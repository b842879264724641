"""The sections of the block. The names here are the public interface for writing one; the modules are private.

Each package imports only those above it, and `proxy` imports a package only through its front, its `__init__.py`.

text      Outside text and JSON: quoting, secrets, conditions, words in many languages.
shell     A script's commands, where each runs, and what each does.
checks    Tests, lints and builds: the runners, and how a run ended.
calls     `Call`: what a call asks for and does.
clients   What each client writes, such as its way of saying that a call failed.
results   `Result`: how a call ended, and what it changed.
sections  What the block says, one label to a file or folder. Each keeps a *slice* of a thread's state.
guards    The rules that a call is judged by.
served    The tools that the proxy offers and answers itself.

Sections, guards and pruning read the fields of `Call` and `Result`, and never a command or an output themselves.
`tracker.py` *folds* a history's events into the slices, and `block.py` lays their lines out.
"""

from injectors.base import Injector, Line, Urgency, View
from injectors.calls import Call as ToolCalled
from injectors.events import Event, ModelReplied, UserSaid
from injectors.results import Failure
from injectors.results import Result as ToolAnswered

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
