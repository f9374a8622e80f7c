"""The one HPKE suite (RFC 9180, base mode) that carries keys: to their owner, or to another enclave."""

from cryptography.hazmat.primitives import hpke

SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
