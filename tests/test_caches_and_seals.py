"""What keeps the enclave's memory flat, and its sealing safe among clones."""

import pytest

from pakt_enclave.cache import Cache
from pakt_proto import sealing
from pakt_proto.sealing import BrokenSeal, Sealer


def test_a_cache_holds_two_generations_and_keeps_what_is_in_use():
    built = []
    cache = Cache(lambda source: built.append(source) or [source], generation_bytes=100)
    for number in range(1000):
        assert cache[number.to_bytes(10)] == [number.to_bytes(10)]
        assert cache[b"in use"] == [b"in use"]
        assert len(cache) + len(cache._older) <= 22
    assert built.count(b"in use") == 1
    cache[bytes(10)]
    assert built.count(bytes(10)) == 2


def test_clones_open_each_others_seals_and_share_no_key_or_nonce(monkeypatch):
    monkeypatch.setattr(sealing, "_SEALS_PER_SALT", 3)
    one, clone = Sealer(bytes(32), b"domain"), Sealer(bytes(32), b"domain")
    sealed = [sealer.seal(b"text", b"account") for sealer in (one, clone) for _ in range(30)]
    assert {sealer.open(each, b"account") for sealer in (one, clone) for each in sealed} == {b"text"}
    assert len({each[:33] for each in sealed}) == 20
    assert len({each[33:45] for each in sealed}) == 60


def test_a_changed_or_misplaced_seal_does_not_open():
    sealer = Sealer(bytes(32), b"domain")
    sealed = sealer.seal(b"text", b"account")
    flipped = [sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed))]
    for broken in flipped + [sealed[:length] for length in range(len(sealed))]:
        with pytest.raises(BrokenSeal):
            sealer.open(broken, b"account")
    for other, bound_to in ((sealer, b"another"), (Sealer(bytes(32), b"other domain"), b"account")):
        with pytest.raises(BrokenSeal):
            other.open(sealed, bound_to)


def test_a_later_version_of_a_seal_does_not_open(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(sealing, "_VERSION", b"\x02")
        sealed = Sealer(bytes(32), b"domain").seal(b"text")
    with pytest.raises(BrokenSeal):
        Sealer(bytes(32), b"domain").open(sealed)
