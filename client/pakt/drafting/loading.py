"""Finding the draft that a template's name, a file or some JSON stands for."""

import os
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pakt.drafting.agent_config import config_to_draft, resolve_markets
from pakt.drafting.drafts import parse_draft
from pakt.drafting.names import WELL_KNOWN
from pakt.drafting.templates import TEMPLATES, template
from pakt.drafting.values import Json
from pakt.inputs import read_json
from pakt_proto.faults import invalid
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET

if TYPE_CHECKING:
    from pakt.drafting.registry import Registry


class Source(NamedTuple):
    draft: Json
    # Only a draft comes with keys of its own.
    origin: Literal["template", "config", "draft"]


def load_draft(file_or_template: str, registry: "Registry | None" = None) -> Json:
    """A template's name wins over a file's: write ./balanced for the file. "-" is stdin."""
    return load_source(file_or_template, registry).draft


def load_source(file_or_template: str, registry: "Registry | None" = None) -> Source:
    if file_or_template in TEMPLATES:
        return Source(_template_on(file_or_template, registry), "template")
    if file_or_template != "-" and not os.path.exists(file_or_template):
        raise invalid(f"{file_or_template} is neither a file nor a template ({', '.join(TEMPLATES)})")
    return source_of(read_json(file_or_template), registry)


def source_of(value: Any, registry: "Registry | None" = None) -> Source:
    """From the decoded JSON of a draft, a review bundle or an agent config."""
    if not isinstance(value, dict):
        raise invalid("a draft or agent config must be a JSON object")
    if "canonical_ssz" in value and "draft" in value:
        # A review bundle, whose other fields all follow from its draft.
        parse_draft(value["draft"])
        return Source(value["draft"], "draft")
    # With a version it is a draft that lacks its constraints, and is told so.
    if "constraints" in value or "version" in value:
        parse_draft(value)
        return Source(value, "draft")
    return Source(config_to_draft(value, registry), "config")


def _template_on(name: str, registry: "Registry | None") -> Json:
    """Templates hold mainnet's ids, which mean other assets on testnet."""
    draft = template(name)
    on_testnet = registry and registry.chain != CHAIN_HYPERLIQUID_MAINNET
    if on_testnet and parse_draft(draft).policy().chain == CHAIN_HYPERLIQUID_MAINNET:
        entry = next(entry for entry in draft["constraints"] if entry["kind"] == "allowed_assets")
        markets = [WELL_KNOWN[CHAIN_HYPERLIQUID_MAINNET][ref["asset"]["index"]] for ref in entry["assets"]]
        entry["assets"] = resolve_markets(markets, registry, f"{name}'s assets")
    return draft
