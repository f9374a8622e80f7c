"""How a client reaches a service: the same five settings in a profile, a config and a command line."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pakt_proto.faults import invalid

if TYPE_CHECKING:
    from pakt_proto.rpc.client import Endpoint

# Each is a file. The fifth setting is the token itself, which no command line takes.
FILE_SETTINGS = {
    "ca": "PEM authority of the {}'s certificate (default: the public ones)",
    "certificate": "PEM client certificate, for mutual TLS with the {}",
    "key": "that certificate's PEM key",
    "token_file": "holds the token for the {}",
}


def make_endpoint(
    address: str,
    *,
    ca: str | Path | None = None,
    certificate: str | Path | None = None,
    key: str | Path | None = None,
    token_file: str | Path | None = None,
    token: str | None = None,
) -> Endpoint:
    from pakt_proto.rpc.client import Endpoint

    if bool(certificate) != bool(key):
        raise invalid(f"the client certificate and key for {address} go together")
    if token and token_file:
        raise invalid(f"there is both a token and a token file for {address}: keep one")
    try:
        if token_file:
            token = Path(token_file).read_text("utf-8-sig", errors="replace").strip()
        if not (ca or key):
            return Endpoint(address, token=token)
        from pakt_proto.rpc import tls

        key_pair = tls.read_key_pair(Path(key), Path(certificate)) if key and certificate else None
        return Endpoint(address, tls.read_certificates(Path(ca)) if ca else None, key_pair, token)
    except OSError as error:
        raise invalid(f"cannot read {error.filename}: {error.strerror}") from None


class EndpointOptions:
    """`EndpointOptions("witness")` stands for --witness, --witness-ca and so on, and $PAKT_WITNESS_TOKEN."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._attribute = name.replace("-", "_")

    def add_to(
        self, parser: argparse.ArgumentParser, *, required: bool = False, help: str | None = None
    ) -> None:
        parser.add_argument(f"--{self._name}", required=required, metavar="HOST:PORT", help=help)
        for setting, meaning in FILE_SETTINGS.items():
            flag = f"--{self._name}-{setting.replace('_', '-')}"
            parser.add_argument(flag, type=Path, metavar="FILE", help=meaning.format(self._name))

    def endpoint(self, args: argparse.Namespace) -> Endpoint | None:
        """None if no address was given."""
        address = getattr(args, self._attribute)
        if address is None:
            return None
        files = {setting: getattr(args, f"{self._attribute}_{setting}") for setting in FILE_SETTINGS}
        token = (
            None if files["token_file"] else os.environ.get(f"PAKT_{self._attribute.upper()}_TOKEN") or None
        )
        return make_endpoint(address, token=token, **files)
