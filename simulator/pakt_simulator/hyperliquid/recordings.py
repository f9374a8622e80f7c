"""A directory of recorded `/info` replies: TYPE.json, or TYPE.DEX.json for a HIP-3 dex."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from pakt_simulator.hyperliquid.errors import MALFORMED, one_line
from pakt_simulator.hyperliquid.info import ANSWERS
from pakt_simulator.hyperliquid.markets import dex_of
from pakt_simulator.hyperliquid.values import Json, address

# Answered from the markets, which hold these recordings plus any coin or dex that they lack.
_MARKET_TYPES = ("meta", "metaAndAssetCtxs", "perpDexs")


class Recordings:
    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise ValueError(f"{directory}: not a directory")
        self._paths: dict[tuple[str, str], Path] = {}
        self._bodies: dict[tuple[str, str], str] = {}
        for path in sorted(directory.glob("[!.]*.json")):
            kind, _, dex = path.stem.partition(".")
            self._paths[kind, dex] = path
            with self.blame(kind, dex):
                self._bodies[kind, dex] = path.read_text(encoding="utf-8-sig")
                self.get(kind, dex)
        if not any(kind in ANSWERS for kind, _ in self._paths):
            raise ValueError(
                f"{directory} holds no TYPE.json or TYPE.DEX.json of a known request type, "
                "such as metaAndAssetCtxs.json"
            )

    def has(self, kind: str, dex: str = "") -> bool:
        return (kind, dex) in self._paths

    def get(self, kind: str, dex: str = "") -> Any:
        return from_json(self._bodies[kind, dex])

    def dexes(self, *kinds: str) -> list[str]:
        return list(dict.fromkeys(dex for kind, dex in self._paths if kind in kinds))

    @contextmanager
    def blame(self, kind: str, dex: str = "") -> Iterator[None]:
        """Names the file in any error that reading it causes."""
        try:
            yield
        except (OSError, *MALFORMED) as error:
            raise ValueError(f"{self._paths[kind, dex]}: not a {kind} reply: {one_line(error)}") from None

    def answer(self, request: Json, time: int) -> Any:
        """The recorded reply, or None where the model has to derive one."""
        kind, coin = request["type"], request.get("coin")
        dex = request.get("dex") or dex_of(str(coin or ""))
        if kind in _MARKET_TYPES or not self.has(kind, dex):
            return None
        reply = self.get(kind, dex)
        first = reply[0] if isinstance(reply, list) and reply else reply
        if coin and isinstance(first, dict) and first.get("coin", coin) != coin:
            return None
        if isinstance(reply, dict):
            if "time" in reply or kind == "clearinghouseState":
                reply["time"] = time
            if "user" in reply:
                reply["user"] = address(request["user"])
        return reply
