"""Canonical SSZ. It is slow, so it runs at drafting and activation only."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from remerkleable import basic
from remerkleable.byte_arrays import ByteList, ByteVector
from remerkleable.complex import Container, List

from pakt_enclave import fields
from pakt_enclave.artifact.pakt import MAX_CONSTRAINTS, VERSION, Pakt
from pakt_enclave.constraints.base import Constraint
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.fields import Asset
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import MAX_PAKT_BYTES


def _container(name: str, /, **members: Any) -> Any:
    return type(name, (Container,), {"__annotations__": members})


_ASSET = _container("Asset", chain=basic.uint8, kind=basic.uint8, id=ByteList[32], oracle=basic.uint8)
_CONSTRAINT = _container("Constraint", kind=basic.uint16, scope=ByteList[128], params=ByteList[65536])
_PAKT = _container(
    "Pakt", version=basic.uint16, valid_until=basic.uint64, constraints=List[_CONSTRAINT, MAX_CONSTRAINTS]
)
_VENUE_INDEX, _ERC20 = 1, 2
_HYPERLIQUID_MARK, _CHAINLINK = 1, 2
# A provider's accounts mostly share every constraint but their keys.
_KEPT_CONSTRAINTS = 32


class Artifact(NamedTuple):
    canonical_ssz: bytes
    root: bytes


def encode(pakt: Pakt) -> Artifact:
    constraints = [_constraint_view(constraint) for constraint in pakt.constraints]
    view = _PAKT(version=VERSION, valid_until=pakt.valid_until, constraints=constraints)
    return Artifact(_within_limit(view.encode_bytes()), bytes(view.hash_tree_root()))


def decode(data: bytes) -> tuple[Pakt, bytes]:
    """The Pakt and its root. Only bytes that re-encode to themselves are accepted."""
    try:
        view = _PAKT.decode_bytes(_within_limit(data))
        if view.version != VERSION:
            raise invalid(f"Pakt version {view.version} is unknown")
        valid_until = int(view.valid_until)
        encoded = [(int(c.kind), bytes(c.scope), bytes(c.params)) for c in view.constraints]
        _refuse_repeats(encoded)
        constraints = [_decode_constraint(*each) for each in encoded]
    except Fault:
        raise
    except Exception:  # remerkleable raises bare Exception
        raise invalid("canonical_ssz is not the SSZ encoding of a Pakt") from None
    pakt = Pakt.of(valid_until, constraints)
    artifact = encode(pakt)
    if artifact.canonical_ssz != data:
        raise invalid("canonical_ssz is not canonical: it does not re-encode to itself")
    return pakt, artifact.root


def _refuse_repeats(encoded: list[tuple[int, bytes, bytes]]) -> None:
    """Long lists are slow to decode, and only kinds that cannot be scoped have them: one of each is enough."""
    for number, count in Counter(number for number, _, _ in encoded).items():
        if count > 1 and number in BY_NUMBER and not BY_NUMBER[number].scopable:
            raise invalid(f"{BY_NUMBER[number].kind} appears twice")


def _within_limit(data: bytes) -> bytes:
    if len(data) > MAX_PAKT_BYTES:
        raise invalid(f"the Pakt is {len(data)} bytes, over the limit of {MAX_PAKT_BYTES}")
    return data


@dataclass(frozen=True)
class _Codec:
    view_type: Any
    to_view: Callable[[Any], Any]
    from_view: Callable[[Any], Any]


def _codec(field: fields.Field) -> _Codec:
    match field:
        case fields.Uint(bits=bits):
            return _Codec(getattr(basic, f"uint{bits}"), int, int)
        case fields.AddressField(optional=True):
            return _Codec(
                List[ByteVector[20], 1],
                lambda value: [value] if value else [],
                lambda view: bytes(view[0]) if len(view) else None,
            )
        case fields.AddressField():
            return _Codec(ByteVector[20], bytes, bytes)
        case fields.PublicKeyField():
            return _Codec(ByteVector[33], bytes, bytes)
        case fields.Choice(names=names):
            return _Codec(
                basic.uint8, lambda value: names.index(value) + 1, lambda view: names[int(view) - 1]
            )
        case fields.Text(max_length=length):
            return _Codec(ByteList[length], str.encode, lambda view: bytes(view).decode())
        case fields.AssetField():
            return _Codec(_ASSET, _asset_view, _asset_of)
        case fields.SetOf():
            item = _codec(field.item)
            return _Codec(
                List[item.view_type, field.limit],
                lambda values: [item.to_view(value) for value in values],
                lambda views: tuple(item.from_view(view) for view in views),
            )
    raise TypeError(field)


@cache
def _layout(number: int) -> tuple[Any, dict[str, _Codec]]:
    codecs = {name: _codec(field) for name, field in BY_NUMBER[number].layout.items()}
    members = {name: codec.view_type for name, codec in codecs.items()}
    # SSZ has no empty container, so a kind without fields has empty params.
    return _container("Params", **members) if members else None, codecs


@lru_cache(_KEPT_CONSTRAINTS)
def _constraint_view(constraint: Constraint[Any]) -> Any:
    scope = _asset_view(constraint.scope).encode_bytes() if constraint.scope else b""
    return _CONSTRAINT(kind=constraint.number, scope=scope, params=_encode_params(constraint))


def _encode_params(constraint: Constraint[Any]) -> bytes:
    params, codecs = _layout(constraint.number)
    values = {name: codec.to_view(getattr(constraint, name)) for name, codec in codecs.items()}
    return params(**values).encode_bytes() if params else b""


@lru_cache(_KEPT_CONSTRAINTS)
def _decode_constraint(number: int, encoded_scope: bytes, encoded_params: bytes) -> Constraint[Any]:
    if number not in BY_NUMBER:
        raise invalid(f"constraint kind {number} is unknown")
    params, codecs = _layout(number)
    decoded = params.decode_bytes(encoded_params) if params else None
    values = {name: codec.from_view(getattr(decoded, name)) for name, codec in codecs.items()}
    scope = _asset_of(_ASSET.decode_bytes(encoded_scope)) if encoded_scope else None
    return BY_NUMBER[number](**values, scope=scope)


def _asset_view(asset: tuple[int, fields.AssetId]) -> Any:
    chain, identifier = asset
    if isinstance(identifier, int):
        # Big-endian, so that assets sort the same as bytes and as numbers.
        return _ASSET(
            chain=chain, kind=_VENUE_INDEX, id=identifier.to_bytes(4, "big"), oracle=_HYPERLIQUID_MARK
        )
    return _ASSET(chain=chain, kind=_ERC20, id=identifier, oracle=_CHAINLINK)


def _asset_of(view: Any) -> Asset:
    identifier = bytes(view.id)
    return Asset(
        int(view.chain), int.from_bytes(identifier, "big") if view.kind == _VENUE_INDEX else identifier
    )
