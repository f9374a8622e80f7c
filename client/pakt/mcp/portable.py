"""JSON that survives real MCP clients.

They round integers above 2^53, and a model's API may refuse every tool over one such bound in a schema.
They also bend arguments: 3 arrives as 3.0 or "3", and an object as its JSON text.
"""

from decimal import Decimal
from typing import Any

from pakt.inputs import parse_json
from pakt.perps.records import text
from pakt_proto.faults import Fault

Json = dict[str, Any]
MAX_SAFE_INTEGER = 2**53 - 1
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# Deeper than any tool's arguments. What lies below is left for validation to refuse.
_MAX_DEPTH = 16
_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


def _is_unsafe(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) > MAX_SAFE_INTEGER


def schema(node: Any) -> Any:
    """Without the bounds that are too large to publish. Validation still applies them."""
    if isinstance(node, list):
        return [schema(item) for item in node]
    if isinstance(node, dict):
        return {key: schema(each) for key, each in node.items() if not (key in _BOUNDS and _is_unsafe(each))}
    return node


def result(value: Any) -> Any:
    """With each number that a client would round as a decimal string, which arguments may be too."""
    if isinstance(value, list | tuple):
        return [result(item) for item in value]
    if isinstance(value, dict):
        return {key: result(each) for key, each in value.items()}
    return str(int(value)) if _is_unsafe(value) else value


def straightened(value: Any, wanted: Json, depth: int = 0) -> Any:
    """In the type that the schema wants, wherever the value can mean only one thing."""
    if depth > _MAX_DEPTH:
        return value
    options = wanted.get("anyOf") or wanted.get("oneOf") or [wanted]
    value = _retyped(value, {option["type"] for option in options if "type" in option})
    shape: Json = next((option for option in options if _describes(option, value)), {})
    if isinstance(value, list):
        return [straightened(item, shape.get("items", {}), depth + 1) for item in value]
    if isinstance(value, dict):
        fields = shape.get("properties", {})
        return {key: straightened(each, fields.get(key, {}), depth + 1) for key, each in value.items()}
    return value


def _describes(option: Json, value: Any) -> bool:
    """Objects of several shapes are told apart by their `kind`."""
    if option.get("type") != _TYPE_NAMES.get(type(value)):
        return False
    kind = option.get("properties", {}).get("kind")
    return kind is None or kind.get("const") == value.get("kind")


def _retyped(value: Any, types: set[str]) -> Any:
    if type(value) is str and types:
        value = _from_text(value, types)
    # A larger one may have been rounded already.
    if type(value) is float and value.is_integer() and not _is_unsafe(value):
        value = int(value)
    if type(value) in (int, float) and not _is_unsafe(value) and types - {"null"} == {"string"}:
        return text(Decimal(str(value)))
    return value


def _from_text(value: str, types: set[str]) -> Any:
    if "object" in types and value.lstrip().startswith("{"):
        return parse_json(value, "an argument given as text")
    if "string" in types:
        return value
    try:
        return parse_json(value, "an argument given as text")
    except Fault:
        # Validation names the field.
        return value
