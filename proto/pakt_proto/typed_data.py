"""The EIP-712 messages that owners, proposers and governance sign."""

from collections.abc import Callable
from operator import call
from typing import Any

from pakt_proto.faults import invalid, require_length
from pakt_proto.limits import MAX_TEXT_LINES
from pakt_proto.signing import keccak
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.proposal_pb2 import Proposal

Value = bytes | str | int | list[str]

_ENCODE: dict[str, Callable[[Any], bytes]] = {
    "address": lambda value: bytes(12) + require_length(value, 20, "an address"),
    "bytes32": lambda value: value if len(value) == 32 else require_length(value, 32, "a hash, id or key"),
    "string": lambda value: keccak(value.encode()),
    "string[]": lambda value: keccak(b"".join(keccak(line.encode()) for line in value)),
    "uint64": lambda value: value.to_bytes(32, "big"),
    "uint256": lambda value: value.to_bytes(32, "big"),
}


class Struct:
    """A flat EIP-712 struct. Its methods take the fields' values in order."""

    def __init__(self, name: str, /, **fields: str) -> None:
        self.name = name
        self.fields = [{"name": field, "type": kind} for field, kind in fields.items()]
        self._encoders = [_ENCODE[kind] for kind in fields.values()]
        members = ",".join(f"{kind} {field}" for field, kind in fields.items())
        self._type_hash = keccak(f"{name}({members})".encode())

    def encode(self, *leading: Value) -> bytes:
        """What is hashed, as far as the values go."""
        return self._type_hash + b"".join(map(call, self._encoders, leading))

    def hash(self, *values: Value) -> bytes:
        assert len(values) == len(self.fields)
        return keccak(self.encode(*values))

    def to_json(self, *values: Value) -> dict[str, str | int | list[str]]:
        return {
            field["name"]: "0x" + value.hex() if isinstance(value, bytes) else value
            for field, value in zip(self.fields, values, strict=True)
        }


_DOMAIN = Struct("EIP712Domain", name="string", version="string")
_DOMAIN_VALUES = ("Pakt", "1")
_PREFIX = b"\x19\x01" + _DOMAIN.hash(*_DOMAIN_VALUES)


class TypedData:
    """One message under Pakt's domain."""

    __slots__ = ("struct", "values")

    def __init__(self, struct: Struct, *values: Value) -> None:
        self.struct = struct
        self.values = values

    def digest(self) -> bytes:
        return keccak(_PREFIX + self.struct.hash(*self.values))

    def to_json(self) -> dict[str, Any]:
        """As eth_signTypedData_v4 takes it."""
        return {
            "types": {_DOMAIN.name: _DOMAIN.fields, self.struct.name: self.struct.fields},
            "primaryType": self.struct.name,
            "domain": _DOMAIN.to_json(*_DOMAIN_VALUES),
            "message": self.struct.to_json(*self.values),
        }


_ACTIVATION_FIELDS = {
    "paktRoot": "bytes32",
    "account": "bytes32",
    "key": "address",
    "proposer": "address",
    "deployment": "bytes32",
    "environment": "string",
    "signedAtMs": "uint64",
}
_ACTIVATION = Struct("Activation", limits="string[]", **_ACTIVATION_FIELDS, token="bytes32")
# What owners signed for release 0.1.0. Such activations stay in force, and their receipts verify.
_TOKENLESS_ACTIVATION = Struct("Activation", **_ACTIVATION_FIELDS)
_DISABLE = Struct(
    "Disable", account="bytes32", deployment="bytes32", environment="string", signedAtMs="uint64"
)
_ACCESS = Struct("Access", account="bytes32", deployment="bytes32", environment="string", signedAtMs="uint64")
_KEY_EXPORT = Struct(
    "KeyExport", account="bytes32", recipientKey="bytes32", deployment="bytes32", environment="string"
)
_PROPOSAL = Struct(
    "Proposal",
    deployment="bytes32",
    account="bytes32",
    paktRoot="bytes32",
    intentHash="bytes32",
    deadlineMs="uint64",
)
_UPGRADE = Struct("Upgrade", deployment="bytes32", fromMeasurement="bytes32", toMeasurement="bytes32")


def activation(deployment: bytes, environment: str, account: bytes, request: Activation) -> TypedData:
    values = (
        require_length(request.pakt_root, 32, "activation.pakt_root"),
        account,
        require_length(request.key_address, 20, "activation.key_address"),
        require_length(request.proposer or bytes(20), 20, "activation.proposer"),
        deployment,
        environment,
        request.signed_at_ms,
    )
    if not request.token:
        return TypedData(_TOKENLESS_ACTIVATION, *values)
    if len(request.limits) > MAX_TEXT_LINES:
        raise invalid(
            f"activation.limits has {len(request.limits)} lines, over the limit of {MAX_TEXT_LINES}"
        )
    token = require_length(request.token, 32, "activation.token")
    return TypedData(_ACTIVATION, list(request.limits), *values, token)


def disable(deployment: bytes, environment: str, account: bytes, signed_at_ms: int) -> TypedData:
    return TypedData(_DISABLE, account, deployment, environment, signed_at_ms)


def access(deployment: bytes, environment: str, account: bytes, signed_at_ms: int) -> TypedData:
    return TypedData(_ACCESS, account, deployment, environment, signed_at_ms)


def key_export(deployment: bytes, environment: str, account: bytes, recipient_key: bytes) -> TypedData:
    recipient_key = require_length(recipient_key, 32, "export.recipient_key")
    return TypedData(_KEY_EXPORT, account, recipient_key, deployment, environment)


def proposal(deployment: bytes, request: Proposal) -> TypedData:
    return TypedData(
        _PROPOSAL,
        deployment,
        request.account_id,
        request.pakt_root,
        keccak(request.intent),
        request.deadline_ms,
    )


def upgrade(deployment: bytes, from_measurement: bytes, to_measurement: bytes) -> TypedData:
    return TypedData(_UPGRADE, deployment, from_measurement, to_measurement)
