"""What a client of the simulated venue can call, in process."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from pakt_simulator.hyperliquid import exchange, funding, scheduled_cancels, wire
from pakt_simulator.hyperliquid.conditions import (
    Conditions,
    Meter,
    OutageMode,
    info_weight,
    reply_weight,
)
from pakt_simulator.hyperliquid.defaults import default_markets
from pakt_simulator.hyperliquid.errors import MALFORMED, VenueHang, VenueHttpError, undecodable
from pakt_simulator.hyperliquid.feeds import Subscription
from pakt_simulator.hyperliquid.info import Query
from pakt_simulator.hyperliquid.liquidation import liquidate
from pakt_simulator.hyperliquid.matching import Matcher
from pakt_simulator.hyperliquid.recorded_state import recorded_state
from pakt_simulator.hyperliquid.recordings import Recordings
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.store import Store
from pakt_simulator.hyperliquid.values import Json


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class Endpoints:
    """Thread-safe. Where HTTP would give an error status, VenueHttpError; where no answer, VenueHang."""

    def __init__(
        self,
        clock_ms: Callable[[], int] = wall_clock_ms,
        testnet: bool = False,
        data_dir: Path | None = None,
        metered: bool = False,
        dexes: int | None = None,
    ) -> None:
        if data_dir is not None and dexes is not None:
            raise ValueError("recordings list their own dexes: give either them or a number of dexes")
        self.clock_ms = clock_ms
        self.testnet = testnet
        recordings = None if data_dir is None else Recordings(Path(data_dir))
        if recordings:
            self._state = recorded_state(recordings, testnet)
        else:
            self._state = State(default_markets(testnet, dexes), testnet)
        self._listed_markets = self._state.markets
        self._recorded = recordings.answer if recordings else None
        self.revision = 0  # rises with every change of the ledger
        self._conditions = Conditions()
        self._meter = Meter(metered)
        self._store: Store | None = None
        self._lock = threading.RLock()

    def copy(self) -> Self:
        """An independent venue on the same clock, with no state file. Accounts are copied on write."""
        with self._lock:
            twin = copy.copy(self)
            twin._state, twin._meter = self._state.copy(), self._meter.copy()
            twin._conditions, twin._store, twin._lock = replace(self._conditions), None, threading.RLock()
        return twin

    def persist(self, state_file: Path | None) -> None:
        """Resumes from the file if it exists, and saves every change to it from now on. None stops that."""
        with self._lock:
            self._store = None if state_file is None else Store(Path(state_file), self._state)

    def info(self, request: Json, over_websocket: bool = False) -> Any:
        kind = request.get("type") if isinstance(request, dict) else None
        if not isinstance(kind, str):
            raise undecodable(KeyError("type"))
        with self._current() as state:
            meter = self._meter_for(over_websocket)
            meter.admit(kind, info_weight(kind), state.now)
            if outage := self._conditions.outage("info", kind):
                return _suffer(outage)
            try:
                reply = self._query(request).answer()
            except MALFORMED as error:
                raise undecodable(error) from None
            if weight := reply_weight(kind, reply):
                meter.charge(kind, weight, state.now)
            return reply

    def unmetered_info(self, request: Json) -> Any:
        """What a node would answer: the public API's limit and outages do not reach it."""
        with self._current():
            try:
                return self._query(request).answer()
            except MALFORMED as error:
                raise undecodable(error) from None

    def exchange(self, request: Json, over_websocket: bool = False, from_elsewhere: bool = False) -> Json:
        """`from_elsewhere` is from another IP address than the one that is metered."""
        try:
            parsed = wire.Request.model_validate(request)
        except ValidationError as error:
            raise undecodable(error) from None
        with self._current() as state:
            if not from_elsewhere:
                self._meter_for(over_websocket).admit("exchange", exchange.weight(parsed), state.now)
            if outage := self._conditions.outage("exchange", parsed.action.type):
                return _suffer(outage)
            return exchange.execute(state, self._conditions, parsed)

    def feed(self, subscription: Subscription) -> list[Json]:
        """The websocket messages that are due to this subscription. They cost no weight."""
        with self._current():
            return subscription.messages(self._query(subscription.request))

    def websocket_down(self) -> bool:
        return self._conditions.outage("ws") is not None

    def stream_is_silent(self) -> bool:
        return self._conditions.stream_silent

    def latency_ms(self) -> int:
        return self._conditions.latency_ms

    def stream_delay_ms(self) -> float:
        """From when a websocket message is made to when it arrives."""
        return self._conditions.latency_ms / 2 + self._conditions.stream_delay_ms

    def _query(self, request: Json) -> Query:
        return Query(self._state, request, self._state.now - self._conditions.lag_ms, self._recorded)

    def _meter_for(self, over_websocket: bool) -> Meter:
        if over_websocket and not self._state.unconfirmed.post_costs_weight:
            return Meter(enforced=False)
        return self._meter

    @contextmanager
    def _current(self) -> Iterator[State]:
        """The state under the lock, once what the clock has made due is done. What changes is saved."""
        with self._lock:
            state = self._state
            state.now = self.clock_ms()
            if (hours := funding.take_hours_due(state)) and self._conditions.charges_funding:
                self._charge_funding(hours)
            if state.cancel_times:
                scheduled_cancels.fire_due(state)
            yield state
            if state.changed:
                self.revision += 1
                if self._store:
                    self._store.save(state.changed)
                state.changed.clear()

    def _charge_funding(self, hours: int) -> None:
        state = self._state
        for user, account in list(state.ledger.accounts.items()):
            funding.charge(state, user, hours)
            for dex in dict.fromkeys(state.markets.by_name[coin].dex for coin in account.positions):
                liquidate(Matcher(state, self._conditions, user), dex)


def _suffer(outage: OutageMode) -> Json:
    if outage == "nonsense":
        return {"nonsense": ["NaN", None]}
    if outage == "hang":
        raise VenueHang("the simulated venue does not answer")
    raise VenueHttpError(429 if outage == "rate_limited" else 500, f"simulated outage: {outage}")
