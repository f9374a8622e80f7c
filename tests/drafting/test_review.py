"""The review's words, and its examples against the limits that they illustrate."""

import json
import time

import pytest
from hypothesis import given, settings

from pakt.drafting import TEMPLATES, load_draft, render, review
from pakt_proto.faults import Fault
from tests.drafting.draft_kit import KINDS, SCOPABLE, drafts, edited, ref

NO_EXAMPLES = {"identity_config", "oracle_config", "state_source_config"}
ONLY_PERMIT = {"sized_triggers", "isolated_margin"}


def checked(draft):
    bundle = review(draft)
    for example in bundle["examples"]:
        assert example["stopped_by_own_limit"] != example["within_limit"], example
        signed = example["verdict"] == "SIGNED_NOT_SUBMITTED"
        assert signed == (example["within_limit"] and not example["binds_first"]), example
        assert signed != bool(example["reason"])
        if example["stopped_by_own_limit"] and not example["fault"]:
            assert example["constraint"] in example["violations"]
    assert bundle["pakt_root"] in render(json.loads(json.dumps(bundle)))
    return bundle


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_limit_of_a_template_has_an_example_on_either_side(name):
    draft = load_draft(name)
    bundle = checked(draft)
    kinds = {entry["kind"] for entry in draft["constraints"]} - NO_EXAMPLES
    kinds.discard("expiry_config" if name == "usdt-gateway" else "collateral_movement")  # inert on that chain
    assert {e["constraint"] for e in bundle["examples"] if e["within_limit"]} == kinds
    assert {e["constraint"] for e in bundle["examples"] if not e["within_limit"]} == kinds - ONLY_PERMIT
    guards = [e for e in bundle["examples"] if KINDS[e["constraint"]][0] not in range(20, 40)]
    assert not any(example["binds_first"] for example in guards)
    assert bundle == review(draft)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(drafts())
def test_examples_of_generated_pakts_land_on_their_side_of_the_limit(draft):
    assert checked(draft)["examples"]


