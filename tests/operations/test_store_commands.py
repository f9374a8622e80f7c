"""`pakt store` under a live deployment: move, archive, back up and restore."""

import sys

import pytest

from pakt import Fault
from pakt_proto.rpc.client import Endpoint
from tests.kit import minimal, run_pakt
from tests.operations.operations_kit import BUY, code_of, errors_logged, eventually, is_ready
from tests.postgres import running_postgres
from tests.trading.actions import ask, refused, signed

TWICE = minimal(rate_limit={"max_actions": 2})


def test_a_store_through_its_life(sandbox, tmp_path):
    def pakt(*arguments):
        done = run_pakt(*arguments, command=sandbox.command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def serve_from(store):
        sandbox.attestor.process.terminate()
        assert sandbox.attestor.process.wait(30) == 0
        flags = ["--store", store, "--listen", sandbox.attestor.address]
        sandbox.attestor = sandbox.start_attestor("attestor", *flags)
        eventually(lambda: code_of(next, trader.account.receipts()) == "ok")

    trader = sandbox.trader
    trader.activate(TWICE)
    intent = trader.action(BUY, lifetime_ms=600_000)
    first = signed(trader.propose(intent))
    with running_postgres() as postgres:
        url = postgres.new_url()
        epoch = pakt("store", "move", sandbox.directory / "attestor/witness.db", url, "--json").json["epoch"]
        eventually(lambda: not is_ready(Endpoint(sandbox.attestor.address)))
        serve_from(url)
        assert trader.propose(intent) == first
        signed(ask(trader, BUY))
        refused(ask(trader, BUY), "rate_limit")

        archived = pakt("store", "archive", url, tmp_path / "old", "--older-than-days", 0, "--json")
        [archive] = archived.json["archives"]
        assert (archive["written"], archive["dropped"]) == (5, 5)
        sandbox.clock.advance(71)
        assert code_of(trader.propose, intent) == "receipt_archived"
        kept = trader.action(BUY, lifetime_ms=600_000)
        kept_answer = signed(trader.propose(kept))
        (tmp_path / "new.jsonl").write_text(
            pakt("--profile", sandbox.profile_path, "receipts", "export").stdout
        )
        verify = ["receipts", "verify", archive["path"], tmp_path / "new.jsonl", "--json"]
        assert pakt("--profile", sandbox.profile_path, *verify).json["receipts"] == 6

        pakt("store", "backup", url, tmp_path / "backup")
        signed(ask(trader, BUY))
    assert pakt("store", "restore", tmp_path / "backup", tmp_path / "new.db", "--json").json["epoch"] > epoch
    serve_from(tmp_path / "new.db")
    with pytest.raises(Fault, match="pakt_not_active"):
        ask(trader, BUY)
    trader.activate(TWICE)
    assert trader.propose(kept) == kept_answer
    assert code_of(trader.propose, intent) == "receipt_archived"
    signed(ask(trader, BUY))
    assert errors_logged(sandbox.attestor) == [], "a move or a restore was taken for a rollback"


def test_a_postgresql_store_without_its_extra_names_the_extra(tmp_path):
    without = "import sys; sys.modules['psycopg'] = None; from pakt.cli import main; main()"
    store = "postgresql://pakt:secret@127.0.0.1:1/witness"
    done = run_pakt("store", "backup", store, tmp_path / "backup", command=(sys.executable, "-c", without))
    assert done.returncode == 2
    assert "pip install 'pakt[postgres]'" in done.stderr
    assert "secret" not in done.stderr
