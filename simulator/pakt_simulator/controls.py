"""Control of a whole sandbox: its accounts, its clock and its processes, from Python or over HTTP."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal

from pydantic import Field, validate_call

from pakt.drafting import TEMPLATES
from pakt.profile import Kind
from pakt_proto.faults import Fault
from pakt_simulator.hyperliquid.control import serve_control
from pakt_simulator.hyperliquid.errors import VenueHttpError, one_line
from pakt_simulator.party import Party
from pakt_simulator.sandbox import DEPOSIT_USD, Sandbox
from pakt_simulator.trader import Number, Trader

PartyName = Literal["host", "attestor"]
# Enough to keep the enclave busy, and to let activations share the witness's writes.
_ONBOARDING_THREADS = 16
_RECONNECT_SECS = 3
_MAX_ADVANCE_SECS = 100 * 365 * 86_400


def add_traders(
    sandbox: Sandbox,
    count: int,
    pakt: str | dict[str, Any] | None = "balanced",
    *,
    deposit: Number = DEPOSIT_USD,
    kind: Kind = "delegated",
) -> list[Trader]:
    """Many of `Sandbox.add_trader` at once."""
    if count < 0:
        raise ValueError(f"count must not be negative, and is {count}")
    draft = None if pakt is None else sandbox.draft(pakt)
    with ThreadPoolExecutor(_ONBOARDING_THREADS) as pool:
        return list(pool.map(lambda _: sandbox.add_trader(draft, deposit=deposit, kind=kind), range(count)))


def is_serving(sandbox: Sandbox) -> bool:
    """Whether a request gets through host, enclave, witness, attestor and venue."""
    try:
        return not sandbox.trader.account.context().context.account_unavailable
    except Fault:
        return False


def kill(sandbox: Sandbox, party: PartyName) -> None:
    _party(sandbox, party).kill()


def revive(sandbox: Sandbox, party: PartyName) -> None:
    """Starts it on its old port, and gives the others time to find it."""
    process = _party(sandbox, party)
    if process.process.poll() is not None:
        process.start()
    deadline = time.monotonic() + _RECONNECT_SECS
    while not is_serving(sandbox) and time.monotonic() < deadline:
        time.sleep(0.05)


def _party(sandbox: Sandbox, name: str) -> Party:
    if name not in ("host", "attestor"):
        raise ValueError(f"unknown party {name!r}: use host or attestor")
    return sandbox.host if name == "host" else sandbox.attestor


def serve_controls(sandbox: Sandbox) -> None:
    """Adds the sandbox's own methods to the venue's `POST /control`."""
    one_at_a_time = threading.Lock()

    def now_ms() -> int:
        return sandbox.clock()

    def advance_time(seconds: Annotated[float, Field(ge=0, le=_MAX_ADVANCE_SECS)]) -> int:
        sandbox.clock.advance(seconds)
        return sandbox.clock()

    def stop_party(party: PartyName) -> None:
        kill(sandbox, party)

    def start_party(party: PartyName) -> None:
        revive(sandbox, party)

    def add_accounts(
        count: Annotated[int, Field(ge=1, le=100_000)] = 1,
        pakt: str | dict[str, Any] | None = "balanced",
        deposit: Number = DEPOSIT_USD,
        kind: Kind = "delegated",
    ) -> list[dict[str, Any]]:
        if isinstance(pakt, str) and pakt not in TEMPLATES:
            raise ValueError(f"pakt must be a draft, an agent config or one of {', '.join(TEMPLATES)}")
        return [_described(each) for each in add_traders(sandbox, count, pakt, deposit=deposit, kind=kind)]

    offered: tuple[Callable[..., Any], ...] = (now_ms, advance_time, stop_party, start_party, add_accounts)
    methods = {method.__name__: validate_call(method) for method in offered}

    def serve(request: Any) -> Any:
        name = request.get("method") if isinstance(request, dict) else None
        if not isinstance(name, str) or name not in methods:
            return serve_control(sandbox.venue, request)
        args = request.get("args", [])
        try:
            with one_at_a_time:
                return {"result": methods[name](**args) if isinstance(args, dict) else methods[name](*args)}
        except (TypeError, ValueError, Fault) as error:
            raise VenueHttpError(400, f"{name}: {one_line(error)}") from None

    sandbox.venue_server.routes["/control"] = serve


def _described(trader: Trader) -> dict[str, Any]:
    return {
        "account_id": trader.account.id.hex(),
        "pakt_root": trader.root.hex() or None,
        "user": trader.user,
        "profile": trader.profile.model_dump(mode="json", exclude_none=True),
    }
