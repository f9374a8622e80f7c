"""A profile whose attestor_key is a valid key, but not the attestor's."""

import pytest
from coincurve import PrivateKey

from pakt import drafting, owner
from pakt.onboarding.pakts import active_pakt
from pakt_proto.faults import Fault
from tests.owner.owner_kit import pakt, saved, small_buy

STRANGER = PrivateKey.from_int(7).public_key.format()


def test_receipts_and_doctor_fail_and_name_the_key_that_the_pakt_uses(sandbox, tmp_path):
    trader, export = sandbox.add_trader(), tmp_path / "receipts.jsonl"
    assert trader.propose(small_buy(trader)).signed
    real = trader.profile.attestor_key
    wrong = saved(trader.profile, tmp_path, attestor_key=STRANGER)
    export.write_text(pakt(sandbox, wrong, "receipts", "export").stdout)
    for command in (("receipts", "verify", export), ("doctor",)):
        done = pakt(sandbox, wrong, *command)
        assert done.returncode == 1 and f"trusts the attestor key 0x{real.hex()}" in done.stdout + done.stderr

    replaced = saved(trader.profile, tmp_path, attestor_key=STRANGER, former_attestor_keys=[real])
    assert pakt(sandbox, replaced, "receipts", "verify", export).returncode == 0
    assert pakt(sandbox, replaced, "doctor").returncode == 1


@pytest.mark.parametrize(
    ("pins", "cause"),
    [({"attestor_key": STRANGER}, STRANGER.hex()), ({"state_source_id": 2}, "state source 1")],
)
def test_nothing_is_activated_or_saved_under_pins_that_the_evidence_does_not_answer_to(
    sandbox, tmp_path, pins, cause
):
    trader, out = sandbox.add_trader(), tmp_path / "me.json"
    wrong = saved(trader.profile, tmp_path, **pins)
    for command in (("activate", "cautious"), ("onboard", "--out", out)):
        done = pakt(sandbox, wrong, *command, "--yes")
        assert done.returncode == 1 and cause in done.stderr
    assert active_pakt(trader.account).root == trader.root and not out.exists()


def test_the_check_needs_no_venue(sandbox, tmp_path):
    profile = saved(sandbox.add_trader().profile, tmp_path)
    sandbox.venue.set_outage("all")
    try:
        assert pakt(sandbox, profile, "activate", "cautious", "--deposit", 1000, "--yes").returncode == 0
    finally:
        sandbox.venue.set_outage(None)


def test_the_sdk_refuses_a_pakt_that_names_another_key(sandbox):
    trader = sandbox.add_trader(None)
    draft = drafting.with_keys_of(sandbox.draft("balanced"), trader.profile.changed(attestor_key=STRANGER))
    with pytest.raises(Fault, match=f"verification_failed.*{STRANGER.hex()}"):
        owner.activate(trader.account, drafting.compile_draft(draft)[1].canonical_ssz, None, trader.sign)
