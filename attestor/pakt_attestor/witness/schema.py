"""The store's tables. A change is a new entry in MIGRATIONS; released entries never change."""

from collections.abc import Callable

from pakt_attestor.witness import listings
from pakt_attestor.witness.database import Connection
from pakt_proto.faults import invalid

MIGRATIONS: list[list[str | Callable[[Connection], None]]] = [
    [
        # One row. move_id pairs the two ends of a move.
        """CREATE TABLE pakt_store (
            version BIGINT NOT NULL, role TEXT NOT NULL, epoch BIGINT NOT NULL, move_id {bytes})""",
        "INSERT INTO pakt_store VALUES (0, 'incoming', 0, NULL)",
        "CREATE TABLE deployments (id {bytes} PRIMARY KEY, deployment {bytes} NOT NULL)",
        """CREATE TABLE upgrades (
            deployment {bytes} NOT NULL, to_measurement {bytes} NOT NULL, from_measurement {bytes} NOT NULL,
            stage TEXT NOT NULL, usable_ms BIGINT NOT NULL, upgrade {bytes} NOT NULL,
            PRIMARY KEY (deployment, to_measurement, from_measurement))""",
        """CREATE TABLE retirements (
            deployment {bytes} NOT NULL, measurement {bytes} NOT NULL,
            PRIMARY KEY (deployment, measurement)) {compact}""",
        # The number stands for deployment and id together in other tables, and keeps their indexes small.
        # The id leads the index, or PostgreSQL may plan to scan a whole deployment for a list of ids.
        """CREATE TABLE accounts (
            number {serial}, deployment {bytes} NOT NULL, id {bytes} NOT NULL,
            sequence BIGINT NOT NULL DEFAULT 0, receipt_hash {bytes},
            activation_ms BIGINT NOT NULL DEFAULT 0, activation_sequence BIGINT NOT NULL DEFAULT 0,
            void_through_ms BIGINT NOT NULL DEFAULT 0, live_until_ms BIGINT NOT NULL DEFAULT 0,
            archived_through BIGINT NOT NULL DEFAULT 0, sealed_state {bytes},
            UNIQUE (id, deployment))""",
        # Never pruned. The id is the account's number, then the request hash.
        """CREATE TABLE requests (
            id {bytes} PRIMARY KEY, account BIGINT NOT NULL, sequence BIGINT NOT NULL) {compact}""",
        """CREATE TABLE receipts (
            account BIGINT NOT NULL, sequence BIGINT NOT NULL, time_ms BIGINT NOT NULL,
            receipt_hash {bytes} NOT NULL, answer {bytes} NOT NULL, inputs {bytes} NOT NULL,
            PRIMARY KEY (account, sequence))""",
        """CREATE TABLE evidence (
            deployment {bytes} NOT NULL, id {bytes} NOT NULL, body {bytes} NOT NULL,
            PRIMARY KEY (id, deployment))""",
        """CREATE TABLE annotations (
            account BIGINT NOT NULL, sequence BIGINT NOT NULL, position BIGINT NOT NULL,
            annotation {bytes} NOT NULL, PRIMARY KEY (account, sequence, position))""",
        # By the digest that the owner signed, since one digest has many valid signatures.
        """CREATE TABLE disables (
            account BIGINT NOT NULL, digest {bytes} NOT NULL, PRIMARY KEY (account, digest)) {compact}""",
    ],
    [
        """CREATE TABLE early_disables (
            deployment {bytes} NOT NULL, slot BIGINT NOT NULL, void_through_ms BIGINT NOT NULL,
            PRIMARY KEY (deployment, slot)) {compact}""",
    ],
    # Release 0.1.0 wrote version 2. A column added to an existing table needs a default for its old rows.
    [
        "ALTER TABLE accounts ADD COLUMN active_epoch BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE accounts ADD COLUMN disable_count BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE early_disables ADD COLUMN disable_count BIGINT NOT NULL DEFAULT 0",
        # Random, for tokens. One backup, restored twice while the clock is behind it, repeats an epoch.
        # feed_position is the feed's last when the epoch began.
        """CREATE TABLE epoch_salts (
            epoch BIGINT PRIMARY KEY, salt {bytes} NOT NULL, feed_position BIGINT NOT NULL) {compact}""",
        """CREATE TABLE live_measurements (
            deployment {bytes} NOT NULL, measurement {bytes} NOT NULL, since_ms BIGINT NOT NULL,
            PRIMARY KEY (deployment, measurement)) {compact}""",
        """INSERT INTO live_measurements
            SELECT DISTINCT deployment, to_measurement, 0 FROM upgrades WHERE stage = 'done'""",
        # By the account's id, since an account that only exported its key may have no row.
        """CREATE TABLE events (
            deployment {bytes} NOT NULL, account_id {bytes} NOT NULL, number BIGINT NOT NULL,
            recipient_key {bytes} NOT NULL, event {bytes} NOT NULL,
            PRIMARY KEY (account_id, deployment, number))""",
        "CREATE TABLE writers (id {bytes} PRIMARY KEY, writes BIGINT NOT NULL) {compact}",
        """CREATE TABLE listings (
            account BIGINT PRIMARY KEY, deployment {bytes} NOT NULL, id {bytes} NOT NULL,
            owner {bytes} NOT NULL, label {bytes} NOT NULL, kind BIGINT NOT NULL,
            pakt_root {bytes} NOT NULL, key_address {bytes} NOT NULL, expires_ms BIGINT NOT NULL) {compact}""",
        listings.fill,
        # Every commit adds a row, so it has no other index. It starts empty: release 0.1.0 kept no order.
        """CREATE TABLE feed (
            position {serial}, deployment {bytes} NOT NULL, earliest_ms BIGINT NOT NULL,
            entries {bytes} NOT NULL)""",
        "CREATE TABLE feed_floors (deployment {bytes} PRIMARY KEY, position BIGINT NOT NULL) {compact}",
        # Gateway's orders. order_id, plan and calldata are set once it has answered, and failure if it has not.
        """CREATE TABLE plans (
            wallet {bytes} NOT NULL, request_id {bytes} NOT NULL, terms {bytes} NOT NULL,
            claimed_ms BIGINT NOT NULL, deadline_ms BIGINT NOT NULL,
            order_id TEXT, plan {bytes}, calldata {bytes}, failure TEXT,
            PRIMARY KEY (wallet, request_id), UNIQUE (wallet, order_id))""",
        "CREATE INDEX plans_by_deadline ON plans (deadline_ms)",
    ],
]


def require_known(version: int) -> None:
    if version > len(MIGRATIONS):
        raise invalid(
            f"the store has schema version {version}, and this program knows only up to {len(MIGRATIONS)}: "
            "use a newer pakt"
        )


def version_of(connection: Connection) -> int:
    """Zero where there is no store."""
    if "pakt_store" not in connection.tables():
        return 0
    version: int = connection.run("SELECT version FROM pakt_store")[0][0]
    require_known(version)
    return version


def migrate(connection: Connection, target: int | None = None) -> None:
    """The caller holds the whole store's lock."""
    current = version_of(connection)
    for version, statements in enumerate(MIGRATIONS[current:target], current + 1):
        for statement in statements:
            if isinstance(statement, str):
                connection.run(statement)
            else:
                statement(connection)
        connection.run("UPDATE pakt_store SET version = ?", version)
