"""Onboarding, renewal and verifying at a host that demands credentials: real processes and commands."""

import json
from types import SimpleNamespace

import pytest

from pakt import Profile, connect, credentials
from pakt_proto import identity
from tests.operations.operations_kit import BUY, Authority, code_of, eventually, issue, pakt_access
from tests.owner.owner_kit import new_owner, pakt, saved
from tests.trading.actions import signed


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    authority, access = Authority(directory), directory / "access.json"
    (certificate, key), client = authority.issue("host"), authority.issue("backend")
    scope = ["--for", "host", "--label-prefix", "acme/"]
    token = issue(access, "acme", *scope)["token"]
    issue(access, "acme", *scope, "--certificate", client[0])
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--access-file", access]
    host = sandbox.start_host(
        "guarded", flags=[*flags, "--mtls-listen", "127.0.0.1:0", "--client-ca", authority.path]
    )
    ca = str(authority.path)
    pins = sandbox.pins.changed(host=host.address, host_access={"ca": ca, "token": token})
    mutual = pins.changed(
        host=host.ready["mtls_address"],
        host_access={"ca": ca, "certificate": str(client[0]), "certificate_key": str(client[1])},
    )
    return SimpleNamespace(access=access, token=token, pins=pins, mutual=mutual, host=host, flags=flags)


def onboard(sandbox, pins, directory, label, *flags):
    owner = new_owner(sandbox)
    source = saved(pins, directory, owner=owner.address, owner_key=bytes(owner.key))
    out = source.with_suffix(".agent")
    done = pakt(
        sandbox, source, "onboard", "--pakt", "balanced", "--label", label, "--out", out, "--yes", *flags
    )
    return out, done


def onboarded(*arguments):
    out, done = onboard(*arguments)
    assert done.returncode == 0, done.stderr
    return out


def buy(sandbox, profile):
    with connect(profile, sandbox.clock) as connection:
        account = connection.account()
        nonce = account.next_nonce()
        intent = {
            "kind": "hyperliquid_action",
            "action": BUY,
            "nonce": nonce,
            "expires_after_ms": nonce + 9000,
        }
        return signed(account.propose(account.context().context.pakt_root, intent))


def labels(sandbox, profile):
    with connect(profile, sandbox.clock) as connection:
        return [each.account.label for each in connection.accounts()]


def test_an_agent_can_neither_read_nor_annotate_another_accounts_timeline(sandbox, site, tmp_path):
    own, other = (onboarded(sandbox, site.pins, tmp_path, label) for label in ("acme/own", "acme/other"))
    assert site.token not in own.read_text()
    own_receipt, their_receipt = (buy(sandbox, each).receipt_id for each in (own, other))
    theirs = Profile.load(other)
    with connect(own, sandbox.clock) as connection:
        connection.account().record_completion(own_receipt, event="open")
        account = connection.account(theirs.owner, theirs.label)
        for call in [
            account.context,
            account.head,
            lambda: list(account.receipts()),
            lambda: account.receipt(their_receipt),
            lambda: account.record_completion(their_receipt, event="close", reason="forged"),
            lambda: list(connection.decisions(account_id=account.id)),
            lambda: credentials.issue_token(connection, account.name),
        ]:
            assert code_of(call) == "permission_denied"
        assert [each.account.label for each in connection.decisions()] == ["acme/own"] * 2
    borrowed = saved(theirs, tmp_path, host_access=Profile.load(own).host_access)
    assert pakt(sandbox, borrowed, "timeline", "--json").json["error"]["code"] == "permission_denied"
    assert "forged" not in pakt(sandbox, other, "timeline").stdout


@pytest.mark.parametrize("flags", [(), ("--keep-credential",)], ids=["account's token", "tenant's token"])
def test_a_renewal_leaves_a_token_for_the_new_account_alone(sandbox, site, tmp_path, flags):
    label = f"acme/renewed{len(flags)}"
    profile = onboarded(sandbox, site.pins, tmp_path, label, *flags)
    before = Profile.load(profile)
    assert (before.host_access.token == site.token) == bool(flags)
    done = pakt(sandbox, profile, "renew", "--yes")
    assert done.returncode == 0, done.stderr
    buy(sandbox, profile)
    assert labels(sandbox, profile) == [f"{label}.r2"]
    if not flags:
        assert labels(sandbox, before) == [label]


