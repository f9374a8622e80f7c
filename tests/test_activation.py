"""What an activation shows its owner, and what makes it void. Every party is a real process."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from pakt import Fault, drafting, owner
from pakt.connection import Connection
from pakt_attestation.receipts import verify_lines
from pakt_proto import typed_data
from pakt_proto.v1.pakt_service_pb2 import ActivatePaktRequest
from pakt_simulator.clock import SharedClock
from pakt_simulator.party import Party, pakt_command
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader
from tests.kit import USD, balanced, minimal, run_pakt
from tests.operations.operations_kit import BUY, code_of, eventually
from tests.owner.owner_kit import answer_request, pakt, result, running, saved
from tests.trading.actions import ask, ioc, order, refused, signed

DAY_SECS = 86_400
RELEASE = "693f8e6"
ROOT = Path(__file__).resolve().parents[1]


def signed_activation(trader, draft, **edits):
    """As any client could make it: the owner signs whatever it was edited to."""
    canonical_ssz = drafting.compile_draft(trader.with_own_keys(draft))[1].canonical_ssz
    activation, _ = owner.prepare_activation(trader.account, canonical_ssz, trader.proposer)
    for name, value in edits.items():
        activation.ClearField(name)
        activation.MergeFrom(type(activation)(**{name: value}))
    deployment_id = trader.account.connection.deployment_id
    message = typed_data.activation(deployment_id, "simulated", trader.account.id, activation)
    activation.owner_signature = trader.sign(message)
    return activation


def assert_void(trader, activation):
    with pytest.raises(Fault, match="pakt_not_active: the activation's token is not the current one"):
        owner.submit_activation(trader.account, activation)


def through(connection, trader):
    profile = trader.profile
    account = connection.account(profile.owner, profile.label, profile.kind, profile.proposer_key)
    return Trader(trader.sandbox, profile, account, trader.proposer, trader.root)


def verified_chain(sandbox, trader, tmp_path):
    profile = saved(trader.profile, tmp_path)
    exported = pakt(sandbox, profile, "receipts", "export")
    assert exported.returncode == 0, exported.stderr
    return verify_lines(exported.stdout.splitlines(), trader.profile.pins, trader.profile.account)


def test_text_that_differs_from_the_pakt_in_one_digit_is_refused(sandbox):
    trader, draft = sandbox.add_trader(None), minimal(trade_size_cap={"max_usd_micro": 900 * USD})
    honest = list(signed_activation(trader, draft).limits)
    with pytest.raises(Fault, match=r"expected 'Trade size cap: max \$900', not 'Trade size cap: max \$100'"):
        limits = [line.replace("$900", "$100") for line in honest]
        owner.submit_activation(trader.account, signed_activation(trader, draft, limits=limits))

    false_texts = [
        [],
        honest[1:],
        honest[:-1],
        honest[::-1],
        [*honest, "Daily loss cap: max $1"],
        ["\n".join(honest)],
    ]
    for index, line in enumerate(honest):
        if digit := re.search(r"\d(?=\D*$)", line):
            changed = line[: digit.start()] + str((int(digit[0]) + 1) % 10) + line[digit.end() :]
            false_texts.append([*honest[:index], changed, *honest[index + 1 :]])
    for limits in false_texts:
        with pytest.raises(Fault, match=r"invalid_request: activation\.limits is not the Pakt's text"):
            owner.submit_activation(trader.account, signed_activation(trader, draft, limits=limits))
    assert owner.submit_activation(trader.account, signed_activation(trader, draft)).status == "ACTIVATED"


def test_the_host_refuses_a_malformed_token_or_endless_text(sandbox):
    trader = sandbox.add_trader(None)
    endless, short_token = signed_activation(trader, minimal()), signed_activation(trader, minimal())
    endless.limits.extend([""] * 100_000)
    short_token.token = bytes(31)
    for activation, cause in (
        (endless, "lines, over the limit of 300"),
        (short_token, "token must be 32 bytes"),
    ):
        with pytest.raises(Fault, match=cause):
            sandbox.connection.host.ActivatePakt(ActivatePaktRequest(activation=activation))


@pytest.mark.parametrize("proposer", [b"", bytes(20)])
def test_a_missing_proposer_cannot_be_kept_out_of_the_text(sandbox, proposer):
    trader = sandbox.add_trader(None)
    with pytest.raises(Fault, match="expected 'WARNING: no proposer"):
        owner.submit_activation(trader.account, signed_activation(trader, balanced(), proposer=proposer))


def test_the_released_form_which_shows_no_limits_is_refused(sandbox):
    trader = sandbox.add_trader(None)
    for edits in ({"token": b""}, {"token": b"", "limits": []}):
        with pytest.raises(Fault, match=r"has no token: sign it with a client of release 0\.2\.0"):
            owner.submit_activation(trader.account, signed_activation(trader, balanced(), **edits))


def test_an_offline_signer_is_given_the_limits(sandbox, tmp_path):
    trader = sandbox.add_trader(None)
    profile = saved(trader.profile, tmp_path, owner_key=None)
    arguments = ("activate", "balanced", "--deposit", 1000, "--typed-data", tmp_path / "requests")
    with running(sandbox, profile, *arguments) as command:
        message = answer_request(command, trader.profile.owner_key)["message"]
        assert result(command)["status"] == "ACTIVATED"
    assert "Leverage cap: max 3x" in message["limits"]
    assert message["limits"] == list(trader.account.context().activation.limits)


@pytest.mark.parametrize("first", ["balanced", None])
def test_a_withheld_activation_is_void_once_a_later_one_is_stored(sandbox, first):
    trader = sandbox.add_trader(first)
    withheld = signed_activation(trader, minimal(), signed_at_ms=sandbox.clock() + 4_000)
    trader.activate(balanced())
    assert_void(trader, withheld)
    assert trader.account.context().context.pakt_root == trader.root
    signed(ask(trader, BUY))


def test_a_retry_of_an_activation_says_whether_it_still_holds(sandbox):
    trader = sandbox.add_trader(None)
    first = signed_activation(trader, minimal())
    assert owner.submit_activation(trader.account, first) == owner.submit_activation(trader.account, first)
    owner.submit_activation(
        trader.account, signed_activation(trader, balanced(), signed_at_ms=first.signed_at_ms)
    )
    with pytest.raises(Fault, match="has since been disabled or replaced"):
        owner.submit_activation(trader.account, first)


@pytest.fixture
def own_sandbox(tmp_path):
    """For a test that moves the clock or the epoch. It has production's cache and weight budget."""
    with Sandbox(tmp_path / "sandbox", metered=True, fact_lifetime_ms=None) as running:
        yield running


