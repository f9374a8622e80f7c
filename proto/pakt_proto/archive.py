"""Archives of old receipts.

A file is a header that ends in the format's version, then frames (see `wire`): one Deployment, its
ReceiptPages, and an empty frame, without which a file cut between two pages would pass for whole.
A page holds consecutive receipts of one account, the evidence that they cite, and no head.
An account's pages are adjacent and in order.
"""

from collections.abc import Iterable, Iterator
from typing import IO

from pakt_proto.faults import invalid
from pakt_proto.v1.deployment_pb2 import Deployment
from pakt_proto.v1.receipt_pb2 import ReceiptPage
from pakt_proto.wire import decode, read_frame, write_frame

MAGIC = b"pakt/archive/"
_VERSION = b"1\0"


def write_archive(stream: IO[bytes], deployment: Deployment, pages: Iterable[ReceiptPage]) -> None:
    stream.write(MAGIC + _VERSION)
    write_frame(stream, deployment.SerializeToString())
    for page in pages:
        if page.records:
            write_frame(stream, page.SerializeToString())
    write_frame(stream, b"")


def read_archive(stream: IO[bytes]) -> tuple[Deployment, Iterator[ReceiptPage]]:
    """Streams, so a damaged file may raise its Fault only after some pages. Verifies no signature."""
    if stream.read(len(MAGIC)) != MAGIC:
        raise invalid("the file is not a receipt archive")
    if stream.read(len(_VERSION)) != _VERSION:
        raise invalid("the archive is not of version 1, the only one that this program reads")
    return decode(Deployment, _next_frame(stream)), _pages(stream)


def _pages(stream: IO[bytes]) -> Iterator[ReceiptPage]:
    while frame := _next_frame(stream):
        yield decode(ReceiptPage, frame)
    if stream.read(1):
        raise invalid("the archive has bytes after its end")


def _next_frame(stream: IO[bytes]) -> bytes:
    try:
        return read_frame(stream)
    except EOFError:
        raise invalid("the archive is cut short") from None
