"""Decoding of untrusted protobuf, and the frames between host and enclave."""

from typing import IO, TypeVar

from google.protobuf.message import DecodeError, Message

from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_FRAME_BYTES

M = TypeVar("M", bound=Message)


def decode(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise invalid(f"not a valid {kind.DESCRIPTOR.name} message") from None


def write_frame(stream: IO[bytes], payload: bytes) -> None:
    stream.write(len(payload).to_bytes(4, "big") + payload)
    stream.flush()


def read_frame(stream: IO[bytes]) -> bytes:
    """Raises EOFError at the end of input. An oversized frame is skipped, so the next one still reads."""
    length = int.from_bytes(_read_exactly(stream, 4), "big")
    if length <= MAX_FRAME_BYTES:
        return _read_exactly(stream, length)
    for offset in range(0, length, 1 << 20):
        _read_exactly(stream, min(1 << 20, length - offset))
    raise invalid(f"a frame of {length} bytes is over the limit of {MAX_FRAME_BYTES}")


def _read_exactly(stream: IO[bytes], length: int) -> bytes:
    data = stream.read(length)
    if len(data) != length:
        raise EOFError
    return data
