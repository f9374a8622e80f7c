"""Which enclave code may commit: announced upgrades, and the measurements that they retire.

Code is live from the first batch that the witness accepts from it. An upgrade's delay runs only while its
source is live, so each step of a chain A to B to C gives owners a whole delay.
"""

from enum import StrEnum
from typing import NamedTuple

from pakt_attestor.witness.store import Scope
from pakt_proto.faults import Code, Fault
from pakt_proto.governance import NOT_STARTED_MS
from pakt_proto.v1.deployment_pb2 import Upgrade, UpgradeApproval


class Stage(StrEnum):
    PENDING = "pending"
    DONE = "done"
    # Kept, because its target may already hold the seed and must go on being refused.
    VOID = "void"


class Standing(NamedTuple):
    refusal: Fault | None = None
    # The measurements that a batch from this one retires.
    supersedes: tuple[bytes, ...] = ()
    # Set if the batch makes this code live: the time from which the delays of upgrades from it run.
    live_since_ms: int | None = None

    @property
    def changes_live_code(self) -> bool:
        return bool(self.supersedes) or self.live_since_ms is not None


class _Move(NamedTuple):
    source: bytes
    target: bytes
    stage: str
    # As stored, its usable_ms is its announced_ms plus the delay.
    upgrade: Upgrade


def standing_of(scope: Scope, measurement: bytes, now: int) -> Standing:
    seen_live = _seen_live(scope)
    if not scope.has_upgrades:
        return Standing(live_since_ms=None if measurement in seen_live else now)
    if measurement in retired(scope):
        return Standing(_retired(measurement))
    moves = _moves(scope)
    incoming = [move for move in moves if move.target == measurement]
    waits = {move.source: move.upgrade.usable_ms for move in incoming if move.stage == Stage.PENDING}
    due = tuple(source for source, usable_ms in waits.items() if usable_ms <= now)
    if measurement in seen_live:
        # An announced way back to this code does not stop it.
        return Standing(supersedes=due)
    if due:
        return Standing(supersedes=due, live_since_ms=now)
    if not seen_live:
        # It holds the seed, and no upgrade can have brought it: this is the deployment's first code.
        return Standing(live_since_ms=0 if measurement in _presumed_live(moves) else now)
    if not incoming:
        # A restored store has forgotten the upgrade that led here.
        return Standing(live_since_ms=now)
    return Standing(_not_yet(measurement, min(waits.values(), default=None)))


def complete(scope: Scope, measurement: bytes, standing: Standing) -> None:
    """If that changes the live code, the caller holds the deployment's exclusive lock."""
    if standing.live_since_ms is not None:
        sql = "INSERT INTO live_measurements VALUES (?, ?, ?)"
        scope.sql.run(sql, scope.deployment, measurement, standing.live_since_ms)
    for old in standing.supersedes:
        scope.sql.run("INSERT INTO retirements VALUES (?, ?)", scope.deployment, old)
        scope.sql.run(
            "UPDATE upgrades SET stage = 'done' WHERE deployment = ? AND from_measurement = ? AND to_measurement = ?",
            scope.deployment,
            old,
            measurement,
        )
        scope.sql.run(
            """UPDATE upgrades SET stage = 'void'
            WHERE deployment = ? AND stage = 'pending' AND ? IN (from_measurement, to_measurement)""",
            scope.deployment,
            old,
        )


def announce(scope: Scope, approval: UpgradeApproval, now: int, delay_secs: int) -> Upgrade:
    """The caller has checked the quorum, and holds the deployment's exclusive lock."""
    source, target = approval.from_measurement, approval.to_measurement
    for measurement in retired(scope):
        if measurement in (source, target):
            raise _retired(measurement)
    usable_ms = min(now + 1000 * delay_secs, NOT_STARTED_MS - 1)
    upgrade = Upgrade(approval=approval, announced_ms=now, usable_ms=usable_ms)
    # Anyone may relay an approval, and must not be able to pad every later status with it.
    upgrade.DiscardUnknownFields()
    signatures = [signature for signature in approval.signatures if len(signature) == 65]
    upgrade.approval.signatures[:] = signatures
    scope.sql.run(
        "INSERT INTO upgrades VALUES (?, ?, ?, 'pending', ?, ?) ON CONFLICT DO NOTHING",
        scope.deployment,
        target,
        source,
        usable_ms,
        upgrade.SerializeToString(),
    )
    return next(move.upgrade for move in _moves(scope) if (move.source, move.target) == (source, target))


def announced(scope: Scope) -> list[Upgrade]:
    """Pending and completed upgrades, the earliest usable first."""
    upgrades = [move.upgrade for move in _moves(scope) if move.stage != Stage.VOID]
    return sorted(upgrades, key=lambda upgrade: upgrade.usable_ms)


def retired(scope: Scope) -> list[bytes]:
    sql = "SELECT measurement FROM retirements WHERE deployment = ? ORDER BY measurement"
    return [measurement for (measurement,) in scope.sql.run(sql, scope.deployment)]


def _moves(scope: Scope) -> list[_Move]:
    """Every announcement, each with the time at which it is usable as things stand."""
    rows = scope.sql.run(
        """SELECT from_measurement, to_measurement, stage, upgrade FROM upgrades WHERE deployment = ?
        ORDER BY usable_ms, to_measurement, from_measurement""",
        scope.deployment,
    )
    moves = [
        _Move(source, target, stage, Upgrade.FromString(stored)) for source, target, stage, stored in rows
    ]
    live_since = _seen_live(scope) or dict.fromkeys(_presumed_live(moves), 0)
    for source, _, stage, upgrade in moves:
        if source in live_since:
            late_ms = max(0, live_since[source] - upgrade.announced_ms)
            upgrade.usable_ms = min(upgrade.usable_ms + late_ms, NOT_STARTED_MS - 1)
        elif stage == Stage.PENDING:
            upgrade.usable_ms = NOT_STARTED_MS
    return moves


def _seen_live(scope: Scope) -> dict[bytes, int]:
    """Since when each measurement has been live. Retired ones stay listed."""
    sql = "SELECT measurement, since_ms FROM live_measurements WHERE deployment = ?"
    return dict(scope.sql.run(sql, scope.deployment))


def _presumed_live(moves: list[_Move]) -> set[bytes]:
    """For a deployment that has sent no batch yet: each source that no upgrade leads to.

    Such code either made the seed or can never get it, so running its delays skips nobody's. A way back,
    announced after the way there, does not count as leading to it.
    """
    announced_ms = {(move.source, move.target): move.upgrade.announced_ms for move in moves}
    targets = set()
    for (source, target), time_ms in announced_ms.items():
        is_way_back = announced_ms.get((target, source), time_ms) < time_ms
        if not is_way_back:
            targets.add(target)
    return {move.source for move in moves} - targets


def _not_yet(measurement: bytes, usable_ms: int | None) -> Fault:
    if usable_ms is None:
        why = "was voided by another"
    elif usable_ms == NOT_STARTED_MS:
        why = "is from code that is not live, so its delay has not started"
    else:
        why = f"is not usable before {usable_ms} ms"
    return Fault(Code.MEASUREMENT_RETIRED, f"the upgrade to measurement 0x{measurement.hex()} {why}")


def _retired(measurement: bytes) -> Fault:
    return Fault(Code.MEASUREMENT_RETIRED, f"measurement 0x{measurement.hex()} was retired by an upgrade")
