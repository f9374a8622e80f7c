"""Authenticated encryption: version (1 byte) || salt (32) || nonce (12) || AES-256-GCM ciphertext."""

import os
from functools import lru_cache
from hashlib import blake2b

from coincurve import PrivateKey, PublicKey
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pakt_proto import domains

_VERSION = b"\x01"
_HEADER, _NONCE = 33, 12
_BODY = _HEADER + _NONCE
# Clones share every secret and no counter, so salts and nonces are both random. A salt makes a key, and
# serves so few messages that the chance of one nonce coming twice under that key is below 2^-56.
_SEALS_PER_SALT = 2**20


class BrokenSeal(Exception):
    """The bytes were not sealed with this key for this purpose, or have changed since."""


def derive(secret: bytes, label: bytes) -> bytes:
    return blake2b(label, key=secret, digest_size=32).digest()


class Sealer:
    def __init__(self, secret: bytes, domain: bytes) -> None:
        key = derive(secret, domain)
        self._cipher = lru_cache(16)(lambda header: AESGCM(derive(key, header)))
        self._header, self._seals_left = b"", 0

    def seal(self, plaintext: bytes, bound_to: bytes = b"") -> bytes:
        if self._seals_left <= 0:
            self._header, self._seals_left = _VERSION + os.urandom(_HEADER - 1), _SEALS_PER_SALT
        self._seals_left -= 1
        header, nonce = self._header, os.urandom(_NONCE)
        return header + nonce + self._cipher(header).encrypt(nonce, plaintext, bound_to)

    def open(self, sealed: bytes, bound_to: bytes = b"") -> bytes:
        if len(sealed) < _BODY or sealed[:1] != _VERSION:
            raise BrokenSeal
        try:
            return self._cipher(sealed[:_HEADER]).decrypt(sealed[_HEADER:_BODY], sealed[_BODY:], bound_to)
        except InvalidTag:
            raise BrokenSeal from None


def commit_sealer(own_key: PrivateKey, peer_key: PublicKey, deployment_id: bytes) -> Sealer:
    """The channel from a deployment to its witness. Each end passes its own key and the other's."""
    return Sealer(own_key.ecdh(peer_key.format()), domains.COMMITS + deployment_id)
