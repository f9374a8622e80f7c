"""A profile: which enclave a client trusts, where to find it, and which account it acts for."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from pakt.advice import onboard_command
from pakt.inputs import Address, Bytes32, Hex, PublicKey, Strict, read_json, validate
from pakt_attestation.enclave import Pins
from pakt_enclave.quotes import DEFAULT_ALLOWED_TCB, TCB_STATUSES
from pakt_proto.faults import Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.v1 import deployment_pb2
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_DELEGATED, ACCOUNT_KIND_WALLET, Account
from pakt_service.endpoints import FILE_SETTINGS, make_endpoint

if TYPE_CHECKING:
    from pakt_proto.rpc.client import Endpoint

Kind = Literal["delegated", "wallet"]


def account_name(owner: bytes, label: str, kind: Kind) -> Account:
    return Account(
        owner=owner, label=label, kind=ACCOUNT_KIND_WALLET if kind == "wallet" else ACCOUNT_KIND_DELEGATED
    )


def funds_address(account: Account, key_address: bytes, sub_account: bytes = b"") -> bytes:
    """The address at the venue that holds the funds: the signed Pakt's `sub_account`, or the account's own.

    Agents and builders are approved by the account's own address, even where a sub-account trades.
    """
    return sub_account or (key_address if account.kind == ACCOUNT_KIND_WALLET else account.owner)


class Governance(Strict):
    keys: list[Address]
    threshold: int = Field(ge=1, lt=2**32)
    delay_secs: int = Field(ge=1, lt=2**32)

    def to_message(self) -> deployment_pb2.Governance:
        return deployment_pb2.Governance(
            keys=sorted(self.keys), threshold=self.threshold, delay_secs=self.delay_secs
        )


class Access(Strict):
    """How to be let in to a service. All but the token are paths; in a file, relative to that file."""

    ca: str | None = None
    certificate: str | None = None
    certificate_key: str | None = None
    token_file: str | None = None
    token: str | None = Field(default=None, repr=False)

    def relative_to(self, directory: Path) -> "Access":
        paths = {name: str(directory / path) for name in FILE_SETTINGS if (path := getattr(self, name))}
        return self.model_copy(update=paths)


class Profile(Strict):
    version: Literal[1] = 1

    # Pins. Get these from somewhere other than the host.
    environment: Literal["sgx", "simulated"] = "sgx"
    mrenclave: list[Bytes32] = Field(min_length=1)
    witness_key: PublicKey
    attestor_key: PublicKey
    # Keys that the attestor had before, which only old receipts may rest on.
    former_attestor_keys: list[PublicKey] | None = None
    state_source_id: int = Field(default=1, ge=0, lt=2**64)
    governance: Governance | None = None
    deployment_id: Bytes32 | None = None
    simulated_root: Hex | None = None
    allow_tcb: list[str] = Field(default=list(DEFAULT_ALLOWED_TCB))

    # Where things are.
    host: str
    host_access: Access | None = None
    witness: str | None = None
    witness_access: Access | None = None
    pccs_url: str | None = None
    # The PEM file of that server's private certificate; in a profile's file, relative to it.
    pccs_ca: str | None = None
    hyperliquid_url: str | None = None
    network: Literal["mainnet", "testnet"] = "mainnet"

    # The account.
    owner: Address | None = None
    label: str = "default"
    kind: Kind = "delegated"
    key_address: Address | None = None
    proposer_key: Bytes32 | None = Field(default=None, repr=False)
    # Only a sandbox's throwaway owner is kept in a file.
    owner_key: Bytes32 | None = Field(default=None, repr=False)

    # Noted by the owner's commands, so that positions can be closed while the host is down.
    api_wallet: str | None = None
    # The latest Pakt's Hyperliquid asset ids. An Ethereum Pakt has none.
    markets: list[int] | Literal["any"] | None = None
    sub_account: Address | None = None
    # The label that a renewal has replaced, until that account is disabled.
    renewed_from: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.environment == "simulated") != bool(self.simulated_root):
            raise ValueError('simulated_root goes with "environment": "simulated", and only with it')
        if self.owner_key and self.environment != "simulated":
            raise ValueError("owner_key is for simulated profiles only: a real owner signs in their wallet")
        if unknown := set(self.allow_tcb).difference(TCB_STATUSES):
            raise ValueError(f"allow_tcb: {unknown.pop()} is not one of {', '.join(TCB_STATUSES)}")
        return self

    @staticmethod
    def load(path: Path | str | None) -> "Profile":
        if path is None:
            raise invalid("this command needs a profile: pakt --profile FILE ...")
        document = read_json(Path(path))
        try:
            profile = validate(Profile, document)
        except Fault as fault:
            raise invalid(f"{path}: {fault.message}") from None
        directory = Path(path).absolute().parent
        placed: dict[str, Any] = {
            name: value.relative_to(directory) for name, value in profile if isinstance(value, Access)
        }
        if profile.pccs_ca:
            placed["pccs_ca"] = str(directory / profile.pccs_ca)
        return profile.model_copy(update=placed)

    def save(self, path: Path, *, replace: bool = False) -> None:
        write_secret(
            path, self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n", replace=replace
        )

    def changed(self, **fields: Any) -> "Profile":
        return validate(Profile, {**dict(self), **fields})

    @property
    def pins(self) -> Pins:
        return Pins(
            measurements=self.mrenclave,
            witness_key=self.witness_key,
            governance=self.governance.to_message() if self.governance else deployment_pb2.Governance(),
            deployment_id=self.deployment_id,
            simulated_root=self.simulated_root,
            allowed_tcb=self.allow_tcb,
            pccs_url=self.pccs_url,
            pccs_ca=self.pccs_ca,
            attestor_keys=[self.attestor_key, *(self.former_attestor_keys or ())],
        )

    @property
    def account(self) -> Account:
        if self.owner is None:
            raise invalid(f"the profile names no account: run {onboard_command()}, or set its owner")
        return account_name(self.owner, self.label, self.kind)

    @property
    def host_endpoint(self) -> "Endpoint":
        return make_endpoint(self.host, **dict(self.host_access or ()))

    @property
    def witness_endpoint(self) -> "Endpoint | None":
        return make_endpoint(self.witness, **dict(self.witness_access or ())) if self.witness else None


def as_written(path: Path) -> Profile:
    """With its paths still relative to the file, for `update` to write back."""
    Profile.load(path)  # Its errors name the file.
    return validate(Profile, read_json(path))


def update(path: Path, **fields: Any) -> None:
    """Changes these fields of a saved profile, and leaves the others as they are written."""
    document = read_json(path)
    dumped = (
        validate(Profile, document)
        .changed(**fields)
        .model_dump(mode="json", include=set(fields), exclude_none=True)
    )
    merged = document | dict.fromkeys(fields) | dumped
    changed = {name: value for name, value in merged.items() if value is not None}
    if changed != document:
        write_secret(path.resolve(), json.dumps(changed, indent=2).encode() + b"\n", replace=True)


def remember(path: Path | None, **fields: Any) -> None:
    """Like `update`, for notes that a command can do without: a read-only profile must not stop an exit."""
    if path is None:
        return
    try:
        if not path.is_file():
            raise invalid("it is not an ordinary file")
        update(path, **fields)
    except (OSError, Fault) as error:
        problem = error.message if isinstance(error, Fault) else error.strerror
        print(f"pakt: {path} could not be brought up to date: {problem}", file=sys.stderr)
