"""`pakt disable`: the owner's kill switch. It needs the witness, and neither the host nor the venue."""

import argparse
import json
from typing import TYPE_CHECKING

from pakt.cli import DONE
from pakt.onboarding import options
from pakt.onboarding.terminal import say
from pakt_proto.faults import Fault, invalid

if TYPE_CHECKING:
    from pakt.onboarding.wallets import Wallet
    from pakt.profile import Profile
    from pakt_proto.v1.consent_pb2 import DisableAcknowledgement


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--revoke",
        action="store_true",
        help="then revoke the API wallet at the venue (default: offer to, unless --yes)",
    )
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    from pakt.onboarding import steps
    from pakt.onboarding.wallets import open_wallet
    from pakt.profile import Profile

    profile = Profile.load(args.profile)
    if args.revoke and profile.kind == "wallet":
        raise invalid(
            "--revoke: a wallet account has no API wallet; move its funds with `pakt wallet withdraw`"
        )
    answers: list[DisableAcknowledgement] = []
    step = steps.disable(profile, args.clock, answers.append)
    with open_wallet(args, profile) as wallet:
        notice = wallet.perform(step)
        if not args.json:
            print(notice, flush=True)
        wanted = args.revoke or (profile.kind == "delegated" and not args.yes)
        revoked = wanted and _revoke(args, profile, wallet)
    if args.json:
        # A string, since it can be 2^64 - 1.
        times = {
            "void_through_ms": answers[0].void_through_ms,
            "signatures_live_until_ms": str(answers[0].signatures_live_until_ms),
        }
        print(json.dumps({"status": "DISABLED", "notice": notice, **times, "revoked": revoked}))
    elif revoked:
        print("Hyperliquid has no approval of the API wallet now.")
    return DONE


def _revoke(args: argparse.Namespace, profile: "Profile", wallet: "Wallet") -> bool:
    from pakt.onboarding.venue_steps import revoke_agent

    try:
        step = revoke_agent(profile, args.clock)
        return step is None or bool(wallet.perform(step) if args.revoke else wallet.offer(step))
    except Fault as fault:
        problem = f"the Pakt is disabled, but the API wallet is not revoked: {fault.message}"
        if args.revoke:
            raise Fault(fault.code, problem) from None
        say(f"pakt: {problem}")
        return False
