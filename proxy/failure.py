"""How a command fails."""

from collections.abc import Iterator
from contextlib import contextmanager


class CommandError(Exception):
    """Printed as it is, without a traceback."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def explained(*kinds: type[Exception]) -> Iterator[None]:
    """For errors whose message already names the cause."""
    try:
        yield
    except kinds as error:
        raise CommandError(str(error)) from error
