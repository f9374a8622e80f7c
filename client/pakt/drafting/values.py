"""How each type of constraint field is written in a draft, in both directions."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PlainValidator

from pakt.inputs import BigInteger, Strict, has_wrong_checksum
from pakt_enclave import fields
from pakt_enclave.fields import ALL_CHAINS, Asset, AssetId, chain_name

Json = dict[str, Any]
CHAINS = {chain_name(chain): chain for chain in sorted(ALL_CHAINS)}
_LARGEST_JAVASCRIPT_INTEGER = 2**53 - 1


def _hex(value: Any, length: int) -> bytes:
    if not (isinstance(value, str) and re.fullmatch(f"0x[0-9a-fA-F]{{{2 * length}}}", value)):
        raise ValueError(f"must be 0x and {2 * length} hex digits")
    return bytes.fromhex(value[2:])


def _address(value: Any) -> bytes:
    address = _hex(value, 20)
    if has_wrong_checksum(value[2:]):
        raise ValueError("its mixed case is not a valid EIP-55 checksum, so it may be mistyped")
    return address


def _chain(name: str) -> str:
    if name not in CHAINS:
        raise ValueError(f"must be {' or '.join(CHAINS)}")
    return name


Address = Annotated[bytes, PlainValidator(_address)]
PublicKey = Annotated[bytes, PlainValidator(lambda value: _hex(value, 33))]


class ChainRef(Strict):
    kind: Annotated[str, AfterValidator(_chain)]


class _AssetId(Strict):
    kind: Literal["venue_index", "erc20"]
    index: int | None = None
    address: Address | None = None


class _Oracle(Strict):
    kind: Literal["hyperliquid_mark", "chainlink"]


class _AssetRef(Strict):
    chain: ChainRef
    asset: _AssetId
    oracle: _Oracle


def _asset(ref: _AssetRef) -> Asset:
    kind = ref.asset.kind
    field, oracle = ("index", "hyperliquid_mark") if kind == "venue_index" else ("address", "chainlink")
    identifier = getattr(ref.asset, field)
    if identifier is None or ref.asset.model_fields_set != {"kind", field}:
        raise ValueError(f"an asset of kind {kind} has one other field, {field}")
    if ref.oracle.kind != oracle:
        raise ValueError(f"an asset of kind {kind} takes the oracle {oracle}")
    return Asset(CHAINS[ref.chain.kind], identifier)


AssetRef = Annotated[_AssetRef, AfterValidator(_asset)]


def asset_ref(chain: int, identifier: AssetId) -> Json:
    if isinstance(identifier, int):
        asset, oracle = {"kind": "venue_index", "index": identifier}, "hyperliquid_mark"
    else:
        asset, oracle = {"kind": "erc20", "address": f"0x{identifier.hex()}"}, "chainlink"
    return {"chain": {"kind": chain_name(chain)}, "asset": asset, "oracle": {"kind": oracle}}


def annotation(field: fields.Field) -> Any:
    """The pydantic type that reads the field's JSON. The field itself then judges the value."""
    match field:
        case fields.Uint(bits=bits):
            return BigInteger if bits == 64 else int
        case fields.AddressField(optional=optional):
            return Address | None if optional else Address
        case fields.PublicKeyField():
            return PublicKey
        case fields.Choice() | fields.Text():
            return str
        case fields.AssetField():
            return AssetRef
        case fields.SetOf(item=item):
            return list.__class_getitem__(annotation(item))
    raise TypeError(field)


def to_json(field: fields.Field, value: Any) -> Any:
    match field:
        case fields.Uint():
            return json_integer(value)
        case fields.AssetField():
            return asset_ref(*value)
        case fields.SetOf(item=item):
            return [to_json(item, each) for each in value]
    return f"0x{value.hex()}" if isinstance(value, bytes) else value


def json_integer(value: int) -> int | str:
    return value if value <= _LARGEST_JAVASCRIPT_INTEGER else str(value)