def test_the_largest_pakt():
    draft = edited("perps-agent", allowed_assets={"assets": [ref(index) for index in range(1024)]})
    fields = {"effective_rate_collar": {"min_rate_micro": 999_000, "max_rate_micro": 1_001_000}}
    fields |= {"allowed_sides": {"sides": ["short"]}, "leverage_setting_cap": {"max_x": 2}}
    for index in range(256 - len(draft["constraints"])):
        kind = SCOPABLE[index % 5]
        draft["constraints"].append(
            {"kind": kind, "scope": ref(index // 5), **fields.get(kind, {"max_usd_micro": 15_000_000})}
        )
    scoped = [example for example in checked(draft)["examples"] if example["scope"]]
    assert len(scoped) > 500
    assert not any(example["binds_first"] for example in scoped)


@pytest.mark.parametrize(
    ("kind", "lost"), [("daily_loss_cap", "$98.98 today"), ("total_loss_cap", "$298.98 two days ago")]
)
def test_a_loss_cap_is_shown_at_its_limit_and_a_cent_past_it(kind, lost):
    bundle = checked(edited("perps-agent", total_loss_cap={"max_usd_micro": 300_000_000}))
    at_limit, past_limit = (example for example in bundle["examples"] if example["constraint"] == kind)
    # $20, with a stop 0.1% away that may slip by 5%.
    assert at_limit["description"] == f"An open that could cost $1.02 to close, after a loss of {lost}"
    assert (at_limit["verdict"], past_limit["violations"]) == ("SIGNED_NOT_SUBMITTED", [kind])


def test_the_review_admits_what_the_limits_do_not_mean():
    summary = review(load_draft("perps-agent"))["summary"]
    [exits] = [line for line in summary["allowed"] if line.startswith("Exits")]
    assert "may slip further" in exits
    for caveat in (
        "floors and ratios apply to each pool",
        "A withdrawal counts as a loss, and a deposit forgives",
    ):
        assert any(caveat in line for line in summary["not_allowed"])


def test_a_looser_scoped_cap_is_shown_to_be_bound_by_the_unscoped_one():
    draft = load_draft("balanced")
    draft["constraints"].append({"kind": "trade_size_cap", "scope": ref(1), "max_usd_micro": 200_000_000})
    bundle = checked(draft)
    at_limit = next(example for example in bundle["examples"] if example["scope"])
    assert at_limit["reason"] == "The order is worth $200, and the cap is $100."
    assert at_limit["binds_first"] == ["trade_size_cap"]
    assert "An order of more than $200 in ETH (asset 1)." in bundle["summary"]["not_allowed"]


def test_balanced_in_words():
    bundle = review(load_draft("balanced"), equity_usd=1000)
    summary = bundle["summary"]
    assert (
        "Trading BTC (asset 0), ETH (asset 1), PAXG (asset 187) on hyperliquid_mainnet." in summary["allowed"]
    )
    assert "The collateral_movement limit of $50 has no effect on Hyperliquid." in summary["allowed"]
    assert "A price more than 0.4% below or 0.4% above the attested one." in summary["not_allowed"]
    assert summary["max_loss"].startswith("By trading: in a day, up to $951.34 (equity_floor).")
    assert "placeholder keys" in summary["warnings"][0]
    assert review(edited(collateral_movement=None))["summary"]["not_allowed"] == summary["not_allowed"]
    assert summary["not_allowed"][0].startswith("Transfers, withdrawals and every other type of action")
    stale = bundle["examples"][1]
    assert (stale["verdict"], stale["fault"]) == ("FAULT", "evidence_unavailable")


RESTS, ISOLATES = {"resting_orders": {"max_orders": 5}}, {"margin_mode": None, "isolated_margin": {}}


@pytest.mark.parametrize(
    ("name", "power", "outdated"),
    [
        ("perps-agent", ISOLATES, ["Opening on isolated", "venue's cross leverage", "Switching a market"]),
        (
            "cautious",
            RESTS,
            ["Resting limit orders", "A price more than", "1% from the", "minute, other than for exits."],
        ),
        ("balanced", RESTS, ["or cancelling yours.", "More than 10 actions in any 1 minute."]),
        (
            "balanced",
            {"sub_account": {"address": "0x" + "44" * 20}},
            ["for the account", "for a sub-account or"],
        ),
        ("balanced", {"protective_orders": {"max_slippage_bps": 9}}, ["Placing stops", "the attested one."]),
    ],
)
def test_a_power_removes_the_lines_that_it_makes_untrue(name, power, outdated):
    def words(draft):
        summary = checked(draft)["summary"]
        return "\n".join(summary["allowed"] + summary["not_allowed"])

    before, after = words(load_draft(name)), words(edited(name, **power))
    assert [phrase for phrase in outdated if phrase not in before or phrase in after] == []


def test_missing_limits_are_spelt_out():
    draft = edited(equity_floor=None, trade_size_cap=None, rate_limit=None, leverage_cap=None)
    summary = review(draft, equity_usd="12.5")["summary"]
    assert summary["max_loss"].startswith("By trading: in a day, up to $12.50 (the whole account)")
    assert {"Orders with no size cap.", "Actions with no rate limit."} <= set(summary["allowed"])


def test_names_are_hints_for_one_network_and_cannot_drive_a_terminal():
    testnet = edited(allowed_assets={"assets": [ref(0, "hyperliquid_testnet")]})
    assert "Trading asset 0 on hyperliquid_testnet." in review(testnet)["summary"]["allowed"]
    assert r"X\x1b[2J (asset 0)" in render(review(testnet, names={0: "X\x1b[2J"}))


def test_valid_until():
    now = int(time.time())
    with pytest.raises(Fault, match=r"valid_until: .* is in the past"):
        review(edited() | {"valid_until": now - 1})
    assert any("UTC" in line for line in checked(edited() | {"valid_until": now + 60})["summary"]["allowed"])
    assert "milliseconds" in review(edited() | {"valid_until": now * 1000})["summary"]["warnings"][1]


def test_a_cap_written_in_dollars_is_warned_of():
    assert "under $10" in checked(edited(trade_size_cap={"max_usd_micro": 100}))["summary"]["warnings"][1]


def test_a_loss_cap_is_warned_of_only_if_no_order_could_fit_under_it():
    def warnings(cap):
        return review(edited("perps-agent", daily_loss_cap={"max_usd_micro": cap}))["summary"]["warnings"][1:]

    assert warnings(5_000_000) == []
    assert "daily_loss_cap is under what it could cost to leave a position of $10" in warnings(100)[0]
