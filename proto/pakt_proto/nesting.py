"""JSON from outside the process, with a limit on nesting of its own.

py_ecc and py-evm raise Python's recursion limit on import, after which `json` overflows the C stack.
pydantic's parser stops at MAX_NESTING whatever that limit is, so a service's reply goes straight to it.
"""

import json
from collections import Counter
from typing import Any, NoReturn

from pydantic_core import from_json

from pakt_proto.limits import MAX_NESTING


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested more than {limit} deep")


class DuplicateKey(ValueError):
    pass


def load_json(data: bytes | str, *, strict: bool = False, max_depth: int = MAX_NESTING) -> Any:
    """As `json.loads`, which allows bytes a byte-order mark. `strict` refuses a repeated key, and NaN."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    if has_many_brackets(text):
        try:
            from_json(text.encode(errors="replace"))
        except ValueError as error:
            raise (TooDeep(max_depth) if "recursion limit" in str(error) else error) from None
    value = (_STRICT if strict else _PLAIN).decode(text)
    if max_depth < MAX_NESTING and _is_deeper(value, max_depth):
        raise TooDeep(max_depth)
    return value


def has_many_brackets(text: str) -> bool:
    """Without that many, neither JSON nor TOML can nest too deep."""
    return text.count("[") + text.count("{") > MAX_NESTING


def _is_deeper(value: Any, depth: int) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(depth == 0 or _is_deeper(child, depth - 1) for child in children)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise DuplicateKey(f"the key {json.dumps(key)} twice")
    return fields


def _no_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


_PLAIN = json.JSONDecoder()
_STRICT = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=_no_constant)
