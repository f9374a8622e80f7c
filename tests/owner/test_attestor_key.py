"""A profile whose attestor_key is a valid key, but not the attestor's."""

from coincurve import PrivateKey

from tests.owner.owner_kit import pakt, saved, small_buy

STRANGER = PrivateKey().public_key.format()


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
