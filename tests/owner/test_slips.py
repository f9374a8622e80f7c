"""Ordinary slips of an owner's, and the way on from each."""

import json
import os
import pty
import re
from contextlib import nullcontext
from decimal import Decimal
from types import SimpleNamespace

import pytest
from eth_account import Account
from hyperliquid.utils.signing import sign_send_asset_action

from pakt import progress
from pakt.onboarding.pakts import active_pakt
from pakt.onboarding.signing import parse_signature
from pakt.onboarding.wallets import KeyWallet, OwnerChanged
from pakt.profile import Profile
from pakt_proto.faults import Fault
from pakt_simulator.hyperliquid.errors import VenueHttpError
from pakt_simulator.sandbox import Sandbox
from tests.kit import balanced, call_pakt
from tests.owner.owner_kit import (
    PASSPHRASE,
    WITH_BUILDER,
    agents,
    new_owner,
    pakt,
    quick_backup,
    run_printed,
    saved,
    sign_typed_data,
    small_buy,
    with_owner_key,
)


@pytest.fixture
def folder(tmp_path):
    """Printed commands must survive a name like this."""
    (tmp_path / "Ann's files").mkdir()
    return tmp_path / "Ann's files"


def onboard(sandbox, pins, out, *options):
    return pakt(sandbox, pins, "onboard", "--out", out, *options, stdin="y\n" * 3)


def powershell(text):
    return (text + "\n").replace("\n", "\r\n").encode("utf-16")


def test_a_wallet_on_the_wrong_account_is_not_saved_as_the_owner(sandbox, folder, monkeypatch):
    wrong, right, out = new_owner(sandbox), new_owner(sandbox), folder / "me.json"
    wallet = KeyWallet(bytes(right.key), "the wallet", unattended=True)
    connected = [wrong, right]
    monkeypatch.setattr(wallet, "address", lambda: bytes.fromhex(connected.pop(0).address[2:]))
    monkeypatch.setattr("pakt.cli.onboard.open_wallet", lambda *_: nullcontext(wallet))
    pins = saved(sandbox.pins, folder)
    assert onboard(sandbox, pins, out).returncode == 1 and not out.exists()
    assert onboard(sandbox, pins, out).returncode == 0
    assert Profile.load(out).owner.hex() == right.address[2:].lower()


def test_onboarding_follows_a_wallet_that_switches_accounts_before_it_signs(sandbox, folder, monkeypatch):
    wrong, right, out = new_owner(sandbox), new_owner(sandbox), folder / "me.json"

    class Switching(KeyWallet):
        def perform(self, step):
            if self._key.secret == wrong.key:
                self.__init__(bytes(right.key), "the wallet", unattended=True)
                raise OwnerChanged
            return super().perform(step)

    wallet = Switching(bytes(wrong.key), "the wallet", unattended=True)
    monkeypatch.setattr("pakt.cli.onboard.open_wallet", lambda *_: nullcontext(wallet))
    assert onboard(sandbox, saved(sandbox.pins, folder), out).returncode == 0
    assert Profile.load(out).owner.hex() == right.address[2:].lower()


def test_onboarding_again_asks_for_nothing_that_is_done(sandbox, folder):
    owner, out = new_owner(sandbox), folder / "me.json"
    pins = with_owner_key(sandbox, folder, owner)
    stopped = pakt(sandbox, pins, "onboard", "--out", out, "--pakt", "cautious", stdin="y\nn\n")
    assert "You will be asked for 2 signatures" in stopped.stderr and "1 of 2" in stopped.stderr
    account = sandbox.connection.account(bytes.fromhex(owner.address[2:]))
    root = active_pakt(account).root

    sandbox.venue.fund(owner.address, 123)
    for options in ((), ("--pakt", "cautious")):
        done = onboard(sandbox, pins, out, *options)
        assert done.returncode == 0 and "ACTIVATE" not in done.stderr and root.hex() in done.stdout
    assert account.head().sequence == 1 and len(agents(sandbox, owner.address)) == 1
    assert run_printed(sandbox, done.stdout, "doctor").returncode == 0

    pakt(sandbox, out, "disable", "--yes", "--no-revoke")
    assert root.hex() in onboard(sandbox, pins, out).stdout
    assert onboard(sandbox, pins, out, "--pakt", "aggressive").returncode == 0
    assert active_pakt(account).root != root


def test_a_second_agent_without_a_label_does_not_lock_out_the_first(sandbox, folder):
    first, out = sandbox.add_trader(), folder / "second.json"
    pins = saved(first.profile, folder)
    refused = onboard(sandbox, pins, out)
    assert refused.returncode == 2 and "would lock its agent out" in refused.stderr and not out.exists()
    assert run_printed(sandbox, refused.stderr, "--label").returncode == 0
    assert Profile.load(out).label == "default-2" and first.propose(small_buy(first)).signed

    assert onboard(sandbox, pins, folder / "found.json", "--take-over").returncode == 0
    assert active_pakt(first.account).proposer != first.proposer


