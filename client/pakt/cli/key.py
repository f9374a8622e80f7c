"""`pakt key export`: the account's key, encrypted for its owner."""

import argparse
import json
from pathlib import Path

from pakt import backup
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.connection import connect
from pakt.onboarding import options, steps
from pakt_proto.faults import Code, Fault
from pakt_proto.signing import address_of


def configure(parser: argparse.ArgumentParser) -> None:
    summary = "save the key as a keystore under a passphrase; no Pakt limits whoever opens it"
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    export = actions.add_parser("export", help=summary, description=summary)
    export.add_argument("--out", type=Path, required=True, metavar="FILE", help="never overwritten")
    options.add_passphrase(export)
    options.add_signing(export)


def run(args: argparse.Namespace) -> int:
    backup.require_creatable(args.out)
    with connect(args.profile, args.clock) as connection, open_wallet(args, connection.profile) as wallet:
        profile, account = connection.profile, connection.account()
        passphrase = backup.read_passphrase(args.passphrase_file, new=True)
        key = steps.export_key(profile, account, wallet)
        address = address_of(key.public_key)
        if profile.key_address not in (None, address):
            raise Fault(
                Code.VERIFICATION_FAILED,
                f"the account's key is 0x{address.hex()}, not the profile's key_address",
            )
        backup.save(args.out, key, passphrase)
    summary = {"backup": str(args.out), "address": f"0x{address.hex()}"}
    print(json.dumps(summary) if args.json else f"Saved the key of 0x{address.hex()} as {args.out}")
    return DONE
