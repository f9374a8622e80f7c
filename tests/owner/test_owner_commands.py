import json
from decimal import Decimal

import pytest
from eth_account import Account

from pakt import drafting
from pakt.onboarding.pakts import active_pakt, candidate
from pakt.profile import Profile
from pakt_proto.clock import iso_time
from pakt_proto.faults import Fault
from tests.kit import USD, balanced
from tests.operations.operations_kit import Authority, issue
from tests.owner.owner_kit import (
    BUILDER,
    PASSPHRASE,
    WITH_BUILDER,
    agents,
    answer_request,
    new_owner,
    pakt,
    result,
    running,
    saved,
    small_buy,
    unresponsive_host,
    with_owner_key,
)


def test_a_disable_takes_effect_while_the_host_drops_all_the_owners_traffic(sandbox, tmp_path):
    trader = sandbox.add_trader()
    assert trader.propose(small_buy(trader)).signed
    with unresponsive_host() as host:
        done = pakt(sandbox, saved(trader.profile, tmp_path, host=host), "disable", "--yes", "--json")
    assert (done.returncode, done.json["status"]) == (0, "DISABLED")
    assert "live until they expire" in done.json["notice"]
    with pytest.raises(Fault, match="pakt_not_active"):
        trader.propose(small_buy(trader))


def kept_signature(trader):
    kept = trader.propose(trader.order(*small_buy(trader)["order"]["legs"], lifetime_ms=60_000))
    assert kept.signed
    return kept


def test_an_unattended_disable_ends_the_signatures_that_the_agent_kept(sandbox, tmp_path):
    trader = sandbox.add_trader("aggressive")
    kept = kept_signature(trader)
    with running(sandbox, saved(trader.profile, tmp_path), "disable", "--yes") as command:
        report = result(command)
    assert report["revoked"] and "does not exist" in trader.submit(kept)["response"]
    assert report["still_live"] == ["No position or order is open in the Pakt's markets."]


def test_an_unattended_disable_keeps_an_api_wallet_with_no_live_signature(sandbox, tmp_path):
    trader = sandbox.add_trader()
    kept_signature(trader)
    sandbox.clock.advance(130)
    done = pakt(sandbox, saved(trader.profile, tmp_path), "disable", "--yes", "--json")
    assert not done.json["revoked"] and len(done.json["still_live"]) == 1 and agents(sandbox, trader.user)


@pytest.mark.parametrize("why", ["told not to", "wallet account", "signs by file", "venue down"])
def test_a_disable_that_does_not_revoke_says_what_still_lives(sandbox, tmp_path, why):
    trader = sandbox.add_trader(kind="wallet" if why == "wallet account" else "delegated")
    kept = kept_signature(trader)
    options = {"told not to": ["--no-revoke"], "signs by file": ["--typed-data", tmp_path / "messages"]}
    sandbox.venue.set_outage("all" if why == "venue down" else None)
    try:
        with running(
            sandbox, saved(trader.profile, tmp_path), "disable", "--yes", *options.get(why, ())
        ) as command:
            if why == "signs by file":
                answer_request(command, trader.profile.owner_key)
            report = result(command)
    finally:
        sandbox.venue.set_outage(None)
    remedy = "cannot be revoked" if why == "wallet account" else "disable --revoke`"
    assert not report["revoked"] and remedy in report["still_live"][0]
    assert f"Until {iso_time(kept.submission['expiresAfter'])}" in report["still_live"][0]


def test_onboarding_needs_the_witnesss_address(sandbox, tmp_path):
    out = tmp_path / "me.json"
    done = pakt(
        sandbox, saved(sandbox.trader.profile, tmp_path, witness=None), "onboard", "--out", out, "--yes"
    )
    assert done.returncode == 2 and "no witness address" in done.stderr and not out.exists()


def test_disable_asks_first_and_offers_to_revoke(sandbox, tmp_path):
    trader = sandbox.add_trader()
    profile = saved(trader.profile, tmp_path)
    assert pakt(sandbox, profile, "disable", stdin="").returncode == 2
    released = trader.propose(trader.order(*small_buy(trader)["order"]["legs"], lifetime_ms=120_000))
    assert pakt(sandbox, profile, "disable", "--json", stdin="y\ny\n").json["revoked"]
    assert "does not exist" in trader.submit(released)["response"]


def test_a_venue_outage_does_not_hide_a_disable(sandbox, tmp_path):
    trader = sandbox.add_trader()
    sandbox.venue.set_outage("all")
    try:
        done = pakt(sandbox, saved(trader.profile, tmp_path), "disable", "--yes", "--revoke")
    finally:
        sandbox.venue.set_outage(None)
    assert done.returncode == 3 and done.stdout.startswith("Disabled:")
    assert "the Pakt is disabled, but the API wallet is not revoked" in done.stderr


