"""A draft's JSON to a Pakt, and back. Each kind's model comes from its layout in the enclave."""

import dataclasses
import json
from difflib import get_close_matches
from functools import cache
from typing import Any

from pydantic import Field, create_model

from pakt.drafting.bitcoin import PLACEHOLDER_RECIPIENT, is_mainnet_address
from pakt.drafting.values import (
    CHAINS,
    AssetRef,
    ChainRef,
    Json,
    annotation,
    asset_ref,
    json_integer,
    to_json,
)
from pakt.inputs import BigInteger, Strict, validate
from pakt_enclave import fields
from pakt_enclave.artifact import ssz
from pakt_enclave.artifact.pakt import MAX_CONSTRAINTS, VERSION, Pakt
from pakt_enclave.constraints.base import Constraint
from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_enclave.constraints.ethereum import BitcoinRecipients
from pakt_enclave.constraints.guards import AllowedAssets
from pakt_proto.faults import invalid

Kind = type[Constraint[Any]]


class _Draft(Strict):
    version: int
    valid_until: BigInteger
    constraints: list[Any] = Field(max_length=MAX_CONSTRAINTS)


class _AnyAsset(Strict):
    kind: str
    assets: str
    chain: ChainRef = Field(default_factory=lambda: ChainRef(kind="hyperliquid_mainnet"))


def compile_draft(draft: Json) -> tuple[Pakt, ssz.Artifact]:
    """The Pakt, with its canonical bytes and root. Raises invalid_request, naming the field at fault."""
    pakt = parse_draft(draft)
    return pakt, ssz.encode(pakt)


def parse_draft(draft: Json) -> Pakt:
    parsed = validate(_Draft, draft)
    if parsed.version != VERSION:
        raise invalid(f"version: must be {VERSION}")
    constraints = [_constraint(entry, f"constraints[{i}]") for i, entry in enumerate(parsed.constraints)]
    return Pakt.of(parsed.valid_until, constraints)


def to_draft(pakt: Pakt) -> Json:
    """In canonical order, with integers that JavaScript would corrupt as decimal strings."""
    return {
        "version": VERSION,
        "valid_until": json_integer(pakt.valid_until),
        "constraints": [_entry(constraint) for constraint in pakt.constraints],
    }


def _constraint(entry: Any, where: str) -> Constraint[Any]:
    kind = _kind_of(entry, where)
    if kind is AllowedAssets and isinstance(entry.get("assets"), str):
        anywhere = validate(_AnyAsset, entry, where)
        if anywhere.assets != "any":
            raise invalid(f'{where}.assets: must be a list of assets, or "any"')
        return AllowedAssets(CHAINS[anywhere.chain.kind], ())
    if "scope" in entry and not kind.scopable:
        raise invalid(f"{where}.scope: {kind.kind} cannot be scoped to an asset")
    parsed = validate(_model(kind.number), entry, where)
    values = {
        name: _checked(field, getattr(parsed, name), f"{where}.{name}")
        for name, field in _written(kind).items()
    }
    if kind is AllowedAssets:
        values["any_on_chain"] = 0
    for address in values["addresses"] if kind is BitcoinRecipients else ():
        if address != PLACEHOLDER_RECIPIENT and not is_mainnet_address(address):
            raise invalid(
                f"{where}.addresses: {address} is mistyped, or is not a Bitcoin mainnet address"
                " (one that starts with bc1 is written in lower case)"
            )
    scope = getattr(parsed, "scope", None)
    return kind(**values, scope=scope and _checked(fields.AssetField(), scope, f"{where}.scope"))


def _kind_of(entry: Any, where: str) -> Kind:
    if not isinstance(entry, dict):
        raise invalid(f"{where}: must be a JSON object")
    name, kinds = entry.get("kind"), {kind.kind: kind for kind in BY_NUMBER.values()}
    if not isinstance(name, str):
        raise invalid(f"{where}.kind: required, as a string")
    if name not in kinds:
        guess = "".join(f"; did you mean {near}?" for near in get_close_matches(name[:64], kinds, n=1))
        raise invalid(f"{where}.kind: {json.dumps(name[:64])} is unknown{guess}")
    return kinds[name]


def _written(kind: Kind) -> dict[str, fields.Field]:
    """A draft says `"assets": "any"` instead of naming any_on_chain."""
    return {name: field for name, field in kind.layout.items() if name != "any_on_chain"}


@cache
def _model(number: int) -> type[Strict]:
    kind = BY_NUMBER[number]
    defaults = {
        field.name: field.default
        for field in dataclasses.fields(kind)
        if field.default is not dataclasses.MISSING
    }
    members: Json = {
        name: (annotation(field), defaults.get(name, ...)) for name, field in _written(kind).items()
    }
    if kind.scopable:
        members["scope"] = (AssetRef | None, None)
    return create_model(kind.__name__, __base__=Strict, kind=(str, ...), **members)


def _checked(field: fields.Field, value: Any, where: str) -> Any:
    if isinstance(field, fields.SetOf):
        value = tuple(sorted(_checked(field.item, item, f"{where}[{i}]") for i, item in enumerate(value)))
    field.validate(value, f"{where}:")
    return value


def _entry(constraint: Constraint[Any]) -> Json:
    entry: Json = {"kind": constraint.kind}
    if isinstance(constraint, AllowedAssets) and constraint.any_on_chain:
        return entry | {"assets": "any", "chain": {"kind": fields.chain_name(constraint.any_on_chain)}}
    if constraint.scope:
        entry["scope"] = asset_ref(*constraint.scope)
    layout = _written(type(constraint))
    return entry | {name: to_json(field, getattr(constraint, name)) for name, field in layout.items()}
