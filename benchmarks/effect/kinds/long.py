"""What the long kinds share: a scripted history whose deciding fact lies far back, and text to fill it."""

from abc import abstractmethod
from random import Random

from benchmarks.effect.task import Task

FAR_CALLS = 20
SERVICES = (
    *("auth", "mail", "cache", "queue", "search", "billing", "chat", "media", "proxy", "report"),
    *("shop", "admin", "export", "login", "upload", "audit", "feed", "index", "notify", "orders"),
)

_THINGS = ("parcel", "invoice", "printer", "label", "charger", "manual", "lamp", "cable", "desk", "monitor")
_REMARKS = (
    "The {} came two days later than we had been told.",
    "Our office manager asked about the {} on Monday morning.",
    "We sent a photo of the {} with our first message.",
    "The {} was left at the front door of the wrong building.",
    "Nobody here could find the number on the {} at first.",
    "A colleague had the same trouble with her {} last spring.",
    "The driver said that the {} had been packed in a hurry.",
    "We ordered the {} for the new room on the second floor.",
    "Your team wrote back about the {} within the hour.",
    "The box that held the {} was wet on one side.",
)
_WORKERS = ("the scheduler", "the main worker", "the health check", "the connection pool", "the rate limiter")
_EVENTS = (
    "finished its round in {} ms with nothing left to do",
    "handled {} requests since the last line was written",
    "released {} idle connections and went back to sleep",
    "waited {} ms for a lock and then went on as usual",
    "wrote {} records to disk and found all of them in order",
)


class LongTask(Task):
    """A seed's cases share one opening, which a server computes once. They differ in the fact that the ending needs."""

    fact: str
    """The words that decide the case, as the history has them, at least 20 calls and 3,000 tokens from its end."""

    def draw(self, random: Random) -> None:
        self.script_opening(Random(f"{self.seed}:{self.name}"))
        self.script_ending(random)

    @abstractmethod
    def script_opening(self, random: Random) -> None: ...

    @abstractmethod
    def script_ending(self, random: Random) -> None: ...


def remarks(random: Random, count: int) -> str:
    """A customer's words, which decide nothing."""
    return " ".join(random.choice(_REMARKS).format(random.choice(_THINGS)) for _ in range(count))


def quiet_log(random: Random) -> str:
    events = (random.choice(_EVENTS).format(random.randint(2, 900)) for _ in range(10))
    return "\n".join(f"INFO {random.choice(_WORKERS)} {event}" for event in events)
