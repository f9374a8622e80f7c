"""What `pakt attest pin` requires of an approval, whatever the witness says of it."""

import pytest
from coincurve import PrivateKey

from pakt import pinning
from pakt.profile import Profile
from pakt_proto import typed_data
from pakt_proto.faults import Fault
from pakt_proto.signing import sign_digest
from pakt_proto.v1.deployment_pb2 import WitnessStatus
from tests.lifecycle.lifecycle_kit import GOVERNANCE, GOVERNORS
from tests.owner.test_page_server import PROFILE

[OLD], NEW = PROFILE.mrenclave, b"n" * 32
FIRST, SECOND, _ = (PrivateKey(bytes(each.key)) for each in GOVERNORS)


@pytest.fixture
def path(tmp_path):
    PROFILE.changed(governance=GOVERNANCE).save(tmp_path / "me.json")
    return tmp_path / "me.json"


def announce(monkeypatch, *keys):
    digest = typed_data.upgrade(PROFILE.deployment_id, OLD, NEW).digest()
    approval = {
        "deployment_id": PROFILE.deployment_id,
        "from_measurement": OLD,
        "to_measurement": NEW,
        "signatures": [sign_digest(key, digest) for key in keys],
    }
    status = WitnessStatus(deployment_id=PROFILE.deployment_id, upgrades=[{"approval": approval}])
    monkeypatch.setattr(pinning, "_witness_status", lambda _: status)


def test_only_a_quorum_of_the_pinned_governors_gets_code_pinned(path, monkeypatch):
    for keys in ([FIRST], [FIRST, FIRST], [FIRST, PrivateKey()]):
        announce(monkeypatch, *keys)
        with pytest.raises(Fault, match="1 of the 2 governance signatures"):
            pinning.pin_upgrades(path, None, ask=False)
        assert Profile.load(path).mrenclave == [OLD]
    announce(monkeypatch, FIRST, SECOND)
    pinning.pin_upgrades(path, None, ask=False)
    assert Profile.load(path).mrenclave == [OLD, NEW]


def test_approved_code_is_not_pinned_if_the_owner_says_no(path, monkeypatch):
    announce(monkeypatch, FIRST, SECOND)
    monkeypatch.setattr(pinning, "agrees", lambda _: False)
    with pytest.raises(Fault, match="not confirmed"):
        pinning.pin_upgrades(path, None, ask=True)
    assert Profile.load(path).mrenclave == [OLD]