def test_typed_data_is_written_out_and_signatures_passed_back(sandbox, tmp_path):
    owner, out, messages = new_owner(sandbox), tmp_path / "me.json", tmp_path / "messages"
    pins = saved(sandbox.trader.profile, tmp_path, host_access={"token": "from-the-provider"})
    onboard = ("onboard", "--out", out, "--owner", owner.address, "--typed-data", messages)
    with running(sandbox, pins, *onboard) as command:
        answer_request(command, Account.create().key)
        assert result(command)["error"]["code"] == "verification_failed"
    assert not out.exists()
    [refused] = messages.iterdir()
    refused.unlink()

    with running(sandbox, pins, *onboard) as command:
        signed = [answer_request(command, owner.key)["primaryType"] for _ in range(2)]
        summary = result(command)
    assert signed == ["Activation", "HyperliquidTransaction:ApproveAgent"]
    assert list(agents(sandbox, owner.address).values()) == [summary["agent_address"]]
    first = Profile.load(out)
    assert out.stat().st_mode & 0o777 == 0o600
    assert first.host_access.token == "from-the-provider"
    assert first.owner_key is None and first.proposer_key != sandbox.trader.profile.proposer_key

    account = sandbox.connection.account(first.owner)
    # The default template's $100, on a deposit of $2,000.
    [cap] = [each for each in active_pakt(account).pakt.constraints if each.kind == "daily_loss_cap"]
    assert cap.max_usd_micro == 200 * USD
    with running(sandbox, out, "disable", "--yes", "--typed-data", messages) as command:
        answer_request(command, owner.key)
        assert result(command)["status"] == "DISABLED"
    assert active_pakt(account) is None and not list(messages.iterdir())


def test_onboarding_evicts_an_api_wallet_only_when_told_to(sandbox, tmp_path):
    owner = new_owner(sandbox)
    for name in "abc":
        sandbox.venue.approve_agent(owner.address, Account.create().address, name)
    before = agents(sandbox, owner.address)
    onboard = (
        with_owner_key(sandbox, tmp_path, owner),
        "onboard",
        "--out",
        tmp_path / "me.json",
        "--yes",
        "--json",
    )
    assert (
        "no free slot for another API wallet (in use: a, b, c)"
        in pakt(sandbox, *onboard).json["error"]["message"]
    )
    key = pakt(sandbox, *onboard, "--replace-agent", "b").json["agent_address"]
    assert agents(sandbox, owner.address) == before | {"b": key}


def test_onboarding_carries_tls_and_credentials_into_another_directory(sandbox, tmp_path):
    provider, out, owner = tmp_path / "provider", tmp_path / "me.json", new_owner(sandbox)
    provider.mkdir()
    certificate, key = Authority(provider).issue("host")
    access = tmp_path / "access"
    issue(access, "acme", "--for", "host", "--label-prefix", "acme/", "--token-file", provider / "token")
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--access-file", access]
    host = sandbox.start_host("guarded", flags=flags)
    pins = saved(
        sandbox.pins,
        provider,
        host=host.address,
        host_access={"ca": "ca.pem", "token_file": "token"},
        deployment_id=None,
        label="acme/7",
        owner=owner.address,
        owner_key=bytes(owner.key),
    )
    assert pakt(sandbox, pins, "onboard", "--out", out, "--yes").returncode == 0
    assert {check["status"] for check in pakt(sandbox, out, "doctor", "--json").json["checks"]} == {"ok"}
    host.stop()


def test_onboarding_refuses_another_enclave_and_overwrites_nothing(sandbox, tmp_path):
    out, wrong = tmp_path / "me.json", saved(sandbox.pins, tmp_path, mrenclave=[bytes(32)])
    done = pakt(sandbox, wrong, "onboard", "--out", out)
    assert done.returncode == 1 and "wrong measurement" in done.stderr and not out.exists()
    pins = saved(sandbox.pins, tmp_path)
    before = pins.read_bytes()
    assert "never overwritten" in pakt(sandbox, pins, "onboard", "--out", pins).stderr
    assert pins.read_bytes() == before


