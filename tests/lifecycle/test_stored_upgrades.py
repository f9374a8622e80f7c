"""Upgrades that release 0.1.0's witness stored, when every delay ran from its announcement."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from pakt_attestor.witness import open_store, upgrades
from pakt_proto.governance import NOT_STARTED_MS
from pakt_proto.v1.deployment_pb2 import Upgrade
from tests.attestor.test_store import RELEASED_STORE

A, B, C, D = (bytes([n]) * 32 for n in range(4))
USABLE_MS = 2000


@pytest.mark.parametrize(
    ("first_stage", "expected"),
    [
        ("pending", [USABLE_MS, NOT_STARTED_MS, NOT_STARTED_MS]),
        ("done", [USABLE_MS, USABLE_MS, NOT_STARTED_MS]),
    ],
)
def test_only_the_live_codes_upgrade_keeps_its_date(tmp_path, first_stage, expected):
    path = shutil.copy(RELEASED_STORE, tmp_path)
    with closing(sqlite3.connect(path)) as sql, sql:
        [(deployment,)] = sql.execute("SELECT id FROM deployments")
        for old, new, stage in ((A, B, first_stage), (B, C, "pending"), (C, D, "pending")):
            approval = {"from_measurement": old, "to_measurement": new}
            stored = Upgrade(approval=approval, announced_ms=1000, usable_ms=USABLE_MS).SerializeToString()
            sql.execute(
                "INSERT INTO upgrades VALUES (?, ?, ?, ?, ?, ?)",
                (deployment, new, old, stage, USABLE_MS, stored),
            )
            if stage == "done":
                sql.execute("INSERT INTO retirements VALUES (?, ?)", (deployment, old))
    with closing(open_store(path)) as store, store.read(deployment) as scope:
        assert [each.usable_ms for each in upgrades.announced(scope)] == expected
        assert upgrades.standing_of(scope, B, now=3000).refusal is None
