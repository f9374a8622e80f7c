"""JSON from outside the process, with a limit on nesting of its own.

py_ecc and py-evm raise Python's recursion limit on import, after which `json` overflows the C stack.
pydantic's parser stops at MAX_NESTING whatever that limit is, so a service's reply goes straight to it.
"""

import json
from typing import Any

from pydantic_core import from_json

from pakt_proto.limits import MAX_NESTING

_PLAIN = json.JSONDecoder()


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MAX_NESTING} deep")


def load_json(data: bytes | str, decoder: json.JSONDecoder = _PLAIN) -> Any:
    """As `json.loads`, for a file that may have a byte-order mark, or a decoder with hooks."""
    text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    if has_many_brackets(text):
        try:
            from_json(text.encode(errors="replace"))
        except ValueError as error:
            raise (TooDeep() if "recursion limit" in str(error) else error) from None
    return decoder.decode(text)


def has_many_brackets(text: str) -> bool:
    """Without that many, neither JSON nor TOML can nest too deep."""
    return text.count("[") + text.count("{") > MAX_NESTING
