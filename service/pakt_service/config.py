"""A service's settings: from the TOML file, then the environment, then flags. No message quotes a value."""

import argparse
import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import MAX_NESTING, MAX_REQUEST_BYTES
from pakt_proto.nesting import has_many_brackets
from pakt_service.options import SECTIONS, Option

_EXPECTED = {
    "number": "a whole number of at most 18 digits",
    "switch": "true or false",
    "addresses": "HOST:PORT, or a list of them",
    "origins": "an origin, or a list of them",
}


def add_flags(parser: argparse.ArgumentParser, section: str) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=os.environ.get("PAKT_CONFIG") or None,
        metavar="FILE",
        help=f"TOML, with the options below under [{section}] (default: $PAKT_CONFIG)",
    )
    for option in SECTIONS[section]:
        if option.kind == "switch":
            parser.add_argument(_flag(option.key), action="store_const", const="true", help=option.help)
        elif option.kind != "secret":
            parser.add_argument(_flag(option.key), metavar=option.metavar, help=option.help)
    parser.epilog = f"PAKT_{section.upper()}_NAME overrides the file's key NAME, and a flag overrides both."
    # Or --attestor-token would be taken for --attestor-token-file, and the error would quote the token.
    parser.allow_abbrev = False


def load(args: argparse.Namespace, section: str, *required: str) -> dict[str, Any]:
    """Only the keys that were set."""
    options = {option.key: option for option in SECTIONS[section]}
    prefix = f"PAKT_{section.upper()}_"
    variables = {prefix + key.upper(): option for key, option in options.items()}
    from_environment = {}
    for name, text in os.environ.items():
        if name.startswith(prefix) and name not in variables:
            raise _unknown(f"the environment variable {name}", name, list(variables))
        if name in variables and text:
            from_environment[variables[name].key] = _from_text(variables[name], text, name)
    from_flags = {
        key: _from_text(option, given, _flag(key))
        for key, option in options.items()
        if (given := getattr(args, key, None)) is not None
    }
    values: dict[str, Any] = {}
    for layer in (_read(args.config).get(section, {}) if args.config else {}, from_environment, from_flags):
        # A token and a token file are two spellings of one setting.
        for key in layer:
            if key.endswith(("_token", "_token_file")):
                values.pop(key.removesuffix("_file"), None)
                values.pop(key.removesuffix("_file") + "_file", None)
        values |= layer
    for key in required:
        if key not in values:
            raise invalid(f"{_flag(key)} is required, or {key} under [{section}] in the --config file")
    return values


def _read(path: Path) -> dict[str, dict[str, Any]]:
    with path.open("rb") as file:
        data = file.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise invalid(f"{path} is over the limit of {MAX_REQUEST_BYTES} bytes")
    try:
        text = data.decode("utf-8-sig")
        if has_many_brackets(text):
            raise ValueError(f"it has over {MAX_NESTING} brackets")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise invalid(f"{path} is not UTF-8") from None
    except ValueError as error:
        raise invalid(f"{path} is not valid TOML: {error}") from None
    sections: dict[str, dict[str, Any]] = {}
    for section, table in document.items():
        if section not in SECTIONS or not isinstance(table, dict):
            raise invalid(f"{path}: {section} is not one of the sections [host], [attestor] and [api]")
        options = {option.key: option for option in SECTIONS[section]}
        values = sections[section] = {}
        for key, value in table.items():
            where = f"{path}: {section}.{key}"
            if key not in options:
                raise _unknown(where, key, list(options))
            values[key] = _checked(options[key], value, where)
            if options[key].kind == "path" or (key == "store" and "://" not in value):
                resolved = path.absolute().parent / value
                values[key] = str(resolved) if key == "store" else resolved
    return sections


def _from_text(option: Option, text: str, where: str) -> Any:
    value: Any = text
    if option.kind == "number" and re.fullmatch("[0-9]{1,18}", text):
        value = int(text)
    elif option.kind == "switch":
        value = {"true": True, "false": False}.get(text)
    return _checked(option, value, where)


def _checked(option: Option, value: Any, where: str) -> Any:
    kind = option.kind
    if kind == "number":
        valid = type(value) is int and 0 <= value < 10**18
    elif kind == "switch":
        valid = type(value) is bool
    elif kind in ("addresses", "origins"):
        value = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
        valid = isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)
    else:
        valid = isinstance(value, str) and bool(value) and "\0" not in value
    if option.choices and value not in option.choices:
        raise invalid(f"{where} must be one of {', '.join(option.choices)}")
    if not valid:
        raise invalid(f"{where} must be {_EXPECTED.get(kind, 'text, and not empty')}")
    return Path(value) if kind == "path" else value


def _unknown(where: str, name: str, known: list[str]) -> Fault:
    hint = "".join(f"; did you mean {match}?" for match in get_close_matches(name, known, 1))
    return invalid(f"{where} is not a setting{hint}")


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
