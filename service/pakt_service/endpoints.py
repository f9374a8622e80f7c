"""How a client reaches a service: the same five settings in a profile, a config and a command line."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pakt_proto.faults import invalid
from pakt_proto.files import read_short_text

if TYPE_CHECKING:
    from pakt_proto.rpc.client import Endpoint

# How a token for one account starts. A tenant's does not.
ACCOUNT_TOKEN_PREFIX = "pakt_account1_"
# Each is a file. The fifth setting is the token itself, which no command line takes.
FILE_SETTINGS = {
    "ca": "PEM authority of the {}'s certificate (default: the public ones)",
    "certificate": "PEM client certificate, for mutual TLS with the {}",
    "certificate_key": "that certificate's PEM key",
    "token_file": "holds the token for the {}",
}


def make_endpoint(
    address: str,
    *,
    ca: str | Path | None = None,
    certificate: str | Path | None = None,
    certificate_key: str | Path | None = None,
    token_file: str | Path | None = None,
    token: str | None = None,
) -> Endpoint:
    from pakt_proto.rpc.client import Endpoint

    if bool(certificate) != bool(certificate_key):
        raise invalid(f"the client certificate and key for {address} go together")
    if token and token_file:
        raise invalid(f"there is both a token and a token file for {address}: keep one")
    try:
        if token_file:
            token = read_short_text(Path(token_file)).strip()
        if not (ca or certificate):
            return Endpoint(address, token=token)
        from pakt_service import tls

        key_pair = None
        if certificate and certificate_key:
            key_pair = tls.read_key_pair(Path(certificate_key), Path(certificate))
        return Endpoint(address, tls.read_certificates(Path(ca)) if ca else None, key_pair, token)
    except OSError as error:
        raise invalid(f"cannot read {error.filename}: {error.strerror}") from None


class EndpointOptions:
    """`EndpointOptions("witness")` stands for --witness, --witness-ca and so on, and $PAKT_WITNESS_TOKEN."""

    def __init__(self, name: str) -> None:
        self._name = name

    def add_to(
        self, parser: argparse._ActionsContainer, *, required: bool = False, help: str | None = None
    ) -> None:
        parser.add_argument(f"--{self._name}", required=required, metavar="HOST:PORT", help=help)
        for setting, meaning in FILE_SETTINGS.items():
            flag = f"--{self._name}-{setting.replace('_', '-')}"
            parser.add_argument(flag, type=Path, metavar="FILE", help=meaning.format(self._name))

    def files(self, args: argparse.Namespace) -> dict[str, str]:
        """Those that were given, as absolute paths."""
        paths = {setting: getattr(args, f"{self._name}_{setting}") for setting in FILE_SETTINGS}
        return {setting: str(path.absolute()) for setting, path in paths.items() if path}

    def endpoint(self, args: argparse.Namespace) -> Endpoint:
        access = self.files(args)
        if "token_file" not in access and (token := os.environ.get(f"PAKT_{self._name.upper()}_TOKEN")):
            access["token"] = token
        return make_endpoint(getattr(args, self._name), **access)
