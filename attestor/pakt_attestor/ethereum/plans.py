"""Plans in the witness's store, where every attestor of a cluster finds them.

Gateway creates a new order each time that it is asked. So a request is claimed here first, and only the
attestor that made the claim asks. The claim then gets its plan, or the reason why it has none.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError

from pakt_attestor.evidence import unavailable
from pakt_attestor.witness.database import Connection, Lock
from pakt_attestor.witness.store import Store, require_serving
from pakt_proto.ethereum import ORDER_LIFETIME_MS
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import keccak
from pakt_proto.v1.ethereum_pb2 import GatewayPlan

# So that a late proposal learns that its plan expired, and not merely that there is none.
_KEPT_PAST_DEADLINE_MS = 600_000
_MAX_PLANS = 10_000
_MAX_LIVE_PER_WALLET = 128
# As if of a deployment of their own, so that plans hold up no commit.
_PLANS = Lock(keccak(b"plans"), exclusive=True)

_log = logging.getLogger(__name__)


class Request(NamedTuple):
    wallet: bytes
    id: bytes
    # An encoded GatewayOrderTerms.
    terms: bytes


class Claim(NamedTuple):
    """With no order id and no failure, Gateway is still being asked, or its attestor has died."""

    terms: bytes
    claimed_ms: int
    order_id: str | None
    calldata: bytes | None
    failure: str | None


class Plans:
    def __init__(self, store: Store) -> None:
        self._database = store.database

    def claim(self, request: Request, now_ms: int) -> bool:
        """False if the request has a claim already."""
        with self._transaction(_PLANS) as sql:
            if _claim_of(sql, request):
                return False
            sql.run("DELETE FROM plans WHERE deadline_ms < ?", now_ms - _KEPT_PAST_DEADLINE_MS)
            [(kept, live)] = sql.run(
                """SELECT (SELECT COUNT(*) FROM plans),
                (SELECT COUNT(*) FROM plans WHERE wallet = ? AND deadline_ms > ?)""",
                request.wallet,
                now_ms,
            )
            if kept >= _MAX_PLANS or live >= _MAX_LIVE_PER_WALLET:
                raise Fault(
                    Code.OVERLOADED, "the attestor holds too many Gateway plans; wait for some to expire"
                )
            sql.run(
                "INSERT INTO plans (wallet, request_id, terms, claimed_ms, deadline_ms) VALUES (?, ?, ?, ?, ?)",
                *request,
                now_ms,
                now_ms + ORDER_LIFETIME_MS,
            )
        return True

    def claim_of(self, request: Request) -> Claim | None:
        with self._transaction() as sql:
            return _claim_of(sql, request)

    def complete(self, request: Request, plan: GatewayPlan, calldata: bytes) -> None:
        with self._transaction(_PLANS) as sql:
            if _plan_of(sql, request.wallet, plan.order_id):
                raise unavailable(f"Gateway gave the order id {plan.order_id} a second time")
            sql.run(
                "UPDATE plans SET order_id = ?, plan = ?, calldata = ? WHERE wallet = ? AND request_id = ?",
                plan.order_id,
                plan.SerializeToString(),
                calldata,
                request.wallet,
                request.id,
            )

    def fail(self, request: Request, reason: str) -> None:
        """Gateway may have created the order, so the claim stays."""
        with self._transaction(_PLANS) as sql:
            sql.run(
                "UPDATE plans SET failure = ? WHERE wallet = ? AND request_id = ?",
                reason,
                request.wallet,
                request.id,
            )

    def release(self, request: Request) -> None:
        with self._transaction(_PLANS) as sql:
            sql.run("DELETE FROM plans WHERE wallet = ? AND request_id = ?", request.wallet, request.id)

    def find(self, wallet: bytes, order_id: str) -> GatewayPlan | None:
        with self._transaction() as sql:
            return _plan_of(sql, wallet, order_id)

    def take_in_files(self, directory: Path) -> None:
        """Release 0.1.0 kept each plan in a file named WALLET-ORDER.plan1, which goes once it is stored."""
        for path in directory.glob("*.plan1"):
            try:
                wallet = bytes.fromhex(path.name.partition("-")[0])
                plan = GatewayPlan.FromString(path.read_bytes())
            except (DecodeError, OSError, ValueError) as error:
                # The witness must start whatever becomes of a plan.
                _log.warning("%s was not read as a plan: %s", path, error)
                continue
            with self._transaction(_PLANS) as sql:
                sql.run(
                    """INSERT INTO plans (wallet, request_id, terms, claimed_ms, deadline_ms, order_id, plan)
                    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
                    wallet,
                    plan.order_id.encode(),
                    b"",
                    plan.time_ms,
                    plan.deadline_ms,
                    plan.order_id,
                    plan.SerializeToString(),
                )
            with suppress(OSError):  # a file that stays is taken in again, to no effect
                path.unlink()

    @contextmanager
    def _transaction(self, lock: Lock | None = None) -> Iterator[Connection]:
        with self._database.transaction(lock) as sql:
            try:
                require_serving(sql, "the witness's store")
            except Fault as fault:
                # So that a host goes on to its next attestor.
                raise Fault(Code.UNAVAILABLE, fault.message) from None
            yield sql


def _claim_of(sql: Connection, request: Request) -> Claim | None:
    rows = sql.run(
        "SELECT terms, claimed_ms, order_id, calldata, failure FROM plans WHERE wallet = ? AND request_id = ?",
        request.wallet,
        request.id,
    )
    return Claim(*rows[0]) if rows else None


def _plan_of(sql: Connection, wallet: bytes, order_id: str) -> GatewayPlan | None:
    rows = sql.run("SELECT plan FROM plans WHERE wallet = ? AND order_id = ?", wallet, order_id)
    return GatewayPlan.FromString(rows[0][0]) if rows else None