def test_an_approval_whose_reply_is_lost_is_read_back(sandbox, folder, monkeypatch):
    def executed_but_unanswered(request):
        sandbox.venue.exchange(request)
        raise VenueHttpError(502, "bad gateway")

    monkeypatch.setitem(sandbox.venue_server.routes, "/exchange", executed_but_unanswered)
    owner = new_owner(sandbox)
    done = onboard(sandbox, with_owner_key(sandbox, folder, owner), folder / "me.json")
    assert done.returncode == 0 and "Hyperliquid approved" in done.stderr


def test_a_revocation_is_read_back_until_the_venue_shows_it(sandbox, folder, monkeypatch):
    trader, pending, reads = sandbox.add_trader(), [], []

    def applied_late(request):
        pending.append(request)
        return {"status": "ok", "response": {"type": "default"}}

    def info(request):
        reads.extend(pending)
        if len(reads) == 2:
            sandbox.venue.exchange(pending.pop())
            reads.clear()
        return sandbox.venue.info(request)

    monkeypatch.setitem(sandbox.venue_server.routes, "/exchange", applied_late)
    monkeypatch.setitem(sandbox.venue_server.routes, "/info", info)
    done = pakt(sandbox, saved(trader.profile, folder), "disable", "--yes", "--revoke", "--json")
    assert done.json["revoked"] and not agents(sandbox, trader.user)


def test_onboarding_in_a_sub_account_uses_its_funds_and_its_extra_slots(sandbox, folder):
    owner, out, draft = new_owner(sandbox, usd=1), folder / "me.json", folder / "draft.json"
    sub_account = sandbox.venue.create_sub_account(owner.address, "agent")
    sandbox.venue.fund(sub_account, 1234)
    for name in "abc":
        sandbox.venue.approve_agent(owner.address, Account.create().address, name)
    draft.write_text(json.dumps(balanced(WITH_BUILDER, {"kind": "sub_account", "address": sub_account})))
    done = onboard(sandbox, with_owner_key(sandbox, folder, owner), out, "--pakt", draft)
    assert "asked for 3 signatures" in done.stderr and "3 of 3" in done.stderr
    assert len(agents(sandbox, owner.address)) == 4
    checks = pakt(sandbox, out, "doctor", "--json").json["checks"]
    assert {check["status"] for check in checks} == {"ok"} and "$1,234.00" in json.dumps(checks)


@pytest.mark.parametrize("signature", ["0x", "0x" + "ab" * 130])
def test_a_safes_signature_is_named_as_the_cause(signature):
    with pytest.raises(Fault, match="such as a Safe, cannot be the owner"):
        parse_signature(signature, "the signature")


def test_a_deposit_from_a_unified_account_is_found_and_moved_out_of_spot(sandbox, folder):
    venue, sender = sandbox.venue, new_owner(sandbox)
    trader = sandbox.add_trader(kind="wallet", deposit=0)
    venue.set_account_mode(sender.address, "unified")
    action = {"type": "sendAsset", "destination": trader.user, "sourceDex": "spot", "destinationDex": "spot"}
    action |= {
        "token": f"USDC:0x{0:032x}",
        "amount": "500.25",
        "fromSubAccount": "",
        "nonce": sandbox.clock(),
    }
    signature = sign_send_asset_action(sender, action, True)
    assert (
        venue.exchange({"action": action, "nonce": action["nonce"], "signature": signature})["status"] == "ok"
    )

    profile, backup = saved(trader.profile, folder), (*quick_backup(trader, folder), "--yes")
    withdraw = ("wallet", "withdraw", 100, "--on-venue", *backup)
    for words in (("doctor",), ("activate", "cautious"), withdraw):
        done = pakt(sandbox, profile, *words, stdin=PASSPHRASE)
        assert "$500.25 is in its spot balance" in done.stdout + done.stderr
    assert run_printed(sandbox, done.stderr, "move-to-perps", *backup, stdin=PASSPHRASE).returncode == 0
    assert venue.equity(trader.user) == Decimal("500.25")

    venue.set_account_mode(trader.user, "unified")
    assert pakt(sandbox, profile, *withdraw, "--to", sender.address, stdin=PASSPHRASE).returncode == 0
    assert (venue.equity(trader.user), venue.equity(sender.address)) == (
        Decimal("400.25"),
        Decimal("1599.75"),
    )


@pytest.mark.parametrize("is_good", [True, False])
def test_a_signature_saved_by_powershell_is_read_and_a_bad_one_is_kept(sandbox, folder, monkeypatch, is_good):
    trader, messages = sandbox.add_trader(), folder / "messages"

    def sign_when_asked(text):
        for request in messages.glob("*.json"):
            signature = sign_typed_data(trader.profile.owner_key, request.read_text())
            request.with_suffix(".sig").write_bytes(powershell(signature if is_good else signature[:-2]))

    monkeypatch.setattr("pakt.onboarding.wallets.say", sign_when_asked)
    done = pakt(sandbox, saved(trader.profile, folder), "disable", "--no-revoke", "--typed-data", messages)
    assert (done.returncode, len(list(messages.iterdir()))) == ((0, 0) if is_good else (2, 1))