@pytest.fixture
def fast_clock(tmp_path):
    clock = SharedClock(tmp_path / "fast-clock")
    clock.advance(DAY_SECS)
    return clock


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start_party(clock, *arguments, **options):
            party = Party(clock, tmp_path / f"{arguments[0]}.log", *arguments, **options)
            stack.callback(party.stop)
            return party

        yield start_party


@pytest.mark.parametrize("last_step", ["disable", "activation"])
def test_a_witness_that_was_a_day_ahead_does_not_stop_the_next_activation(
    sandbox, fast_clock, start, tmp_path, last_step
):
    trader = sandbox.add_trader("balanced")
    signed(ask(trader, BUY, lifetime_ms=60_000))
    venue = ("--hyperliquid-url", sandbox.venue_server.url, "--weight-per-minute", "0")
    witness = start(fast_clock, "attestor", "--dir", sandbox.directory / "attestor", *venue)
    if last_step == "disable":
        disabled = owner.disable(
            trader.profile.changed(witness=witness.address), trader.sign, clock=sandbox.clock
        )
        assert disabled.void_through_ms > sandbox.clock() + (DAY_SECS - 60) * 1000
        assert code_of(ask, trader, BUY) == "pakt_not_active"
    else:
        host = start(fast_clock, "host", "--dir", sandbox.home.directory, "--attestor", witness.address)
        with Connection(sandbox.pins.changed(host=host.address, witness=witness.address), fast_clock) as fast:
            ahead = through(fast, trader)
            ahead.activate(minimal())
            # Facts carry the venue's time, so nothing that is spent can be dated a day ahead.
            assert code_of(ask, ahead, BUY) == "evidence_unavailable"
    witness.stop()

    trader.activate(minimal(rate_limit={"max_actions": 2}))
    signed(ask(trader, BUY))
    # Turning the account's time back forgets nothing that it spent.
    refused(ask(trader, BUY), "rate_limit")
    assert verified_chain(sandbox, trader, tmp_path).head.active
    trader.disable()
    assert code_of(ask, trader, BUY) == "pakt_not_active"


