"""Versions of the rules. Raise the version whenever the same inputs could get another verdict or usage."""

from pakt_proto.v1.receipt_pb2 import Receipt

RULES_VERSION = 2
# The last release that decides, and so can recompute, by each version.
RELEASE_OF_RULES = {1: "0.1.0", 2: "0.2.0"}


def rules_version_of(receipt: Receipt) -> int:
    """Receipts of the first release name none."""
    return receipt.rules_version or 1
