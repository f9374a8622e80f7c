"""`pakt disable`: the owner's kill switch. It needs the witness, and neither the host nor the venue."""

import argparse
import json

from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.onboarding import aftermath, options, steps
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile
from pakt_proto.faults import Fault, invalid
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

_REVOKED = (
    "Hyperliquid has no approval of the API wallet now, so its signatures are dead."
    " To trade again, onboard under a new label."
)


def configure(parser: argparse.ArgumentParser) -> None:
    revocation = parser.add_mutually_exclusive_group()
    revocation.add_argument(
        "--revoke",
        action="store_true",
        help="then revoke the API wallet at the venue (default: offer to; with --yes, do so if signatures still live)",
    )
    revocation.add_argument(
        "--no-revoke", action="store_true", help="keep the API wallet, to trade on it again after `activate`"
    )
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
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
        [answer] = answers
        is_urgent = aftermath.signatures_live(answer, args.clock())
        revoked = _wants_revocation(args, profile, is_urgent) and _revoke(args, profile, wallet)
    still_live = aftermath.still_live(profile, answer, args.clock(), revoked=revoked)
    if args.json:
        report = {
            "status": "DISABLED",
            "notice": notice,
            "void_through_ms": answer.void_through_ms,
            # A string, since it can be 2^64 - 1.
            "signatures_live_until_ms": str(answer.signatures_live_until_ms),
            "revoked": revoked,
            "still_live": still_live,
        }
        print(json.dumps(report))
    else:
        print("\n".join([_REVOKED, *still_live] if revoked else still_live))
    return DONE


def _wants_revocation(args: argparse.Namespace, profile: Profile, is_urgent: bool) -> bool:
    if profile.kind == "wallet" or args.no_revoke:
        return False
    if args.revoke or not args.yes:
        return True
    # A revocation costs the owner a new onboarding, so it is not done unasked once it would end nothing.
    # Nobody may be there to sign a second --typed-data file.
    return is_urgent and not args.typed_data


def _revoke(args: argparse.Namespace, profile: Profile, wallet: Wallet) -> bool:
    from pakt.onboarding.venue_steps import revoke_agent

    try:
        step = revoke_agent(profile, args.clock)
        if step is None:
            return True
        return bool(wallet.perform(step) if args.revoke or args.yes else wallet.offer(step))
    except Fault as fault:
        problem = f"the Pakt is disabled, but the API wallet is not revoked: {fault.message}"
        if args.revoke:
            raise Fault(fault.code, problem) from None
        say(f"pakt: {problem}")
        return False