def test_an_epoch_begun_a_day_ahead_does_not_stop_the_next_activation(own_sandbox, fast_clock, tmp_path):
    sandbox, trader = own_sandbox, own_sandbox.trader
    withheld = signed_activation(trader, minimal())
    sandbox.attestor.stop()
    backup, restored = tmp_path / "backup", sandbox.directory / "restored.db"
    assert run_pakt("store", "backup", sandbox.directory / "attestor/witness.db", backup).returncode == 0
    epoch = run_pakt("store", "restore", backup, restored, "--json", command=pakt_command(fast_clock)).json[
        "epoch"
    ]
    assert epoch > sandbox.clock() + (DAY_SECS - 60) * 1000
    sandbox.attestor = sandbox.start_attestor(
        "attestor", "--store", restored, "--listen", sandbox.attestor.address
    )
    eventually(lambda: code_of(ask, trader, BUY) == "pakt_not_active")

    assert_void(trader, withheld)
    trader.activate(balanced())
    signed(ask(trader, BUY))
    assert verified_chain(sandbox, trader, tmp_path).last.epoch == epoch


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The environment in which a process runs release 0.1.0."""
    packages = ["proto", "enclave", "host", "attestor", "attestation", "client", "simulator"]
    try:
        archive = subprocess.run(
            ["git", "archive", RELEASE, *packages], cwd=ROOT, capture_output=True, check=True
        )
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"this checkout has no commit {RELEASE}")
    directory = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return {"PYTHONPATH": os.pathsep.join(str(directory / package) for package in packages)}


def test_the_released_enclave_signs_and_obeys_a_disable_against_this_witness(
    sandbox, released, start, tmp_path
):
    arguments = ("host", "--dir", sandbox.home.directory, "--attestor", sandbox.attestor.address)
    host = start(sandbox.clock, *arguments, environment=released)
    trader = sandbox.add_trader(None)
    profile = saved(trader.profile, tmp_path, host=host.address)

    def activate_with_the_released_command():
        argv = [*sandbox.command, "--profile", profile, "--json", "activate", "balanced", "--yes"]
        done = subprocess.run(argv, env=os.environ | released, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr
        old.root = trader.root = bytes.fromhex(json.loads(done.stdout)["pakt_root"])

    with Connection(trader.profile.changed(host=host.address), sandbox.clock) as connection:
        old = through(connection, trader)
        with pytest.raises(Fault, match="this enclave is too old to activate on"):
            old.activate(balanced())
        refused = pakt(sandbox, profile, "activate", "balanced", "--typed-data", tmp_path / "requests")
        assert "too old to activate on" in refused.stderr and not (tmp_path / "requests").exists()
        activate_with_the_released_command()
        old.submit(signed(ask(old, order(ioc(size="0.0005")))))
        assert "every activation signed up to" in trader.disable().notice
        assert code_of(ask, old, BUY) == "pakt_not_active"
        activate_with_the_released_command()

    # Today's enclave takes over the stored activation, and then a new one replaces it.
    signed(ask(trader, order(ioc(size="0.0005"))))
    trader.disable()
    assert code_of(ask, trader, BUY) == "pakt_not_active"
    trader.activate(minimal())
    signed(ask(trader, BUY))
    assert [entry.receipt.rules_version > 1 for entry in trader.account.receipts()] == [False] * 3 + [
        True
    ] * 3
    assert verified_chain(sandbox, trader, tmp_path).last.sequence == 6


def test_an_activation_dated_30_days_ahead_is_void_after_a_disable(own_sandbox):
    sandbox = own_sandbox
    disabled, never_active, control = (sandbox.add_trader(pakt) for pakt in ("balanced", None, None))
    day_30 = sandbox.clock() + 30 * DAY_SECS * 1000
    kept = [
        signed_activation(each, minimal(), signed_at_ms=day_30) for each in (disabled, never_active, control)
    ]
    with pytest.raises(Fault, match="not within the past hour"):
        owner.submit_activation(disabled.account, kept[0])
    for trader in (disabled, disabled, never_active):
        trader.disable()

    sandbox.clock.advance(30 * DAY_SECS)
    assert_void(disabled, kept[0])
    assert_void(never_active, kept[1])
    assert code_of(ask, disabled, BUY) == "pakt_not_active"
    # Only the disables made the difference.
    assert owner.submit_activation(control.account, kept[2]).status == "ACTIVATED"
