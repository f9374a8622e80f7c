"""Authenticated encryption: version (1 byte) || salt (32) || AES-256-GCM ciphertext."""

import os
from hashlib import blake2b

from coincurve import PrivateKey, PublicKey
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pakt_proto import domains

_VERSION = b"\x01"
_HEADER = 33
# Clones share every secret and no counter, so each message has its own key, from a random salt.
_NONCE = bytes(12)


class BrokenSeal(Exception):
    """The bytes were not sealed with this key for this purpose, or have changed since."""


def derive(secret: bytes, label: bytes) -> bytes:
    return blake2b(label, key=secret, digest_size=32).digest()


class Sealer:
    def __init__(self, secret: bytes, domain: bytes) -> None:
        self._key = derive(secret, domain)

    def seal(self, plaintext: bytes, bound_to: bytes = b"") -> bytes:
        header = _VERSION + os.urandom(_HEADER - 1)
        return header + AESGCM(derive(self._key, header)).encrypt(_NONCE, plaintext, bound_to)

    def open(self, sealed: bytes, bound_to: bytes = b"") -> bytes:
        try:
            return AESGCM(derive(self._key, sealed[:_HEADER])).decrypt(_NONCE, sealed[_HEADER:], bound_to)
        except InvalidTag:
            raise BrokenSeal from None


def commit_sealer(own_key: PrivateKey, peer_key: PublicKey, deployment_id: bytes) -> Sealer:
    """The channel from a deployment to its witness. Each end passes its own key and the other's."""
    return Sealer(own_key.ecdh(peer_key.format()), domains.COMMITS + deployment_id)
