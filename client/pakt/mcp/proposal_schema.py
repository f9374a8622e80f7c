"""The input schema of a proposal, from the models that check it."""

from typing import Any

from pakt.intents import MODELS
from pakt.mcp.tools import Json

PAKT_ROOT = {"type": "string", "minLength": 64, "maxLength": 64, "pattern": "^[0-9a-f]{64}$"}


def proposal_schema() -> Json:
    """Agents are written against it, so it may come to accept more, but never less."""
    schemas = [MODELS[kind].model_json_schema() for kind in sorted(MODELS)]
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
