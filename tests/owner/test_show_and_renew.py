import pytest

from pakt import drafting
from pakt.onboarding.latest import latest_activation
from pakt.onboarding.pakts import active_pakt
from pakt.profile import Profile
from pakt_proto.faults import Fault
from pakt_proto.v1.receipt_pb2 import ReceiptInputs
from tests.kit import USD, balanced
from tests.local_sandbox import ServedSandbox
from tests.owner.owner_kit import agents, pakt, run_printed, saved, small_buy

HIGH_FLOOR = balanced(equity_floor={"floor_usd_micro": 16_000 * USD})


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with ServedSandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


def limits(trader):
    constraints = drafting.to_draft(active_pakt(trader.account).pakt)["constraints"]
    return [each for each in constraints if each["kind"] != "identity_config"]


def trader_in(sandbox, profile):
    trader = sandbox.trader_of(Profile.load(profile))
    active = active_pakt(trader.account)
    assert active, "the profile's account has no Pakt in force"
    trader.root = active.root
    return trader


def test_show_gives_a_bundle_and_a_draft_that_activate_starts_from(sandbox, tmp_path):
    trader = sandbox.add_trader()
    profile, bundle, draft = (
        saved(trader.profile, tmp_path),
        tmp_path / "bundle.json",
        tmp_path / "draft.json",
    )
    shown = pakt(sandbox, profile, "show", "--output", draft)
    assert trader.root.hex() in shown.stdout and "is in force" in shown.stdout
    bundle.write_text(pakt(sandbox, profile, "show", "--json").stdout)
    for source in (bundle, draft):
        assert (
            pakt(sandbox, profile, "activate", source, "--yes", "--json").json["pakt_root"]
            == trader.root.hex()
        )


def test_a_disabled_pakt_is_shown_as_such_and_can_be_activated_again(sandbox, tmp_path):
    trader = sandbox.add_trader()
    trader.disable()
    shown = pakt(sandbox, saved(trader.profile, tmp_path), "show")
    assert shown.returncode == 1 and "NOT IN FORCE" in shown.stdout
    assert run_printed(sandbox, shown.stdout, "activate").returncode == 0
    assert trader.propose(small_buy(trader)).signed


def test_a_host_cannot_pass_off_other_limits_as_the_latest(sandbox, monkeypatch):
    trader = sandbox.add_trader()
    trader.disable()
    [page] = trader.account.receipt_pages()
    inputs = ReceiptInputs.FromString(page.records[0].inputs)
    forged = drafting.compile_draft(trader.with_own_keys(HIGH_FLOOR))[1]
    inputs.activation.canonical_ssz, inputs.activation.pakt_root = forged.canonical_ssz, forged.root
    page.records[0].inputs = inputs.SerializeToString()
    monkeypatch.setattr(trader.account, "receipt_pages", lambda **_: [page])
    with pytest.raises(Fault, match="the owner did not sign"):
        latest_activation(trader.account)


def test_the_proposer_key_is_replaced_alone(sandbox, tmp_path):
    trader = sandbox.add_trader()
    profile = saved(trader.profile, tmp_path)
    assert pakt(sandbox, profile, "activate", "--new-proposer-key", stdin="n\n").returncode == 2
    assert Profile.load(profile).proposer_key == trader.profile.proposer_key
    assert pakt(sandbox, profile, "activate", "--new-proposer-key", "--yes").returncode == 0
    with pytest.raises(Fault, match="invalid_signature"):
        trader.propose(small_buy(trader))
    successor = trader_in(sandbox, profile)
    assert successor.root == trader.root and successor.propose(small_buy(successor)).signed


def test_renewal_keeps_the_limits_and_the_name_and_ends_the_old_account(sandbox, tmp_path):
    old = sandbox.add_trader(HIGH_FLOOR, deposit=20_000)
    profile, before, [name] = saved(old.profile, tmp_path), limits(old), agents(sandbox, old.user)
    kept = old.propose(small_buy(old))
    done = pakt(sandbox, profile, "renew", stdin="y\n" * 3)
    assert done.returncode == 0 and "usage starts again" in done.stdout and "3 of 3" in done.stderr
    new = trader_in(sandbox, profile)
    assert limits(new) == before and new.profile.label == "default.r2"
    assert agents(sandbox, old.user) == {name: f"0x{new.profile.key_address.hex()}"}
    assert new.submit(new.propose(small_buy(new)))["status"] == "ok"
    assert not old.account.head().active and "does not exist" in old.submit(kept)["response"]


@pytest.mark.parametrize("signed", [1, 2])
def test_an_interrupted_renewal_leaves_a_working_profile_and_carries_on(sandbox, tmp_path, signed):
    old = sandbox.add_trader()
    profile = saved(old.profile, tmp_path)
    assert pakt(sandbox, profile, "renew", stdin="y\n" * signed).returncode == 2
    meanwhile = trader_in(sandbox, profile)
    assert meanwhile.submit(meanwhile.propose(small_buy(meanwhile)))["status"] == "ok"
    assert pakt(sandbox, profile, "renew", stdin="y\n" * (3 - signed)).returncode == 0
    renewed = Profile.load(profile)
    assert (renewed.label, renewed.renewed_from) == ("default.r2", None) and not old.account.head().active


@pytest.mark.parametrize("how", ["--revoke", "--close"])
def test_renewal_is_the_way_on_after_a_revocation(sandbox, tmp_path, how):
    old = sandbox.add_trader()
    profile = saved(old.profile, tmp_path)
    pakt(sandbox, profile, "disable", how, "--yes")
    assert run_printed(sandbox, pakt(sandbox, profile, "activate", "--yes").stderr, "renew").returncode == 0
    new = trader_in(sandbox, profile)
    assert new.submit(new.propose(small_buy(new)))["status"] == "ok" and len(agents(sandbox, old.user)) == 1


def test_renewal_takes_over_no_other_account(sandbox, tmp_path):
    old = sandbox.add_trader()
    profile = saved(old.profile, tmp_path)
    other = ("onboard", "--out", tmp_path / "other.json", "--label", "other", "--yes")
    assert pakt(sandbox, profile, *other).returncode == 0
    assert "the label other is in use" in pakt(sandbox, profile, "renew", "--label", "other", "--yes").stderr
