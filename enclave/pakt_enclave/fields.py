"""The types that a constraint's fields may have. Each says which values are valid."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pakt_proto.faults import invalid, require_length
from pakt_proto.signing import parse_public_key
from pakt_proto.v1.common_pb2 import (
    CHAIN_ETHEREUM_MAINNET,
    CHAIN_HYPERLIQUID_MAINNET,
    CHAIN_HYPERLIQUID_TESTNET,
    Chain,
)

HYPERLIQUID = frozenset({CHAIN_HYPERLIQUID_MAINNET, CHAIN_HYPERLIQUID_TESTNET})
ETHEREUM = frozenset({CHAIN_ETHEREUM_MAINNET})
ALL_CHAINS = HYPERLIQUID | ETHEREUM

AssetId = int | bytes


def chain_name(chain: int) -> str:
    return Chain.DESCRIPTOR.values_by_number[chain].name.removeprefix("CHAIN_").lower()


class Asset(NamedTuple):
    """A venue index priced by the venue's mark, or an ERC-20 address priced by Chainlink."""

    chain: int
    id: AssetId


def asset_label(asset: AssetId) -> str:
    return f"asset {asset}" if isinstance(asset, int) else f"token 0x{asset.hex()}"


class Field:
    def validate(self, value: Any, name: str) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Uint(Field):
    bits: int
    low: int = 0
    high: int | None = None

    def validate(self, value: int, name: str) -> None:
        high = 2**self.bits - 1 if self.high is None else self.high
        if not self.low <= value <= high:
            raise invalid(f"{name} must be from {self.low} to {high}, not {value}")


@dataclass(frozen=True)
class AddressField(Field):
    optional: bool = False

    def validate(self, value: bytes | None, name: str) -> None:
        if value is not None and not any(require_length(value, 20, name)):
            raise invalid(f"{name} must not be the zero address")


class PublicKeyField(Field):
    def validate(self, value: bytes, name: str) -> None:
        parse_public_key(value, name)


@dataclass(frozen=True)
class Choice(Field):
    """Encoded as its position in `names`, from 1. Names are alphabetical, so both orders agree."""

    names: tuple[str, ...]

    def validate(self, value: str, name: str) -> None:
        if value not in self.names:
            raise invalid(f"{name} must be {' or '.join(self.names)}")


@dataclass(frozen=True)
class Text(Field):
    max_length: int

    def validate(self, value: str, name: str) -> None:
        if not (0 < len(value) <= self.max_length and value.isascii() and value.isalnum()):
            raise invalid(f"{name} must be 1 to {self.max_length} ASCII letters and digits")


class AssetField(Field):
    def validate(self, value: tuple[int, AssetId], name: str) -> None:
        chain, identifier = value
        if chain in HYPERLIQUID and isinstance(identifier, int):
            Uint(32).validate(identifier, name)
        elif chain in ETHEREUM and isinstance(identifier, bytes):
            AddressField().validate(identifier, name)
        else:
            raise invalid(f"{name} must be a venue index on Hyperliquid, or an ERC-20 token on Ethereum")


@dataclass(frozen=True)
class SetOf(Field):
    """A tuple in ascending order."""

    item: Field
    limit: int
    may_be_empty: bool = False

    def validate(self, value: tuple[Any, ...], name: str) -> None:
        if not (value or self.may_be_empty) or len(value) > self.limit:
            raise invalid(f"{name} must hold 1 to {self.limit} entries, not {len(value)}")
        for item in value:
            self.item.validate(item, name)
        if len(set(value)) != len(value):
            raise invalid(f"{name} holds a duplicate")
        if list(value) != sorted(value):
            raise invalid(f"{name} must be sorted")


Uint32 = Annotated[int, Uint(32)]
Uint64 = Annotated[int, Uint(64)]
Address = Annotated[bytes, AddressField()]
PublicKey = Annotated[bytes, PublicKeyField()]
