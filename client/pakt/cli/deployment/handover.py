"""`pakt deployment offer`, `donate`, `accept` and `handover`: moving the seed to another enclave."""

import argparse
from pathlib import Path
from typing import Literal

from pakt.cli.deployment.create import describe
from pakt.cli.deployment.options import (
    Actions,
    Report,
    add_action,
    add_deployment_id,
    add_home,
    add_witness,
    home_of,
    require_new_file,
    witness_of,
)
from pakt.inputs import Hex, Strict, read_json, validate
from pakt_attestation.pccs import PccsError, fetch_collateral
from pakt_enclave.platform.simulated import AUTHORITY_FILE, authority_of
from pakt_enclave.quotes import QuoteError
from pakt_host import lifecycle
from pakt_host.home import Home
from pakt_host.lifecycle import FetchCollateral
from pakt_proto import identity
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_proto.v1.lifecycle_pb2 import Quoted

Kind = Literal["offer", "grant"]


class _File(Strict):
    """What travels between the machines. Nothing in it is secret from a host."""

    version: Literal[1]
    kind: Kind
    statement: Hex
    quote: Hex
    collateral: str


def configure(actions: Actions) -> None:
    offer = add_action(actions, "offer", _offer, "on the new machine: ask for a deployment's seed")
    add_home(offer, "will get the sealed seed", new=True)
    add_deployment_id(offer)

    donate = add_action(
        actions, "donate", _donate, "on a machine with the seed: answer an offer with a grant"
    )
    add_home(donate, "holds the sealed seed")
    donate.add_argument("file", metavar="OFFER")

    accept = add_action(actions, "accept", _accept, "on the new machine: take the seed from a grant")
    add_home(accept, "the directory that made the offer")
    accept.add_argument("file", metavar="GRANT")

    local = add_action(actions, "handover", _handover, "offer, donate and accept, between local directories")
    add_home(local, "gets the sealed seed", new=True)
    local.add_argument("--from-dir", type=Path, required=True, metavar="DIR", help="holds the sealed seed")
    local.add_argument(
        "--from-enclave-build", type=Path, metavar="DIR", help="the donor's build (default: --enclave-build)"
    )

    for parser in (offer, donate, accept, local):
        add_witness(parser)
    for parser in (offer, donate):
        parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    for parser in (donate, accept, local):
        parser.add_argument("--pccs-url", metavar="URL", help="serves the collateral of SGX quotes")
        parser.add_argument("--pccs-ca", type=Path, metavar="FILE", help="that server's private certificate")


def _offer(args: argparse.Namespace) -> Report:
    require_new_file(args.out)
    with witness_of(args) as witness:
        offer = lifecycle.offer(home_of(args), witness, args.deployment_id, args.simulated_measurement)
    return _write(args.out, "offer", offer, "Run `pakt deployment donate`, then `accept`, within an hour.")


def _donate(args: argparse.Namespace) -> Report:
    require_new_file(args.out)
    with witness_of(args) as witness:
        grant = lifecycle.donate(home_of(args), witness, _read(args.file, "offer"), _collateral_source(args))
    return _write(args.out, "grant", grant, "Run `pakt deployment accept` where the offer was made.")


def _accept(args: argparse.Namespace) -> Report:
    home = home_of(args)
    with witness_of(args) as witness:
        opened = lifecycle.accept(home, witness, _read(args.file, "grant"), _collateral_source(args))
    return describe(home, opened)


def _handover(args: argparse.Namespace) -> Report:
    if args.from_enclave_build and args.simulated:
        raise invalid("an SGX enclave gives its seed to no simulated one")
    home, fetch = home_of(args), _collateral_source(args)
    donor = Home(args.from_dir, args.from_enclave_build or home.build, home.gramine)
    home.require_empty()
    with witness_of(args) as witness:
        held = lifecycle.register(donor, witness)
        if args.simulated:
            _share_authority(donor, home)
        deployment_id = identity.deployment_id(held.deployment)
        offer = lifecycle.offer(home, witness, deployment_id, args.simulated_measurement or held.measurement)
        opened = lifecycle.accept(home, witness, lifecycle.donate(donor, witness, offer, fetch), fetch)
    return describe(home, opened)


def _share_authority(donor: Home, newcomer: Home) -> None:
    """Simulated machines trust each other only under one root."""
    target = newcomer.platform_directory / AUTHORITY_FILE
    if not target.exists():
        for directory in (newcomer.directory, newcomer.platform_directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_secret(target, authority_of(donor.platform_directory).to_json().encode())


def _collateral_source(args: argparse.Namespace) -> FetchCollateral | None:
    if bool(args.pccs_url) != bool(args.enclave_build):
        raise invalid("--enclave-build and --pccs-url go together: only SGX quotes need a PCCS")
    if args.pccs_ca and not args.pccs_url:
        raise invalid("--pccs-ca needs --pccs-url")
    if not args.pccs_url:
        return None

    def fetch(quote: bytes) -> str:
        try:
            return fetch_collateral(args.pccs_url, quote, pccs_ca=args.pccs_ca)
        except QuoteError as error:
            raise Fault(Code.VERIFICATION_FAILED, str(error)) from None
        except PccsError as error:
            raise Fault(Code.UNAVAILABLE, str(error)) from None

    return fetch


def _write(path: Path, kind: Kind, sent: Quoted, advice: str) -> Report:
    file = _File(version=1, kind=kind, statement=sent.statement, quote=sent.quote, collateral=sent.collateral)
    write_secret(path, file.model_dump_json(indent=2).encode() + b"\n")
    return {kind: str(path)}, f"Wrote the {kind} {path}. {advice}"


def _read(source: str, kind: Kind) -> Quoted:
    file = validate(_File, read_json(source), kind)
    if file.kind != kind:
        raise invalid(f"{source} holds the {file.kind}, and this step takes the {kind}")
    return Quoted(statement=file.statement, quote=file.quote, collateral=file.collateral)
