"""Plans as files beside the attestor's key, so that they outlive a restart and its processes share them."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from threading import Lock

from pakt_attestor.evidence import unavailable
from pakt_proto.faults import Code, Fault
from pakt_proto.files import write_secret
from pakt_proto.v1.ethereum_pb2 import GatewayPlan

_SUFFIX = ".plan1"
# So that a late proposal learns that its plan expired, and not merely that there is none.
_KEPT_PAST_DEADLINE_MS = 600_000
_SWEEP_MS = 10_000
_MAX_PLANS = 10_000
_MAX_LIVE_PER_WALLET = 128


class Plans:
    """`order_id` must be a UUID. A file's modification time is its plan's deadline."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._lock = Lock()
        # Counts as of the last sweep, plus what this process has made room for since.
        self._kept = 0
        self._live: Counter[str] = Counter()
        self._swept_ms = 0

    def make_room(self, wallet: bytes, now_ms: int) -> None:
        with self._lock:
            if not 0 <= now_ms - self._swept_ms < _SWEEP_MS:
                self._sweep(now_ms)
            if self._kept >= _MAX_PLANS or self._live[wallet.hex()] >= _MAX_LIVE_PER_WALLET:
                raise Fault(
                    Code.OVERLOADED, "the attestor holds too many Gateway plans; wait for some to expire"
                )
            self._kept += 1
            self._live[wallet.hex()] += 1

    def _sweep(self, now_ms: int) -> None:
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._kept, self._live, self._swept_ms = 0, Counter(), now_ms
        for path in self._directory.glob("*" + _SUFFIX):
            with suppress(FileNotFoundError):  # another process was quicker
                deadline_ms = path.stat().st_mtime_ns // 10**6
                if deadline_ms + _KEPT_PAST_DEADLINE_MS < now_ms:
                    path.unlink()
                else:
                    self._kept += 1
                    self._live[path.name.partition("-")[0]] += deadline_ms > now_ms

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