def test_a_wallet_account_is_backed_up_first_and_the_backup_needs_no_host(sandbox, tmp_path):
    owner, out, secret = Account.create(), tmp_path / "me.json", tmp_path / "passphrase"
    secret.write_bytes(b"\xef\xbb\xbf" + PASSPHRASE.encode() + b"\r\n")
    options = ("--passphrase-file", secret, "--yes", "--json")
    onboard = (
        "onboard",
        "--out",
        out,
        "--kind",
        "wallet",
        "--deposit",
        500,
        "--typed-data",
        tmp_path / "messages",
    )
    with running(sandbox, with_owner_key(sandbox, tmp_path, owner), *onboard, *options) as command:
        assert answer_request(command, owner.key)["primaryType"] == "KeyExport"
        earlier = []
        for line in command.stderr:
            earlier.append(line)
            if "Saved the encrypted backup" in line:
                break
        key = Account.decrypt((tmp_path / "me.keystore.json").read_text(), PASSPHRASE)
        address = Account.from_key(key).address.lower()
        assert address[2:] not in "".join(earlier).lower()
        answer_request(command, owner.key)
        funding = result(command)["funding"]
    assert address in funding and "credits the sender" in funding and key.hex() not in out.read_text()

    sandbox.venue.fund(address, 500)
    with unresponsive_host() as host:
        Profile.load(out).changed(host=host, witness=host).save(out, replace=True)
        assert pakt(sandbox, out, "wallet", "withdraw", "100.50", "--on-venue", *options).returncode == 0
        assert pakt(sandbox, out, "wallet", "withdraw", "50", *options).returncode == 0
        assert pakt(sandbox, out, "wallet", "approve-builder", BUILDER, "0.05%", *options).returncode == 0
    assert (sandbox.venue.equity(address), sandbox.venue.equity(owner.address)) == (
        Decimal("349.5"),
        Decimal("100.5"),
    )
    assert sandbox.venue.info({"type": "maxBuilderFee", "user": address, "builder": BUILDER}) == 50


def test_key_export_opens_only_with_its_passphrase_and_only_for_its_account(sandbox, tmp_path):
    trader, backup = sandbox.add_trader(kind="wallet"), tmp_path / "key.json"
    profile = saved(trader.profile, tmp_path)
    export = ("key", "export", "--out", backup, "--passphrase-file", "-", "--yes")
    assert "at least 12" in pakt(sandbox, profile, *export, stdin="short\n").stderr and not backup.exists()
    assert trader.user in pakt(sandbox, profile, *export, stdin=PASSPHRASE).stdout
    assert "never overwritten" in pakt(sandbox, profile, *export, stdin=PASSPHRASE).stderr

    withdraw = ("wallet", "withdraw", 5, "--backup", backup, "--passphrase-file", "-", "--yes")
    assert "does not open" in pakt(sandbox, profile, *withdraw, stdin="another passphrase").stderr
    other = saved(sandbox.add_trader(kind="wallet").profile, tmp_path)
    assert f"holds the key of {trader.user}" in pakt(sandbox, other, *withdraw, stdin=PASSPHRASE).stderr
    assert sandbox.venue.equity(trader.user) == 1000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("withdraw", "1e3"), "positive number"),
        (("withdraw", "5", "--to", "0xB1" + "b1" * 19), "checksum"),
        (("approve-builder", BUILDER, "0.05"), "percentage"),
    ],
)
def test_wallet_refuses_what_may_be_a_slip(sandbox, tmp_path, arguments, cause):
    done = pakt(sandbox, saved(sandbox.trader.profile, tmp_path, kind="wallet"), "wallet", *arguments)
    assert done.returncode == 2 and cause in done.stderr


def test_activate_shows_the_review_and_approves_the_builder(sandbox, tmp_path):
    trader, draft = sandbox.add_trader(), tmp_path / "draft.json"
    draft.write_text(json.dumps(balanced(WITH_BUILDER)))
    done = pakt(sandbox, saved(trader.profile, tmp_path), "activate", draft, "--json", stdin="y\ny\n")
    active = active_pakt(trader.account)
    assert (active.root.hex(), active.proposer) == (done.json["pakt_root"], trader.proposer)
    assert all(text in done.stderr for text in (active.root.hex(), trader.root.hex(), "named other keys"))
    assert sandbox.venue.info({"type": "maxBuilderFee", "user": trader.user, "builder": BUILDER}) == 50


def test_an_account_that_was_never_activated_has_no_events_and_no_export(sandbox, tmp_path):
    profile = saved(sandbox.add_trader(None).profile, tmp_path)
    listed = pakt(sandbox, profile, "timeline")
    assert (listed.returncode, listed.stdout) == (0, "No events yet.\n")
    exported = pakt(sandbox, profile, "receipts", "export")
    assert (exported.returncode, exported.stdout) == (3, "")
    assert "no receipts yet: no Pakt has been activated" in exported.stderr


def test_a_stated_deposit_does_not_hide_what_the_account_can_lose(sandbox):
    trader = sandbox.add_trader(deposit=50_000)
    source = drafting.source_of(balanced(), None)

    def most_lost(profile, deposit_usd):
        step = candidate(profile, trader.account, source, trader.proposer, deposit_usd).step
        return step.card.review["max_loss"]

    for misstated in (910, None, 60_000):
        assert "In all, up to $49,951.34" in most_lost(trader.profile, misstated)
    assert "In all, up to all but $48.66" in most_lost(trader.profile.changed(hyperliquid_url=None), 910)
    sandbox.venue.set_equity(trader.user, 0)
    assert "In all, up to all but $48.66" in most_lost(trader.profile, None)
