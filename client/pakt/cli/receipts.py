"""`pakt receipts`: export an account's receipts, or verify them offline."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

from pakt.cli import DONE, REFUSED
from pakt.progress import counted
from pakt_proto.clock import iso_time

if TYPE_CHECKING:
    from pakt_attestation.chain import Chain
    from pakt_attestation.records import Items


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    export = actions.add_parser("export", help="write the account's chain to stdout as JSON Lines")
    export.set_defaults(action=_export)
    verify = actions.add_parser("verify", help="check exports and archives offline, recomputing each verdict")
    verify.add_argument("files", nargs="+", metavar="FILE", help="oldest first; - is stdin")
    verify.set_defaults(action=_verify)


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args)
    return status


def _export(args: argparse.Namespace) -> int:
    from pakt.connection import connect
    from pakt_attestation.export import export_lines
    from pakt_proto.signing import parse_public_key

    with connect(args.profile, args.clock) as connection:
        account, enclave = connection.account(), connection.enclave
        witness_key = parse_public_key(connection.profile.witness_key, "witness_key")
        pages = account.receipt_pages(with_evidence=True, page_size=1000)
        lines = export_lines(enclave.deployment, witness_key, account.id, pages, enclave.witness.time_ms)
        # Its own lines would break the count up.
        if not sys.stdout.isatty():
            lines = counted(lines, "Exported {:,} receipts".format)
        for index, line in enumerate(lines):
            if index == 0 and json.loads(line).get("sequence") != 1:
                print(
                    "pakt: earlier receipts are archived; verifying this export needs their archives",
                    file=sys.stderr,
                )
            print(line)
    return DONE


def _verify(args: argparse.Namespace) -> int:
    from pakt.profile import Profile
    from pakt_attestation.forks import Fork
    from pakt_attestation.receipts import verify_files
    from pakt_proto.faults import invalid

    if args.files.count("-") > 1:
        raise invalid("stdin can be read only once")
    profile = Profile.load(args.profile)
    account = profile.account if profile.owner else None
    try:
        chains = verify_files(_opened(args.files), profile.pins, account, profile.key_address)
    except Fork as fork:
        if not args.json:
            raise
        proof = {
            "account_id": fork.account_id.hex(),
            "epoch": fork.epoch,
            "sequence": fork.sequence,
            "receipt_ids": fork.receipt_ids,
            "places": fork.places,
        }
        print(json.dumps({"error": fork.to_json(), "fork": proof}))
        return REFUSED
    accounts = [_summary(chain) for chain in chains]
    if args.json:
        total = sum(each["receipts"] for each in accounts)
        report = {"verified": True, "environment": profile.environment, "receipts": total}
        print(json.dumps({**report, "accounts": accounts}))
    else:
        print("\n".join(_describe(each, profile.environment) for each in accounts))
    return DONE


def _opened(names: list[str]) -> Iterator[tuple[str, Items]]:
    from pakt_attestation.receipts import file_items

    for name in names:
        is_stdin = name == "-"
        with open(sys.stdin.fileno() if is_stdin else name, "rb", closefd=not is_stdin) as stream:
            yield "stdin" if is_stdin else name, counted(file_items(stream), _progress_in(stream))


def _progress_in(stream: BinaryIO) -> Callable[[int], str]:
    size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0

    def describe(count: int) -> str:
        share = f", {stream.tell() / size:.0%} of the file" if size and not stream.closed else ""
        return f"Verifying: {count:,} records{share}"

    return describe


def _summary(chain: Chain) -> dict[str, Any]:
    from pakt_proto.v1.receipt_pb2 import ACTIVATED, REFUSED_NOT_SIGNED, SIGNED_NOT_SUBMITTED

    head = chain.head
    return {
        "account_id": chain.account_id.hex(),
        "key_address": "0x" + chain.key_address.hex(),
        "receipts": chain.last.sequence,
        "activations": chain.statuses[ACTIVATED],
        "signed": chain.statuses[SIGNED_NOT_SUBMITTED],
        "refused": chain.statuses[REFUSED_NOT_SIGNED],
        "last_receipt_id": chain.last_id,
        "pakt_root": chain.last.pakt_root.hex(),
        "measurements": sorted(each.hex() for each in chain.measurements),
        "not_recomputed": dict(chain.not_recomputed),
        "complete_as_of": iso_time(head.time_ms) if head else None,
        "active": head.active if head else None,
    }


def _describe(summary: dict[str, Any], environment: str) -> str:
    end = (
        "Complete as of {complete_as_of}, by the witness's signature; the Pakt was then "
        + ("active." if summary["active"] else "not active.")
        if summary["complete_as_of"]
        else "Later receipts may exist: archives have no signed head. Add an export to check the end."
    )
    for release, count in summary["not_recomputed"].items():
        end += (
            f"\n{count} of the verdicts were made by older rules, and were not recomputed."
            f" Their signatures, consent and evidence hold. Pakt {release} can recompute them."
        )
    return (
        "Verified {receipts} receipts of the key {key_address} ({environment}): "
        "{activations} activated, {signed} signed, {refused} refused.\n"
        "The last is {last_receipt_id}. " + end
    ).format(**summary, environment=environment)
