"""Every record opens with the version of its format, so that an old program never misreads a new store."""

from state_store.protocol import StoreError

FORMAT_VERSION = 1
_HEADER = bytes([FORMAT_VERSION])


class NewerFormatError(StoreError):
    def __init__(self, what: str, version: int) -> None:
        super().__init__(
            f"{what} has store format {version}, and this agentbar reads up to {FORMAT_VERSION}; "
            "it was left untouched, so upgrade agentbar"
        )


def seal(payload: bytes) -> bytes:
    return _HEADER + payload


def unseal(key: str, record: bytes) -> bytes:
    if not record or record[0] == 0:
        raise StoreError(f"record {key!r} is damaged: it has no format version")
    if record[0] > FORMAT_VERSION:
        raise NewerFormatError(f"record {key!r}", record[0])
    return record[1:]
