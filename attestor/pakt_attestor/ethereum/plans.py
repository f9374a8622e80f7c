"""Plans as files beside the attestor's key, so that they outlive a restart and its processes share them."""

import os
from contextlib import suppress
from pathlib import Path

from pakt_attestor.evidence import unavailable
from pakt_proto.faults import Code, Fault
from pakt_proto.files import write_secret
from pakt_proto.v1.ethereum_pb2 import GatewayPlan

_SUFFIX = ".plan1"
# So that a late proposal learns that its plan expired, and not merely that there is none.
_KEPT_PAST_DEADLINE_MS = 600_000
_MAX_PLANS = 10_000
_MAX_LIVE_PER_WALLET = 128


class Plans:
    """`order_id` must be a UUID. A file's modification time is its plan's deadline."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def make_room(self, wallet: bytes, now_ms: int) -> None:
        self._directory.mkdir(mode=0o700, exist_ok=True)
        kept = live = 0
        for path in self._directory.glob("*" + _SUFFIX):
            with suppress(FileNotFoundError):  # another process was quicker
                deadline_ms = path.stat().st_mtime_ns // 10**6
                if deadline_ms + _KEPT_PAST_DEADLINE_MS < now_ms:
                    path.unlink()
                else:
                    kept += 1
                    live += deadline_ms > now_ms and path.name.startswith(wallet.hex())
        if kept >= _MAX_PLANS or live >= _MAX_LIVE_PER_WALLET:
            raise Fault(Code.OVERLOADED, "the attestor holds too many Gateway plans; wait for some to expire")

    def add(self, wallet: bytes, plan: GatewayPlan) -> None:
        path = self._path(wallet, plan.order_id)
        try:
            write_secret(path, plan.SerializeToString())
        except FileExistsError:
            raise unavailable(f"Gateway gave the order id {plan.order_id} a second time") from None
        os.utime(path, ns=(plan.deadline_ms * 10**6,) * 2)

    def find(self, wallet: bytes, order_id: str) -> GatewayPlan | None:
        try:
            return GatewayPlan.FromString(self._path(wallet, order_id).read_bytes())
        except FileNotFoundError:
            return None

    def _path(self, wallet: bytes, order_id: str) -> Path:
        return self._directory / f"{wallet.hex()}-{order_id}{_SUFFIX}"