def test_a_verifier_needs_only_a_read_only_profile(sandbox, site, tmp_path):
    profile, verifier = onboarded(sandbox, site.pins, tmp_path, "acme/checked"), tmp_path / "verifier.json"
    receipt = buy(sandbox, profile).receipt_id
    assert pakt(sandbox, profile, "credential", "read-only", "--out", verifier).returncode == 0
    assert not {"proposer_key", "owner_key"} & set(json.loads(verifier.read_text()))
    issued = issue(site.access, "auditor", "--for", "host", "--all-accounts", "--read-only")["token"]
    auditor = Profile.load(verifier).changed(host_access={"ca": site.pins.host_access.ca, "token": issued})
    eventually(lambda: code_of(labels, sandbox, auditor) == "ok")
    for reader in (verifier, saved(auditor, tmp_path)):
        report = pakt(sandbox, reader, "attest", "verify", "--json").json
        assert report["key_address"] == f"0x{auditor.key_address.hex()}"
        exported = pakt(sandbox, reader, "receipts", "export").stdout
        assert (
            pakt(sandbox, reader, "receipts", "verify", "-", "--json", stdin=exported).json["receipts"] == 2
        )
        with connect(reader, sandbox.clock) as connection:
            annotate = connection.account().record_completion
            assert code_of(lambda annotate=annotate: annotate(receipt, event="open")) == "permission_denied"


def test_a_leaked_token_is_revoked_and_replaced(sandbox, site, tmp_path):
    profile = onboarded(sandbox, site.pins, tmp_path, "acme/leaked")
    leaked = Profile.load(profile)
    account_id = identity.account_id(leaked.deployment_id, leaked.account)
    pakt_access("revoke", site.access, "--account", account_id.hex())
    eventually(lambda: code_of(labels, sandbox, leaked) == "unauthenticated")
    assert pakt(sandbox, saved(site.pins, tmp_path), "credential", "write", profile).returncode == 0
    buy(sandbox, profile)
    assert code_of(labels, sandbox, leaked) == "unauthenticated"


def test_another_host_honours_an_accounts_token(sandbox, site, tmp_path):
    profile = Profile.load(onboarded(sandbox, site.pins, tmp_path, "acme/roaming"))
    second = sandbox.start_host("second", flags=site.flags)
    buy(sandbox, profile.changed(host=second.address))
    second.stop()


def test_a_client_certificate_is_not_handed_on(sandbox, site, tmp_path):
    out, done = onboard(sandbox, site.mutual, tmp_path, "acme/mutual")
    assert done.returncode == 2 and "--token-host" in done.stderr and not out.exists()
    profile = onboarded(sandbox, site.mutual, tmp_path, "acme/mutual", "--token-host", site.host.address)
    assert Profile.load(profile).host_access.certificate is None
    assert labels(sandbox, profile) == ["acme/mutual"]


def test_the_command_lists_accounts_and_resumes_from_its_file(sandbox, site, tmp_path):
    profile, cursor = onboarded(sandbox, site.pins, tmp_path, "acme/\x1b[2J"), tmp_path / "cursor"
    [line] = pakt(sandbox, profile, "fleet", "accounts").stdout.splitlines()
    assert line.startswith("active ") and line.endswith(r"acme/\x1b[2J")
    assert pakt(sandbox, profile, "fleet", "accounts", "--json").json["label"] == "acme/\x1b[2J"
    resume = ("fleet", "decisions", "--cursor-file", cursor)
    assert "ACTIVATED" in pakt(sandbox, profile, *resume).stdout
    receipt = buy(sandbox, profile).receipt_id
    assert pakt(sandbox, profile, *resume, "--json").json["receipt_id"] == receipt
    assert pakt(sandbox, profile, *resume).stdout == ""
