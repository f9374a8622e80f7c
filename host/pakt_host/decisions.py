"""A stored answer as a Decision."""

from pakt_proto.receipts import receipt_hash, receipt_id
from pakt_proto.v1.pakt_service_pb2 import Decision
from pakt_proto.v1.receipt_pb2 import Receipt


def fill_decision(decision: Decision, signed_receipt: bytes) -> Receipt:
    decision.receipt.ParseFromString(signed_receipt)
    encoded = decision.receipt.receipt
    receipt = Receipt.FromString(encoded)
    decision.receipt_id = receipt_id(receipt.sequence, receipt_hash(encoded))
    decision.outcome.CopyFrom(receipt.outcome)
    return receipt
