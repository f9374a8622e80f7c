import pytest
from coincurve import PrivateKey

from pakt.doctor import examine
from pakt.onboarding import venue_steps
from pakt.onboarding.wallets import KeyWallet
from tests.kit import balanced
from tests.owner.owner_kit import WITH_BUILDER, pakt, saved


def problems(profile, clock):
    checks = examine(profile, clock)
    return {name: f"{status}: {detail}" for name, status, detail in checks if status in ("failed", "warning")}


def test_the_exit_status_says_whether_anything_failed(sandbox, tmp_path):
    trader = sandbox.add_trader()
    profile = saved(trader.profile, tmp_path)
    done = pakt(sandbox, profile, "doctor", "--json")
    assert done.returncode == 0 and {check["status"] for check in done.json["checks"]} == {"ok"}
    trader.disable()
    done = pakt(sandbox, profile, "doctor")
    assert done.returncode == 1 and "No Pakt is active" in done.stdout


@pytest.mark.parametrize(
    ("changes", "check", "cause"),
    [
        ({"mrenclave": [bytes(32)]}, "attestation", "failed: wrong measurement"),
        ({"witness": None}, "witness", "warning: The profile has no witness"),
        ({"deployment_id": None}, "witness", "failed: A disable needs"),
        ({"proposer_key": PrivateKey().secret}, "proposer", "failed: Only 0x"),
        ({"attestor_key": PrivateKey().public_key.format()}, "attestor_key", "failed: The Pakt trusts"),
        ({"owner": None}, "account", "pakt onboard"),
    ],
)
def test_it_names_a_fault_in_the_profile(sandbox, changes, check, cause):
    found = problems(sandbox.trader.profile.changed(**changes), sandbox.clock)
    assert list(found) == [check] and cause in found[check]


@pytest.mark.parametrize(("skew_ms", "side"), [(300_000, "ahead of"), (-300_000, "behind")])
def test_it_names_a_wrong_clock(sandbox, skew_ms, side):
    assert side in problems(sandbox.trader.profile, lambda: sandbox.clock() + skew_ms)["clock"]


def test_it_names_a_missing_and_an_expiring_approval(sandbox):
    profile = sandbox.add_trader().profile
    wallet = KeyWallet(profile.owner_key, "the owner", unattended=True)
    wallet.perform(venue_steps.revoke_agent(profile, sandbox.clock))
    assert "failed: Hyperliquid has no approval" in problems(profile, sandbox.clock)["agent_approval"]
    wallet.perform(venue_steps.approve_agent(profile, sandbox.clock, "soon", 3, []))
    assert "warning: It expires on" in problems(profile, sandbox.clock)["agent_approval"]


def test_an_unnamed_approval_is_found_and_can_be_revoked(sandbox):
    trader = sandbox.add_trader()
    profile, wallet = trader.profile, KeyWallet(trader.profile.owner_key, "the owner", unattended=True)
    wallet.perform(venue_steps.revoke_agent(profile, sandbox.clock))
    sandbox.venue.approve_agent(trader.user, f"0x{profile.key_address.hex()}", "")
    assert "unnamed" in problems(profile, sandbox.clock)["agent_approval"]
    wallet.perform(venue_steps.revoke_agent(profile, sandbox.clock))
    assert venue_steps.revoke_agent(profile, sandbox.clock) is None


def test_it_names_the_modes_and_an_unapproved_builder(sandbox):
    trader = sandbox.add_trader(balanced(WITH_BUILDER))
    sandbox.venue.set_leverage(trader.user, "ETH", 3, cross=False)
    found = problems(trader.profile, sandbox.clock)
    assert (
        list(found) == ["margin_mode", "builder"]
        and "ETH" in found["margin_mode"]
        and "0.05%" in found["builder"]
    )
    sandbox.venue.set_account_mode(trader.user, "portfolioMargin")
    assert (
        "failed: the account is in portfolioMargin" in problems(trader.profile, sandbox.clock)["account_mode"]
    )
