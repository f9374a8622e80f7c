"""Reading JSON that people and agents write: strictly, and with one line about what is wrong."""

import sys
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from pakt_proto.faults import invalid
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.nesting import DuplicateKey, TooDeep, load_json

ModelT = TypeVar("ModelT", bound=BaseModel)
_MAX_DEPTH = 32


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _integer_or_digits(value: Any) -> Any:
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 20
    return int(value) if is_digits else value


# JavaScript corrupts large numbers, so these may be written as decimal strings.
BigInteger = Annotated[int, Field(ge=0, lt=2**64), BeforeValidator(_integer_or_digits)]


def read_json(source: str | Path) -> Any:
    """Reads a file, or stdin for "-"."""
    name = "stdin" if source == "-" else str(source)
    try:
        with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as file:
            data = file.read(MAX_REQUEST_BYTES + 1)
    except OSError as error:
        raise invalid(f"cannot read {name}: {error.strerror}") from None
    return parse_json(data, name)


def parse_json(data: bytes | str, name: str) -> Any:
    """No duplicate keys and no NaN. Bytes may start with a byte-order mark."""
    if len(data) > MAX_REQUEST_BYTES:
        raise invalid(f"{name} is over the limit of {MAX_REQUEST_BYTES} bytes")
    try:
        return load_json(data, strict=True, max_depth=_MAX_DEPTH)
    except DuplicateKey as error:
        raise invalid(f"{name} has {error}") from None
    except TooDeep:
        raise invalid(f"{name} is nested more than {_MAX_DEPTH} deep") from None
    except ValueError as error:
        raise invalid(f"{name} is not valid JSON: {error}") from None


def has_wrong_checksum(address: str) -> bool:
    """EIP-55: an Ethereum address in mixed case carries a checksum. This takes one without its 0x."""
    if address in (address.lower(), address.upper()):
        return False
    from eth_utils.address import is_checksum_address  # Slow to import.

    return not is_checksum_address("0x" + address)


def validate(model: type[ModelT], value: Any, where: str = "") -> ModelT:
    """Raises invalid_request, naming the first field at fault by its path below `where`."""
    try:
        return model.model_validate(value)
    except ValidationError as errors:
        # A misspelt field is both unknown and missing, and the unknown one says more.
        error = min(errors.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = where + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
        problem = {
            "extra_forbidden": "unknown field",
            "missing": "required",
            "model_type": "must be a JSON object",
        }.get(error["type"], error["msg"].removeprefix("Value error, "))
        raise invalid(f"{path.lstrip('.') or 'the input'}: {problem}") from None


def _from_hex(value: Any) -> Any:
    try:
        return bytes.fromhex(value.removeprefix("0x")) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("must be hex, with two digits to a byte") from None


# Hex in JSON, with or without 0x, and bytes in Python.
Hex = Annotated[
    bytes, BeforeValidator(_from_hex), PlainSerializer(lambda value: "0x" + value.hex(), when_used="json")
]
Address = Annotated[Hex, Field(min_length=20, max_length=20)]
Bytes32 = Annotated[Hex, Field(min_length=32, max_length=32)]
PublicKey = Annotated[Hex, Field(min_length=33, max_length=33)]
