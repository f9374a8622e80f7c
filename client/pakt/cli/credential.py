"""`pakt credential`: a token for one account alone, for its agent or for a verifier."""

import argparse
import json
from pathlib import Path

from pakt import backup, credentials
from pakt.cli import DONE
from pakt.connection import connect
from pakt.onboarding import options
from pakt.profile import Profile, as_written, update
from pakt_proto.faults import invalid


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    write = actions.add_parser("write", help="replace a profile's credential with a token for its account")
    write.add_argument(
        "file", type=Path, metavar="FILE", help="--profile's credential must cover its account"
    )
    options.add_token_host(write)
    write.set_defaults(action=_write)
    read_only = actions.add_parser("read-only", help="make a verifier's profile, which holds no key")
    read_only.add_argument("--out", type=Path, required=True, metavar="FILE")
    options.add_token_host(read_only)
    read_only.set_defaults(action=_read_only)


def run(args: argparse.Namespace) -> int:
    path, text = args.action(args)
    print(json.dumps({"profile": str(path)}) if args.json else text)
    return DONE


def _write(args: argparse.Namespace) -> tuple[Path, str]:
    target = as_written(args.file)
    with connect(args.profile, args.clock) as connection:
        if target.deployment_id not in (None, connection.deployment_id):
            raise invalid(f"{args.file} is a profile of another deployment")
        token = credentials.issue_token(connection, target.account)
    if not token:
        raise invalid("the host asks for no credentials, so it issues none")
    update(args.file, **credentials.access_fields(credentials.with_token(target, token, args.token_host)))
    return args.file, f"{args.file} now holds a token for the account {target.label} alone."


def _read_only(args: argparse.Namespace) -> tuple[Path, str]:
    profile = Profile.load(args.profile)
    backup.require_creatable(args.out)
    with connect(profile, args.clock) as connection:
        token = credentials.issue_token(connection, profile.account, read_only=True)
        keyless = profile.changed(deployment_id=connection.deployment_id, proposer_key=None, owner_key=None)
    credentials.with_token(keyless, token, args.token_host).save(args.out)
    return args.out, f"Saved {args.out}, which can read the account {profile.label} and holds no key."
