"""The access file: who may call which service, for which accounts. It holds hashes, never tokens."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from pakt_proto.faults import Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.filters import Filter
from pakt_proto.limits import MAX_LABEL_BYTES

Service = Literal["host", "attestor", "witness"]
_Hex = Annotated[
    bytes,
    BeforeValidator(
        lambda value: bytes.fromhex(value.removeprefix("0x")) if isinstance(value, str) else value
    ),
    PlainSerializer(lambda value: "0x" + value.hex()),
]
_Id = Annotated[_Hex, Field(min_length=32, max_length=32)]


def new_token() -> str:
    return "pakt_" + secrets.token_hex(32)


def token_hash(token: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return sha256(token.encode(errors="replace")).digest()


class AccountGrant(NamedTuple):
    owner: bytes
    # How often the account's tokens had been revoked when this one was issued.
    generation: int


class Credential(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["token", "certificate"]
    sha256: _Id
    # Of a certificate, whose hash is no secret. Without it, the witness could forge its account tokens.
    salt: _Hex = b""
    tenant: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    services: frozenset[Service] = Field(min_length=1)
    # At the host, it covers an account that any of these four covers.
    all_accounts: bool = False
    accounts: frozenset[_Id] = frozenset()
    owners: frozenset[Annotated[_Hex, Field(min_length=20, max_length=20)]] = frozenset()
    label_prefixes: tuple[Annotated[str, Field(min_length=1, max_length=MAX_LABEL_BYTES)], ...] = ()
    # At the witness. `accounts`, if there are any, narrows it.
    deployments: frozenset[_Id] = frozenset()
    # It may call only the RPCs that change nothing.
    read_only: bool = False
    rate: int = Field(ge=1, le=10**9)
    evidence_percent: int | None = Field(default=None, ge=1, le=100)

    @property
    def id(self) -> str:
        return self.sha256[:6].hex()

    @property
    def scope(self) -> Filter:
        """At the host."""
        return Filter(self.all_accounts, self.accounts, self.owners, self.label_prefixes)

    @property
    def grant(self) -> AccountGrant | None:
        """Only an account's token has one."""
        return None

    def for_account(
        self, account_id: bytes, owner: bytes, generation: int, *, read_only: bool
    ) -> "Credential":
        return _AccountCredential(
            kind=self.kind,
            sha256=self.sha256,
            tenant=self.tenant,
            services=self.services,
            accounts=frozenset([account_id]),
            read_only=read_only or self.read_only,
            rate=self.rate,
            account_grant=AccountGrant(owner, generation),
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        by_name = self.owners or self.label_prefixes
        if "host" in self.services:
            if len(self.services) > 1:
                raise ValueError("a host's credential is for no other service, since others run those")
            if self.all_accounts == bool(self.accounts or by_name):
                raise ValueError(
                    "a host's credential takes either all accounts, or accounts, owners or prefixes"
                )
        elif by_name or self.all_accounts or (self.accounts and "witness" not in self.services):
            raise ValueError(
                "that scope is the host's; the witness's is deployments, narrowed by account ids"
            )
        if self.read_only and "attestor" in self.services:
            raise ValueError("a read-only credential is for the host or the witness")
        if ("witness" in self.services) != bool(self.deployments):
            raise ValueError("a witness's credential names its deployments, and no other credential does")
        return self


class _AccountCredential(Credential):
    """What an account's token stands for. It is never in the file."""

    account_grant: AccountGrant

    @property
    def grant(self) -> AccountGrant:
        return self.account_grant


class AccessFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1]
    credentials: tuple[Credential, ...]
    # How often each account's own tokens were revoked. A token from before the last time is void.
    account_revocations: dict[_Id, Annotated[int, Field(ge=1, lt=2**32)]] = {}

    @model_validator(mode="after")
    def _tenants_are_apart(self) -> Self:
        if len({each.id for each in self.credentials}) < len(self.credentials):
            raise ValueError("that credential is already there: revoke it first")
        prefixes = sorted(
            {(prefix, each.tenant) for each in self.credentials for prefix in each.label_prefixes}
        )
        # Sorted, all that start with a prefix follow it directly.
        roots: list[tuple[str, str]] = []
        for prefix, tenant in prefixes:
            if not (roots and prefix.startswith(roots[-1][0]) and tenant == roots[-1][1]):
                roots.append((prefix, tenant))
        for (short, one), (long, other) in pairwise(roots):
            if long.startswith(short):
                raise ValueError(f"{one}'s label prefix {short!r} covers {other}'s {long!r}")
        self.evidence_shares("host")
        self.evidence_shares("attestor")
        return self

    def evidence_shares(self, service: Service) -> dict[str, float]:
        """By tenant. Those without a stated percentage divide the rest equally."""
        percents: dict[str, int] = {}
        for each in self.credentials:
            if service in each.services:
                percents[each.tenant] = max(percents.get(each.tenant, 0), each.evidence_percent or 0)
        rest, unstated = 100 - sum(percents.values()), list(percents.values()).count(0)
        if rest < bool(unstated):
            raise ValueError("the tenants' evidence percentages exceed 100, or leave one of them nothing")
        return {tenant: (percent or rest / unstated) / 100 for tenant, percent in percents.items()}


NOBODY = AccessFile(version=1, credentials=())


def make_credential(**fields: Any) -> Credential:
    try:
        return Credential(**fields)
    except ValidationError as errors:
        raise _first(errors, "") from None


def read_access(path: Path) -> AccessFile:
    try:
        return AccessFile.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except FileNotFoundError:
        raise invalid(f"there is no access file {path}: make one with `pakt access init`") from None
    except OSError as error:
        raise invalid(f"cannot read the access file {path}: {error.strerror}") from None
    except ValidationError as errors:
        raise _first(errors, f"{path}: ") from None


@dataclass
class Draft:
    credentials: list[Credential]
    account_revocations: dict[bytes, int]


@contextmanager
def editing(path: Path, *, create: bool = False) -> Iterator[Draft]:
    """Saves the draft on leaving. Editors take turns, lest an issue undo a revocation."""
    path = path.resolve()
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(directory, fcntl.LOCK_EX)
        saved = NOBODY if create and not path.exists() else read_access(path)
        draft = Draft(list(saved.credentials), dict(saved.account_revocations))
        yield draft
        try:
            edited = AccessFile(
                version=1, credentials=tuple(draft.credentials), account_revocations=draft.account_revocations
            )
        except ValidationError as errors:
            raise _first(errors, "") from None
        before = path.stat() if path.exists() else os.fstat(directory)
        write_secret(
            path, edited.model_dump_json(indent=1, exclude_defaults=True).encode() + b"\n", replace=True
        )
        if os.geteuid() == 0:  # or the service could no longer read it
            os.chown(path, before.st_uid, before.st_gid)
    finally:
        os.close(directory)


def _first(errors: ValidationError, prefix: str) -> Fault:
    error = errors.errors()[0]
    where = ".".join(map(str, error["loc"]))
    return invalid(f"{prefix}{where}{': ' * bool(where)}{error['msg'].removeprefix('Value error, ')}")
