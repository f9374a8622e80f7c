"""Checksums of Bitcoin addresses. The enclave compares recipients as text, so a typo is caught here."""

# The template's recipient: a valid regtest address, to which nothing can be paid on mainnet.
PLACEHOLDER_RECIPIENT = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"

# pycoin's names for P2PKH, P2SH, P2WPKH, P2WSH and Taproot. Anyone can spend other witness programs.
_KINDS = ("p2pkh", "p2sh", "p2pkh_wit", "p2sh_wit", "p2tr")


def is_mainnet_address(text: str) -> bool:
    """In its usual spelling, which for one that starts with bc1 is lower case."""
    from pycoin.symbols.btc import network  # Slow to import.

    parsed = network.parse.address(text)
    return parsed is not None and parsed.info()["type"] in _KINDS and parsed.address() == text
