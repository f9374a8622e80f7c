"""The input schemas of proposals, from the models that check them."""

from typing import Any

from pakt.intents import MODELS
from pakt.mcp.tools import Json

PAKT_ROOT = {"type": "string", "minLength": 64, "maxLength": 64, "pattern": "^[0-9a-f]{64}$"}


def published_schema() -> Json:
    """Fixed, since agents are written against it. The server takes more: all of `full_schema`."""
    schema = _schema_of(["prepared_erc20_approval", "prepared_gateway_order", "prepared_hyperliquid_order"])
    approving, ordering, _ = (each["properties"] for each in schema["properties"]["intent"]["oneOf"])
    approving["approval"]["properties"]["amount"]["minimum"] = 1
    # The models inherit their gas terms, which puts those first.
    for transaction in (approving["approval"], ordering["order"]["properties"]["transaction"]):
        transaction["required"].insert(0, transaction["required"].pop())
    return schema


def full_schema() -> Json:
    return _schema_of(sorted(MODELS))


def _schema_of(kinds: list[str]) -> Json:
    schemas = [MODELS[kind].model_json_schema() for kind in kinds]
    intents = [_plain(schema, schema.get("$defs", {})) for schema in schemas]
    return {
        "type": "object",
        "properties": {"pakt_root": PAKT_ROOT, "intent": {"oneOf": intents}},
        "required": ["pakt_root", "intent"],
        "additionalProperties": False,
    }


def _plain(node: Any, definitions: Json) -> Any:
    """Without references, which some clients cannot follow, or words that constrain nothing."""
    if isinstance(node, list):
        return [_plain(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "const" in node:
        return {"const": node["const"]}
    return {
        key: (
            {name: _plain(field, definitions) for name, field in value.items()}
            if key == "properties"
            else _plain(value, definitions)
        )
        for key, value in node.items()
        if key not in ("$defs", "title", "description")
    }
