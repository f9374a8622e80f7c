"""An account's positions and equity, on all the dexes that a query covers."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pakt_attestor.hyperliquid import account_replies as replies
from pakt_attestor.hyperliquid.facts import Fact, VenueFault
from pakt_attestor.hyperliquid.listings import FEW_DEXES, Listings
from pakt_attestor.hyperliquid.reading import Reading
from pakt_attestor.hyperliquid.user_stream import ALL_STATES
from pakt_proto.v1.hyperliquid_pb2 import Position
from pakt_venues.hyperliquid.fields import BadReply, integer
from pakt_venues.hyperliquid.listings import MAIN_DEX, Dex, UnknownCoin

# With more, reading each one takes so much of the budget that the account gets a slot if one is free.
MANY_DEXES = 16

_State = tuple[int, dict[int, tuple[Position, replies.Identity]]]


class Holdings(NamedTuple):
    """Read as one fact, so that money moved between dexes is not seen on both for a lifetime."""

    equities: dict[int, int]
    positions: dict[int, Position]
    # None unless the account is unified.
    spot_usdc_micro: int | None
    # What tells each position from any other, and the ticket of the first read that showed it.
    sightings: dict[int, tuple[replies.Identity, int]]


class NewDex(Exception):
    """The account has a position on a dex that was listed since the list was read."""


class Coverage:
    """The USDC dexes among `numbers`, or among all."""

    def __init__(self, listings: Listings, reading: Reading, numbers: set[int] | None) -> None:
        self._listings = listings
        self._reading = reading
        listed = listings.of_dexes(reading, numbers)
        self._all_names = {dex.name for dex, _ in listed} if numbers is None else None
        self.dexes = [dex for dex, listing in listed if listing.is_usdc]
        self.listings = {dex.number: listing for dex, listing in listed if listing.is_usdc}
        if MAIN_DEX.number not in self.listings:
            raise BadReply("the main dex's collateral is not USDC")
        reading.insists = len(self.dexes) > MANY_DEXES
        if reading.insists and reading.link.users:
            reading.link.users.slots.keep_some_spare()

    def find(self, dex: Dex, coin: str) -> tuple[int, int]:
        # It may have been listed since.
        for after in (0, self._reading.call.ticket):
            with suppress(UnknownCoin):
                return self.listings[dex.number].find(coin)
            self.listings[dex.number] = self._listings.names(self._reading, dex, after)
        return self.listings[dex.number].find(coin)

    def read_holdings(self, earlier: Holdings | None, unified: bool, not_before_ms: int) -> Fact[Holdings]:
        known = earlier.sightings if earlier else {}
        if unified:
            # An entry price can be repeated, so only a read of this same call vouches for the position.
            known = {asset: seen for asset, seen in known.items() if seen[1] > self._reading.call.ticket}
        states = self._states(unified, not_before_ms)
        equities, positions, sightings = {}, {}, {}
        for dex, state in zip(self.dexes, states, strict=True):
            equities[dex.number], held = state.value
            for asset, (position, identity) in held.items():
                positions[asset] = position
                is_unchanged = asset in known and known[asset][0] == identity
                sightings[asset] = known[asset] if is_unchanged else (identity, state.ticket)
        time_ms = min(state.time_ms for state in states)
        spot = None
        if unified:
            request = {"type": "spotClearinghouseState", "user": self._reading.user}
            spot = self._reading.undated(request, replies.parse_spot_usdc_micro, time_ms).value
        first = min(states, key=lambda state: state.ticket)
        return Fact(Holdings(equities, positions, spot, sightings), time_ms, first.started_ms, first.ticket)

    def _states(self, unified: bool, not_before_ms: int) -> list[Fact[_State]]:
        reading = self._reading
        if len(self.dexes) > FEW_DEXES:
            with suppress(VenueFault):
                request = {"type": ALL_STATES, "user": reading.user}
                fact = reading.dated(request, partial(self._parse_all, unified), not_before_ms, free=True)
                return [Fact(state, fact.time_ms, fact.started_ms, fact.ticket) for state in fact.value]
        return reading.link.together(
            [
                partial(reading.state, dex.name, partial(self._parse, dex, unified), not_before_ms)
                for dex in self.dexes
            ]
        )

    def _parse(self, dex: Dex, unified: bool, reply: Any) -> _State:
        return replies.parse_state(partial(self.find, dex), unified, reply)

    def _parse_all(self, unified: bool, reply: Any) -> tuple[int, list[_State]]:
        by_name = replies.parse_states_by_dex(reply)
        self._require_no_new_dex(by_name)
        if not all(dex.name in by_name for dex in self.dexes):
            raise BadReply("it lacks a dex")
        time_ms = min(integer(by_name[dex.name], "time", 1) for dex in self.dexes)
        return time_ms, [self._parse(dex, unified, by_name[dex.name]) for dex in self.dexes]

    def _require_no_new_dex(self, states: Mapping[str, Mapping[str, Any]]) -> None:
        unlisted = states.keys() - self._all_names if self._all_names else ()
        if any(states[name].get("assetPositions") for name in unlisted):
            self._listings.note_new_dex()
            raise NewDex
