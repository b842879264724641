"""What the tracker turns into events. Injectors never see these."""

from msgspec import Struct

from injectors.events import ToolReturned


class ReturnedInPieces(ToolReturned, frozen=True):
    """A result that came as several texts, as a script's does for each thing that it prints."""

    pieces: tuple[str, ...] = ()


class Interjected(Struct, frozen=True):
    """The user's words inside a reminder or a result. The same words between two replies count once."""

    text: str


class Assigned(Struct, frozen=True):
    """An agent is given a task. If it is another than the one so far, the history before is not its own work."""

    agent: str


Reading = Interjected | Assigned
