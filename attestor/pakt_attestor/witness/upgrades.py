"""Which enclave code may commit: announced upgrades, and the measurements that they retire."""

from enum import StrEnum
from typing import NamedTuple

from pakt_attestor.witness.database import Row
from pakt_attestor.witness.store import MAX_INTEGER, Scope
from pakt_proto.faults import Code, Fault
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


def standing_of(scope: Scope, measurement: bytes, now: int) -> Standing:
    if not scope.has_upgrades:
        return Standing()
    if measurement in retired(scope):
        return Standing(_retired(measurement))
    rows = _upgrades_to(scope, measurement)
    pending = {
        source: usable_ms
        for source, stage, usable_ms in rows
        if stage == Stage.PENDING and not _is_void(scope, source, {measurement})
    }
    due = tuple(source for source, usable_ms in pending.items() if usable_ms <= now)
    if due or not rows or any(stage == Stage.DONE for _, stage, _ in rows):
        return Standing(supersedes=_with_forerunners(scope, measurement, due, now))
    why = f"is not usable before {min(pending.values())} ms" if pending else "was voided by another"
    return Standing(
        Fault(Code.MEASUREMENT_RETIRED, f"the upgrade to measurement 0x{measurement.hex()} {why}")
    )


def _upgrades_to(scope: Scope, measurement: bytes) -> list[Row]:
    sql = (
        "SELECT from_measurement, stage, usable_ms FROM upgrades WHERE deployment = ? AND to_measurement = ?"
    )
    return scope.sql.run(sql, scope.deployment, measurement)


def _is_void(scope: Scope, measurement: bytes, visited: set[bytes]) -> bool:
    """Whether every way that the seed could have reached this code has been voided."""
    rows = [row for row in _upgrades_to(scope, measurement) if row[0] not in visited]
    return bool(rows) and all(
        stage == Stage.VOID or (stage == Stage.PENDING and _is_void(scope, source, visited | {measurement}))
        for source, stage, _ in rows
    )


def _with_forerunners(
    scope: Scope, measurement: bytes, due: tuple[bytes, ...], now: int
) -> tuple[bytes, ...]:
    """Code that passed the seed on without ever committing has not yet retired the code that it came from."""
    found = list(due)
    for target in found:
        for source, stage, usable_ms in _upgrades_to(scope, target):
            if stage == Stage.PENDING and usable_ms <= now and source not in (measurement, *found):
                found.append(source)
    return tuple(found)


def complete(scope: Scope, measurement: bytes, superseded: tuple[bytes, ...]) -> None:
    """The caller holds the deployment's exclusive lock."""
    for old in superseded:
        scope.sql.run("INSERT INTO retirements VALUES (?, ?)", scope.deployment, old)
        scope.sql.run(
            """UPDATE upgrades SET stage = 'done' WHERE deployment = ? AND stage = 'pending'
            AND from_measurement = ? AND to_measurement IN (?*)""",
            scope.deployment,
            old,
            [measurement, *superseded],
        )
    for old in superseded:
        scope.sql.run(
            """UPDATE upgrades SET stage = 'void'
            WHERE deployment = ? AND stage = 'pending' AND ? IN (from_measurement, to_measurement)""",
            scope.deployment,
            old,
        )


def announce(scope: Scope, approval: UpgradeApproval, now: int, delay_secs: int) -> Upgrade:
    """The caller has checked the quorum, and holds the deployment's exclusive lock."""
    for measurement in retired(scope):
        if measurement in (approval.from_measurement, approval.to_measurement):
            raise _retired(measurement)
    key = (scope.deployment, approval.to_measurement, approval.from_measurement)
    for (stored,) in scope.sql.run(
        "SELECT upgrade FROM upgrades WHERE deployment = ? AND to_measurement = ? AND from_measurement = ?",
        *key,
    ):
        return Upgrade.FromString(stored)
    upgrade = Upgrade(
        approval=approval, announced_ms=now, usable_ms=min(now + 1000 * delay_secs, MAX_INTEGER)
    )
    # Anyone may relay an approval, and must not be able to pad every later status with it.
    upgrade.DiscardUnknownFields()
    signatures = [signature for signature in approval.signatures if len(signature) == 65]
    upgrade.approval.signatures[:] = signatures
    scope.sql.run(
        "INSERT INTO upgrades VALUES (?, ?, ?, 'pending', ?, ?)",
        *key,
        upgrade.usable_ms,
        upgrade.SerializeToString(),
    )
    return upgrade


def announced(scope: Scope) -> list[Upgrade]:
    """Pending and completed upgrades, oldest first."""
    rows = scope.sql.run(
        """SELECT upgrade FROM upgrades WHERE deployment = ? AND stage <> 'void'
        ORDER BY usable_ms, to_measurement, from_measurement""",
        scope.deployment,
    )
    return [Upgrade.FromString(stored) for (stored,) in rows]


def retired(scope: Scope) -> list[bytes]:
    sql = "SELECT measurement FROM retirements WHERE deployment = ? ORDER BY measurement"
    return [measurement for (measurement,) in scope.sql.run(sql, scope.deployment)]


def _retired(measurement: bytes) -> Fault:
    return Fault(Code.MEASUREMENT_RETIRED, f"measurement 0x{measurement.hex()} was retired by an upgrade")
