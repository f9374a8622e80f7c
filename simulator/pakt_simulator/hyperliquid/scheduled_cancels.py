"""`scheduleCancel`, which cancels every open order of an account at a set time, stops included."""

from pakt_simulator.hyperliquid.errors import ActionRejected, require_volume
from pakt_simulator.hyperliquid.state import State
from pakt_simulator.hyperliquid.values import DAY_MS

REQUIRED_VOLUME_USD = 1_000_000
NOTICE_MS = 5_000
FIRINGS_PER_DAY = 10


def schedule(state: State, user: str, time: int | None) -> None:
    account = state.account(user)
    require_volume(account.volume, REQUIRED_VOLUME_USD, "set scheduled cancel time")
    if time is not None:
        if time < state.now + NOTICE_MS:
            raise ActionRejected("Scheduled cancel time too early, must be at least 5 seconds from now.")
        if sum(fired // DAY_MS == state.now // DAY_MS for fired in account.cancels_fired) >= FIRINGS_PER_DAY:
            raise ActionRejected("Too many scheduled cancels triggered for the day.")
    state.set_cancel_time(user, time)


def fire_due(state: State) -> None:
    for user, time in list(state.cancel_times.items()):
        if time <= state.now:
            state.set_cancel_time(user, None)
            account = state.edit(user)
            account.cancels_fired = (*account.cancels_fired, time)[-FIRINGS_PER_DAY:]
            for order in list(account.orders.values()):
                state.close(user, order, "scheduledCancel")
