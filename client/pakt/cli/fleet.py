"""`pakt fleet`: the accounts that a credential covers, and their decisions. One line each."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from pakt.cli import DONE
from pakt.connection import Connection, connect
from pakt.fleet import Decision
from pakt_proto.clock import iso_time
from pakt_proto.faults import printable
from pakt_proto.files import read_short_text, write_secret
from pakt_proto.v1.common_pb2 import ACCOUNT_KIND_WALLET, Account
from pakt_proto.v1.fleet_pb2 import AccountState

_RESTORED = "the witness's store was restored: every Pakt is void, and its latest decisions may be gone"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    accounts = actions.add_parser("accounts", help="list accounts, with their state, root and expiry")
    accounts.set_defaults(action=_accounts)
    decisions = actions.add_parser("decisions", help="list decisions, oldest first")
    add = decisions.add_argument
    add("--follow", action="store_true", help="go on printing them as they are made")
    add("--from-now", action="store_true", help="with no cursor yet, skip the past")
    add("--cursor-file", type=Path, metavar="FILE", help="resume from this file, and keep it up to date")
    decisions.set_defaults(action=_decisions)


def run(args: argparse.Namespace) -> int:
    with connect(args.profile, args.clock) as connection:
        args.action(args, connection)
    return DONE


def _accounts(args: argparse.Namespace, connection: Connection) -> None:
    for summary in connection.accounts():
        state = AccountState.Name(summary.state).removeprefix("ACCOUNT_STATE_").lower()
        if args.json:
            details = {
                "state": state,
                "pakt_root": summary.pakt_root.hex(),
                "key_address": f"0x{summary.key_address.hex()}",
                "expires_ms": summary.expires_ms or None,
                "sequence": summary.sequence,
            }
            print(json.dumps(_named(summary.account_id, summary.account) | details))
        else:
            expiry = iso_time(summary.expires_ms) if summary.expires_ms else "never"
            print(f"{state:<8}  {summary.pakt_root.hex()}  ends {expiry:<24}  {_name(summary.account)}")


def _decisions(args: argparse.Namespace, connection: Connection) -> None:
    file = args.cursor_file
    cursor = read_short_text(file).strip() if file and file.exists() else ""
    for page in connection.decision_pages(cursor, follow=args.follow, from_now=args.from_now):
        if page.restored and args.json:
            print(json.dumps({"restored": True}))
        elif page.restored:
            print(f"pakt: {_RESTORED}", file=sys.stderr)
        for decision in page.decisions:
            print(json.dumps(_to_json(decision)) if args.json else _line(decision))
        # Printed first, so that a crash repeats decisions and never skips them.
        sys.stdout.flush()
        if file:
            write_secret(file, page.cursor.encode() + b"\n", replace=True)


def _to_json(decision: Decision) -> dict[str, Any]:
    receipt = decision.receipt
    place = {"sequence": receipt.sequence, "time_ms": receipt.time_ms, "cursor": decision.cursor}
    return _named(receipt.account_id, decision.account) | decision.result.to_json() | place


def _line(decision: Decision) -> str:
    result = decision.result
    words = (
        iso_time(decision.receipt.time_ms),
        result.status,
        _name(decision.account),
        printable(result.reason),
    )
    return "  ".join(words).rstrip()


def _named(account_id: bytes, account: Account) -> dict[str, Any]:
    return {
        "account_id": account_id.hex(),
        "owner": f"0x{account.owner.hex()}",
        "label": account.label,
        "kind": "wallet" if account.kind == ACCOUNT_KIND_WALLET else "delegated",
    }


def _name(account: Account) -> str:
    return f"0x{account.owner.hex()} {printable(account.label)}"
