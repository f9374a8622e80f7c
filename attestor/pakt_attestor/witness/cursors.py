"""Cursors are sealed, since a place in the store would tell one tenant how busy the others are."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode

from pakt_proto.faults import invalid
from pakt_proto.sealing import BrokenSeal, Sealer


class Cursors:
    """Those of one kind of list. Each holds a few integers."""

    def __init__(self, secret: bytes, kind: str) -> None:
        self._sealer = Sealer(secret, f"pakt/cursor/{kind}/1".encode())
        self._kind = kind

    def seal(self, deployment: bytes, *numbers: int) -> str:
        packed = struct.pack(f">{len(numbers)}Q", *numbers)
        return urlsafe_b64encode(self._sealer.seal(packed, deployment)).decode().rstrip("=")

    def open(self, deployment: bytes, cursor: str) -> tuple[int, ...]:
        try:
            packed = self._sealer.open(urlsafe_b64decode(cursor + "=="), deployment)
        except (BrokenSeal, ValueError):
            raise invalid(f"the cursor is not one from this deployment's {self._kind}") from None
        return struct.unpack(f">{len(packed) // 8}Q", packed)