def test_an_export_a_token_and_a_passphrase_saved_by_powershell_are_read(sandbox, folder):
    trader = sandbox.add_trader(kind="wallet")
    export, token, passphrase = folder / "export", folder / "token", folder / "passphrase"
    token.write_bytes(powershell("secret"))
    profile = saved(trader.profile, folder, host_access={"token_file": "token"})
    assert Profile.load(profile).host_endpoint.token == "secret"
    export.write_bytes(powershell(pakt(sandbox, profile, "receipts", "export").stdout))
    assert pakt(sandbox, profile, "receipts", "verify", export, "--json").json["verified"]
    passphrase.write_bytes(powershell(PASSPHRASE))
    options = (*quick_backup(trader, folder)[:-1], passphrase, "--yes")
    assert pakt(sandbox, profile, "wallet", "withdraw", 5, *options).returncode == 0


def test_a_root_with_0x_and_a_market_by_name(sandbox, folder):
    trader = sandbox.add_trader()
    profile = saved(trader.profile, folder)
    request = {"pakt_root": "0x" + trader.root.hex().upper(), "intent": small_buy(trader)}
    assert pakt(sandbox, profile, "propose", "-", stdin=json.dumps(request)).returncode == 0
    short = pakt(sandbox, profile, "propose", "-", stdin=json.dumps(request | {"pakt_root": "0x12"}))
    assert "pakt_root: must be 64 hex digits" in short.stderr
    assert "BTC (0): mark 60000" in pakt(sandbox, profile, "context", "BTC").stdout


def test_huge_files_and_numbers_are_bad_input(sandbox, folder):
    huge, account = folder / "huge", sandbox.trader.profile
    with huge.open("wb") as file:
        file.truncate(4 << 30)
    profile, many = saved(account, folder), "9" * 20
    for cause, path, *words in [
        ("over the limit", saved(account, folder, host_access={"token_file": "huge"}), "context"),
        ("over the limit", profile, "key", "export", "--out", folder / "key", "--passphrase-file", huge),
        ("from 1 to 1,000,000", profile, "timeline", "--limit", many),
        ("from 1 to 179", profile, "renew", "--days", many),
        ("whole number", profile, "gateway", "approve", 1, "--gas-limit", many),
    ]:
        done = pakt(sandbox, path, *words)
        assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize(
    "words", ["show", "context", "timeline", "doctor", "renew", "disable", "watch --once"]
)
def test_services_that_are_down_are_described_in_plain_words(sandbox, folder, words):
    profile = saved(sandbox.trader.profile, folder, host="127.0.0.1:1", witness="127.0.0.1:1")
    done = pakt(sandbox, profile, *words.split(), stdin="y\n")
    shown = done.stdout + done.stderr
    assert done.returncode and "nothing listens there" in shown
    assert not re.search(r"ipv4:|UNKNOWN|UNAVAILABLE|errno|[{}]", shown)


def test_the_advice_for_a_profile_with_no_account_runs_as_printed(sandbox, folder, monkeypatch):
    monkeypatch.chdir(folder)
    advice = pakt(sandbox, with_owner_key(sandbox, folder, new_owner(sandbox)), "doctor").stdout
    assert run_printed(sandbox, advice, "onboard").returncode == 0 and (folder / "me.json").exists()


def test_the_advice_of_a_disable_runs_as_printed(sandbox, folder):
    trader = sandbox.add_trader()
    assert trader.propose(small_buy(trader)).signed
    sandbox.venue.set_position(trader.user, "BTC", "0.01")
    advice = pakt(sandbox, saved(trader.profile, folder), "disable", stdin="y\nn\n")
    assert run_printed(sandbox, advice.stdout, "--revoke").returncode == 0
    assert run_printed(sandbox, advice.stdout, "--close").returncode == 0
    assert not sandbox.venue.position(trader.user, "BTC")
    # This one is on a card, whose lines are wrapped.
    assert run_printed(sandbox, advice.stderr, "renew").returncode == 0


def test_long_work_is_counted_on_a_terminal_and_nowhere_else(sandbox, folder, monkeypatch):
    monkeypatch.setattr(progress, "_EVERY_SECS", 0)
    profile, export = saved(sandbox.trader.profile, folder), folder / "export"
    piped = pakt(sandbox, profile, "receipts", "export")
    export.write_text(piped.stdout)
    assert piped.stderr == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr:
        monkeypatch.setattr(progress, "sys", SimpleNamespace(stderr=stderr))
        assert pakt(sandbox, profile, "receipts", "export").stdout.count("\n") == piped.stdout.count("\n")
        assert pakt(sandbox, profile, "receipts", "verify", export).returncode == 0
        print("end", file=stderr, flush=True)
        shown = b""
        while b"end" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert b"Exported 1 receipts" in shown and b"100% of the file" in shown


def test_a_practice_profile_works_after_the_sandbox_restarts(tmp_path):
    with Sandbox(tmp_path / "box") as first:
        profile, before = saved(first.add_trader().profile, tmp_path), first.pins
    with Sandbox(tmp_path / "box") as second:
        assert second.pins == before
        assert call_pakt("--profile", profile, "doctor", clock=second.clock).returncode == 0
