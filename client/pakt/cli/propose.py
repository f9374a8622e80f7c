"""`pakt propose`: ask the enclave to sign an action."""

import argparse
import json

from pakt.cli import DONE, REFUSED
from pakt.connection import connect
from pakt.inputs import read_json
from pakt.intents import parse_request
from pakt_proto.faults import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON with pakt_root and intent; - is stdin")
    parser.add_argument("--dry-run", action="store_true", help="only say whether it would be signed")


def run(args: argparse.Namespace) -> int:
    request = read_json(args.file)
    # The published schema has one spelling of a root, and people copy others.
    if isinstance(request, dict) and isinstance(request.get("pakt_root"), str):
        request["pakt_root"] = request["pakt_root"].lower().removeprefix("0x")
    root, intent = parse_request(request)
    with connect(args.profile, args.clock) as connection:
        account = connection.account()
        result = account.check(root, intent) if args.dry_run else account.propose(root, intent)
    if args.json:
        print(json.dumps(result.to_json()))
    else:
        print(result.status + (f"  receipt {result.receipt_id}" if result.receipt_id else ""))
        if detail := result.reason or result.outcome.submission:
            print(printable(detail))
        if wait_ms := result.outcome.retry_after_ms:
            print(f"A new request may pass in {wait_ms / 1000:.0f} s.")
    return REFUSED if result.refused else DONE
