"""`pakt show`: the active Pakt as its review, checked against the owner's signature."""

import argparse
import json
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from pakt import drafting
from pakt.advice import command
from pakt.cli import DONE, REFUSED
from pakt.connection import connect
from pakt.drafting.registry import registry_of
from pakt.onboarding import pakts
from pakt.onboarding.latest import require_latest
from pakt.onboarding.steps import who_may_propose
from pakt.onboarding.venue import Venue
from pakt.profile import Profile
from pakt_enclave.artifact.pakt import Pakt
from pakt_proto.clock import readable_time
from pakt_proto.faults import Code, Fault


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A disabled Pakt is still shown, and the exit status is then 1."
    parser.add_argument("--full", action="store_true", help="show every rule, with examples")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="also write its draft to this new file, to edit and activate",
    )


def run(args: argparse.Namespace) -> int:
    with connect(args.profile, args.clock) as connection:
        profile, latest = connection.profile, require_latest(connection.account())
    draft, until_ms = latest.source.draft, latest.pakt.valid_until * 1000
    if args.output:
        with args.output.open("x") as file:
            print(json.dumps(draft, indent=2), file=file)
    if until_ms <= args.clock():
        raise Fault(
            Code.PAKT_NOT_ACTIVE,
            f"the Pakt {latest.root.hex()} expired on {readable_time(until_ms)}. To give it a later valid_until,"
            f" edit the draft from {command('show', '--output', args.output or 'draft.json')} and activate that",
        )
    equity, registry = _equity(profile, latest.pakt), registry_of(profile, args.clock)
    bundle = drafting.review(draft, equity_usd=equity, registry=registry)
    if args.json:
        proposer = f"0x{latest.proposer.hex()}" if latest.proposer else None
        print(json.dumps(bundle | {"active": latest.in_force, "proposer": proposer}))
    else:
        print(drafting.render(bundle, full=args.full))
        print(f"Who may propose: {who_may_propose(latest.proposer)}")
        if latest.in_force:
            print("The owner signed this Pakt, and the witness says that it is in force.")
        else:
            print(
                f"NOT IN FORCE: the enclave signs nothing. To activate it again, run {command('activate')}."
            )
    return DONE if latest.in_force else REFUSED


def _equity(profile: Profile, pakt: Pakt) -> Decimal | None:
    """Without it, the review's loss figures hold for any amount."""
    if pakts.is_on_hyperliquid(pakt):
        with suppress(Fault):
            return max(round(Venue(profile.changed(**pakts.scope_of(pakt))).equity(), 2), Decimal(0)) or None
    return None
