"""Checksums of Bitcoin addresses. The enclave compares recipients as text, so a typo is caught here."""

from hashlib import sha256

# The template's recipient: a valid regtest address, to which nothing can be paid on mainnet.
PLACEHOLDER_RECIPIENT = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
# Witness version and length: the checksum's constant (BIP-173, BIP-350). Anyone can spend other kinds.
_SEGWIT = {("q", 42): 1, ("q", 62): 1, ("p", 62): 0x2BC830A3}


def is_mainnet_address(text: str) -> bool:
    """P2PKH, P2SH, or lower-case P2WPKH, P2WSH or Taproot."""
    return _is_segwit(text) if text.startswith("bc1") else _is_base58(text)


def _is_segwit(text: str) -> bool:
    if not set(text[3:]) <= set(_BECH32):
        return False
    checksum = 1
    for value in (3, 3, 0, 2, 3, *map(_BECH32.index, text[3:])):  # "bc", expanded, then the data
        top, checksum = checksum >> 25, (checksum & 0x1FFFFFF) << 5 ^ value
        for bit, term in enumerate(_GENERATOR):
            checksum ^= term * (top >> bit & 1)
    return checksum == _SEGWIT.get((text[3:4], len(text)))


def _is_base58(text: str) -> bool:
    if not set(text) <= set(_BASE58):
        return False
    number = sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(reversed(text)))
    raw = bytes(len(text) - len(text.lstrip("1"))) + number.to_bytes((number.bit_length() + 7) // 8)
    return len(raw) == 25 and raw[0] in (0, 5) and sha256(sha256(raw[:21]).digest()).digest()[:4] == raw[21:]
