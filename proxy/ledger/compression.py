"""A record's bytes. The first names their format, so that an old program never misreads a new store.

In format 1 the JSON follows. In format 2 come a count, the key of a *base*, a newline, and the JSON as a zstd frame
with the base's JSON for its dictionary. An attempt holds its thread's whole state, of which a step changes little, so
its base is an earlier attempt. The count says how many in a row have had that base. A base itself has none.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from proxy.ledger.records import Attempt
from proxy.logs import warn_once
from proxy.wire.compression import zstd
from state_store import FORMAT_VERSION, NewerFormatError, StoreError

R = TypeVar("R")

_PLAIN, _COMPRESSED = b"\1", b"\2"
_MAX_USES = 15  # Attempts drift from their base. On real runs, renewing it twice as often or half as often stores more.
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,  # It also tells when a base has been overwritten.
}
# Shorter ones would gain less than a pointer costs, so they are not worth the time.
_PLAIN_BYTES, _PLAIN_ATTEMPT_BYTES = 512, 1400
_encode = msgspec.json.Encoder().encode
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class Base(NamedTuple):
    key: str
    text: bytes
    record: bytes | None = None
    uses: int = 0


# The dictionary of a record that has no base. Part of the stored format: no byte of it may change.
NO_BASE = Base(
    "",
    b'{"additions":[["user",["",0,0],"<agent_status>\\nstep \\ntools: \\n</agent_status>",false,0,false,[]]],'
    b'"previous":"{"at":18,"status":200,"bill":{"thread":"t","step":1,"model":"","mode":"append","usage":[{"input":1,'
    b'"read":1,"written":1,"output":1}],"cost":0.0,"prices":[0.3,3.75],"block_tokens":1,"kept_block_tokens":1,'
    b'"failures":1,"rule":"next_step"},"complete":true,"print":"","evidence":{"plain_reasoning":true,"reasoning":true,'
    b'"signed":true,"cache_writes":true},"calls":[{"id":"toolu_01","name":"","arguments":{"command":"","description":"'
    b'","file_path":"/"},"digest":""},{"id":"call_","name":"exec_command","arguments":{"cmd":"cd /home/","workdir":"/'
    b'","yield_time_ms":1000,"max_output_tokens":1000},"digest":""}],"reply_id":"resp_","passages":[["',
)


def seal(text: bytes) -> bytes:
    return _PLAIN + text


def compress(text: bytes, base: Base = NO_BASE) -> bytes:
    frame = zstd.compress(text, options=_OPTIONS, zstd_dict=zstd.ZstdDict(base.text, is_raw=True).as_prefix)
    return b"%b%c%b\n%b" % (_COMPRESSED, base.uses + 1, base.key.encode(), frame)


def base_key(record: bytes) -> str:
    """Empty for a record that can be read by itself."""
    return record[2:].partition(b"\n")[0].decode(errors="replace") if record.startswith(_COMPRESSED) else ""


def next_base(key: str, record: bytes, text: bytes, base: Base) -> Base:
    """The base for the attempt that follows this one."""
    if not base_key(record):
        return Base(key, text, record)
    return Base(base.key, base.text, base.record, record[1]) if record[1] < _MAX_USES else NO_BASE


def unseal(key: str, record: bytes, base_text: bytes = NO_BASE.text) -> bytes:
    """The record's JSON. Raises StoreError."""
    if record.startswith(_PLAIN):
        return record[1:]
    if not record or record[0] == 0:
        raise StoreError(f"record {key!r} is damaged: it has no format version")
    if record[0] > FORMAT_VERSION:
        raise NewerFormatError(f"record {key!r}", record[0])
    try:
        return zstd.decompress(record[2:].partition(b"\n")[2], zstd.ZstdDict(base_text, is_raw=True).as_prefix)
    except zstd.ZstdError as error:
        raise StoreError(f"record {key!r} is damaged: {error}") from error


def pack(record: object) -> bytes:
    return seal(_encode(record))


def compressed(record: object) -> bytes:
    """For the records of which every request adds one."""
    text = _encode(record)
    return compress(text) if len(text) > _PLAIN_BYTES else seal(text)


def unpack(kind: type[R], key: str, stored: bytes) -> R:
    return _decode(kind, key, unseal(key, stored))


def unless_damaged(kind: type[R], key: str, stored: bytes) -> R | None:
    """For a record of one step, which the history makes up for."""
    try:
        return unpack(kind, key, stored)
    except StoreError as error:
        _pass_over(key, error)
        return None


def _pass_over(key: str, error: StoreError) -> None:
    if isinstance(error, NewerFormatError):
        raise error
    warn_once("a step is passed over, since its record is damaged or an erasure overtook it", record=key)


class StoredAttempt(NamedTuple):
    attempt: Attempt
    record: bytes
    base: bytes | None
    """The record under its `base_key`, without which it cannot be read."""
    next_base: Base
    """For the attempt that continues it."""

    @classmethod
    def of(cls, attempt: Attempt, base: Base) -> Self:
        text = _encode(attempt)
        record, base = (compress(text, base), base) if len(text) > _PLAIN_ATTEMPT_BYTES else (seal(text), NO_BASE)
        return cls(attempt, record, base.record, next_base(f"attempt/{attempt.id}", record, text, base))

    @classmethod
    def read(cls, key: str, record: bytes, base_record: bytes | None) -> Self | None:
        """None where it or its base is damaged, or an erasure took or changed the base as it was written."""
        name = base_key(record)
        try:
            base = Base(name, unseal(name, base_record), base_record) if base_record else NO_BASE
            text = unseal(key, record, base.text)
            return cls(_decode(Attempt, key, text), record, base_record, next_base(key, record, text, base))
        except StoreError as error:
            _pass_over(key, error)
            return None


def _decode(kind: type[R], key: str, text: bytes) -> R:
    try:
        record: R = _decoder(kind).decode(text)
    except ValueError as error:
        raise StoreError(f"record {key!r} is damaged: {error}") from error
    return record
