"""What a review leads with, and what it says of a change."""

from pathlib import Path

import pytest
from hypothesis import given, settings

from pakt.drafting import load_draft, render, review
from pakt.drafting.changes import changes
from pakt.drafting.drafts import parse_draft
from pakt.drafting.holdings import Holding
from pakt.drafting.wording.reader import Reader
from pakt.drafting.wording.terms import ADDRESSES, NUMBERS, SWITCHES
from pakt_enclave.constraints.coverage import BY_NUMBER
from tests.drafting.draft_kit import drafts, edited, ref
from tests.kit import USD

SUB_ACCOUNT = {"address": "0x" + "44" * 20}


def rows(draft):
    return {row["topic"]: row["text"] for row in review(draft)["summary"]["headline"]}


def change(old, new, *holdings):
    return review(new, replaces=old, holdings=holdings)["summary"]["change"]


def scoped(draft, kind, asset, **fields):
    return draft | {"constraints": [*draft["constraints"], {"kind": kind, "scope": ref(asset), **fields}]}


def test_the_short_review_is_the_guides_and_folds_the_rest():
    bundle = review(load_draft("perps-agent"), equity_usd=1000)
    short = render(bundle, full=False)
    headline = short.partition("\n\n")[0]
    assert f"```text\n{headline}\n```" in (Path(__file__).parents[2] / "docs/drafting.md").read_text("utf-8")
    assert "placeholder keys" in short and "ALLOWED" not in short
    assert render(bundle).startswith(headline)


def test_whatever_can_cost_the_owner_more_is_in_the_headline():
    builder = {"address": "0x" + "33" * 20, "max_fee_tenths_bp": 50}
    shown = rows(
        edited("bot", builder_fee=builder, sub_account=SUB_ACCOUNT, allowed_sides={"sides": ["short"]})
    )
    assert shown["leverage"] == "Up to 3× the account; an isolated position up to 50× on its own margin"
    assert shown["markets"] == "BTC, ETH, SOL; short only"
    assert shown["sub_account"] == SUB_ACCOUNT["address"]
    assert (
        "outlive a disable" in shown["powers"]
        and f"0.05% of each order to the builder {builder['address']}" in shown["powers"]
    )
    bare = rows(edited(trade_size_cap=None, leverage_cap=None, allowed_assets={"assets": "any"}))
    assert (bare["loss"], bare["size"]) == ("Up to the whole account, even in a day", "No cap in dollars")
    assert "and 80 more" in rows(edited(allowed_assets={"assets": [ref(n) for n in range(100)]}))["markets"]


def test_a_change_lists_each_limit_on_its_side():
    new = edited(
        "perps-agent",
        allowed_assets={"assets": [ref(0), ref(5)]},
        open_size_cap={"max_usd_micro": 500 * USD},
        equity_floor={"floor_usd_micro": 700 * USD},
        liquidation_distance={"min_bps": 300},
        allowed_sides={"sides": ["long"]},
        require_stop_loss=None,
        sub_account=SUB_ACCOUNT,
    )
    assert change(load_draft("perps-agent"), new | {"valid_until": 4_102_444_800}) == {
        "unmanaged": [],
        "looser": [
            "Markets added: SOL.",
            "Largest open: $250 → $500.",
            "Least distance to liquidation: 5% → 3%.",
            "Now allows opening without a stop.",
        ],
        "tighter": [
            "Markets removed: ETH.",
            "Equity floor: none → $700.",
            "No longer allows opening short.",
            "Signing until: you disable or replace this Pakt → 2100-01-01 00:00:00 UTC.",
        ],
        "other": [
            f"Sub-account: none → {SUB_ACCOUNT['address']}.",
            "The loss caps start again, so what has been lost so far no longer counts.",
        ],
    }


def test_a_market_is_compared_by_the_tightest_limit_that_applies_to_it():
    plain = load_draft("balanced")
    tight, slack = (scoped(plain, "trade_size_cap", 1, max_usd_micro=cap * USD) for cap in (20, 200))
    assert change(tight, slack)["looser"] == ["In ETH: Largest order: $20 → $100."]
    assert change(slack, plain)["other"] == ["The limits stay the same."]


def test_every_term_of_every_kind_is_compared():
    compared = {(each[0].kind, each[1]) for each in (*NUMBERS, *ADDRESSES)}
    # The first two are the same in every Pakt of an account and a network, and the rest are sets.
    elsewhere = {"identity_config", "token_spender", "allowed_assets", "allowed_sides", "bitcoin_recipients"}
    for kind in BY_NUMBER.values():
        is_switch = any(switch.kind is kind for switch in SWITCHES)
        fields = {(kind.kind, name) for name in kind.layout if name != "required_mode"}
        assert kind.kind in elsewhere or (fields <= compared and (fields or is_switch)), kind.kind
    assert all(any(s.kind is n.kind for s in SWITCHES) for n in NUMBERS if n.bounds_a_power)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(drafts(), drafts())
def test_what_is_looser_one_way_is_tighter_the_other(first, second):
    one, other = parse_draft(first).policy(), parse_draft(second).policy()
    there, back = (
        [each.direction for each in changes(old, Reader(new, {}))]
        for old, new in ((one, other), (other, one))
    )
    if one.chain == other.chain:
        assert (there.count("looser"), there.count("tighter")) == (
            back.count("tighter"),
            back.count("looser"),
        )
    else:
        assert there == back == ["looser"]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"daily_loss_cap": {"max_usd_micro": 1}}, []),
        ({"allowed_assets": {"assets": [ref(0)]}}, ["close or protect your ETH", "cancel your resting SOL"]),
        ({"sub_account": SUB_ACCOUNT}, ["close or protect your ETH", "cancel your resting SOL"]),
        ({"protective_orders": None, "sized_triggers": None}, ["ETH position, but no longer place"]),
        ({"isolated_margin": None}, ["ETH position, but no longer add margin"]),
        ({"resting_orders": None}, ["cancel your resting SOL"]),
    ],
)
def test_a_change_names_what_the_agent_could_no_longer_manage(edits, expected):
    held = [
        Holding(1, "ETH", is_isolated=True),
        Holding(5, "SOL", has_position=False, has_resting_orders=True),
        Holding(12, "DOGE"),  # The owner's own, which the agent never could.
    ]
    lines = change(load_draft("bot"), edited("bot", **edits), *held)["unmanaged"]
    assert all(phrase in line for phrase, line in zip(expected, lines, strict=True))


@pytest.mark.parametrize(
    ("name", "equity", "reason"),
    [
        ("cautious", 400, "the equity floor is $800"),
        ("bot", 3, "3× of it is under $10"),
        ("cautious", 801, None),
    ],
)
def test_a_pakt_that_could_open_nothing_says_so(name, equity, reason):
    summary = review(load_draft(name), equity_usd=equity)["summary"]
    if reason:
        assert reason in summary["opens_nothing"] and summary["opens_nothing"] in summary["warnings"]
    else:
        assert summary["opens_nothing"] is None
