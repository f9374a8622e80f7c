"""Messages that were written for programs and terminals, as an owner should read them."""

import json
import re
from collections.abc import Callable

from pakt_enclave.constraints.coverage import BY_NUMBER
from pakt_proto.faults import Code, Fault

# Of constraints and of chains.
_NAMES = "|".join(
    [*(constraint.kind for constraint in BY_NUMBER.values()), r"(?:hyperliquid|ethereum)_\w+net"]
)
# Not as part of a path or a file's name.
_NAME = re.compile(rf"(?<![\w/])({_NAMES})(?![\w/]|\.\w)")
_FAULT_CODE = re.compile(rf"^({'|'.join(Code)}): ")
_ASSET = re.compile(r"\basset (\d+)\b")


def plain(text: str, name_of: Callable[[int], str] = "asset {}".format) -> str:
    """With limits in words, markets by name, and no fault code."""
    text = _NAME.sub(lambda name: name[0].replace("_", " "), _FAULT_CODE.sub("", text))
    return _ASSET.sub(lambda asset: name_of(int(asset[1])), text)


def problem_of(error: Exception) -> str:
    if isinstance(error, Fault):
        return plain(error.message)
    return "The pakt command met an error of its own."


def reported_result(text: str) -> str:
    """Programs report a JSON object, of which the plain values are shown. Other text is left as it is."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if not isinstance(document, dict | list):
        return text
    fields = document.items() if isinstance(document, dict) else ()
    parts = [f"{name}: {value}" for name, value in fields if value and isinstance(value, str | int | float)]
    return "; ".join(parts).replace("_", " ")
