"""The options that `pakt deployment`'s actions share, and what is built from them."""

import argparse
import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeAlias

from pakt_host.home import Home
from pakt_proto.faults import invalid
from pakt_proto.rpc.client import RemoteWitness, dial_witness
from pakt_service.endpoints import EndpointOptions

Actions: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Report = tuple[dict[str, Any], str]
HOST, WITNESS = EndpointOptions("host"), EndpointOptions("witness")


def add_action(
    actions: Actions, name: str, action: Callable[[argparse.Namespace], Report], summary: str
) -> argparse.ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=action)
    return parser


def hex_bytes(size: int) -> Callable[[str], bytes]:
    def parse(text: str) -> bytes:
        with suppress(ValueError):
            if len(value := bytes.fromhex(text.removeprefix("0x"))) == size:
                return value
        raise argparse.ArgumentTypeError(f"must be {size} bytes in hex")

    return parse


def add_deployment_id(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--deployment-id", type=hex_bytes(32), required=True, metavar="HEX")


def add_home(parser: argparse.ArgumentParser, holds: str, *, new: bool = False) -> None:
    """A new directory is simulated only when asked. An existing one says for itself what it is."""
    parser.add_argument("--dir", dest="directory", type=Path, required=True, metavar="DIR", help=holds)
    kind = parser.add_mutually_exclusive_group(required=new)
    kind.add_argument("--enclave-build", type=Path, metavar="DIR", help="the output of `make enclave`")
    kind.add_argument("--simulated", action="store_true", help="no SGX, and no protection")
    parser.add_argument("--gramine", action="store_true", help="run a simulated enclave under gramine-direct")
    if new:
        parser.add_argument(
            "--simulated-measurement",
            type=hex_bytes(32),
            metavar="HEX",
            help="what a simulated enclave reports, to rehearse an upgrade",
        )


def home_of(args: argparse.Namespace) -> Home:
    if args.enclave_build and (args.gramine or getattr(args, "simulated_measurement", None)):
        raise invalid("--gramine and --simulated-measurement are for simulated enclaves, not --enclave-build")
    return Home(args.directory, args.enclave_build, args.gramine)


def add_witness(parser: argparse.ArgumentParser) -> None:
    WITNESS.add_to(parser, required=True)


def witness_of(args: argparse.Namespace) -> closing[RemoteWitness]:
    return closing(dial_witness(WITNESS.endpoint(args), timeout_secs=30))


def require_new_file(path: Path) -> None:
    """Checked before the work that the file is to record."""
    if os.path.lexists(path):
        raise invalid(f"{path} already exists")
    if not path.parent.is_dir():
        raise invalid(f"{path.parent} is not a directory")
