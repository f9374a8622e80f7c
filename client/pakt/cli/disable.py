"""`pakt disable`: the owner's kill switch. It needs the witness, and neither the host nor the venue."""

import argparse
import json
from contextlib import suppress

from pakt.advice import command
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.onboarding import aftermath, options, steps
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile
from pakt_proto.faults import Fault, invalid
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--close",
        action="store_true",
        help="then end the agent's kept signatures, and close its positions and orders; needs only the venue",
    )
    parser.add_argument(
        "--all-markets",
        action="store_true",
        help="with --close: also in markets that the Pakt does not trade",
    )
    revocation = parser.add_mutually_exclusive_group()
    revocation.add_argument(
        "--revoke",
        action="store_true",
        help="then revoke the API wallet at the venue (default: offer to; with --yes, do so if signatures still live)",
    )
    revocation.add_argument(
        "--no-revoke", action="store_true", help="keep the API wallet, to trade on it again after `activate`"
    )
    options.add_backup(parser)
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    profile = Profile.load(args.profile)
    if args.revoke and profile.kind == "wallet":
        raise invalid(f"--revoke: a wallet account has no API wallet, so run {command('disable', '--close')}")
    if args.close:
        from pakt.cli import disable_and_close  # Slow to import, and a plain disable must not wait.

        return disable_and_close.run(args, profile)
    if args.all_markets or args.backup or args.passphrase_file:
        raise invalid("--all-markets, --backup and --passphrase-file go with --close")
    answers: list[DisableAcknowledgement] = []
    step = steps.disable(profile, args.clock, answers.append)
    with open_wallet(args, profile) as wallet:
        notice = wallet.perform(step)
        if not args.json:
            print(notice, flush=True)
        [answer] = answers
        is_urgent = aftermath.signatures_live(answer, args.clock())
        revoked = _wants_revocation(args, profile, is_urgent) and _revoke(args, profile, wallet)
    profile, still_open = _still_open(args, profile)
    still_live = aftermath.still_live(profile, answer, args.clock(), revoked=revoked, still_open=still_open)
    if warning := _successor_warning(args, profile):
        still_live.append(warning)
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
        if revoked:
            print(
                "Hyperliquid has no approval of the API wallet now, so its signatures are dead."
                f" To trade again, run {command('renew')}."
            )
        print("\n".join(still_live))
    return DONE


def _still_open(args: argparse.Namespace, profile: Profile) -> tuple[Profile, list[str] | None]:
    """The profile with the latest Pakt's markets, and what is open in them. None if that cannot be read."""
    from pakt.onboarding.venue import Venue
    from pakt.stopping import Reader
    from pakt.stopping.markets import LatestPakt

    profile = LatestPakt(profile, args.clock).profile() or profile
    if not (profile.hyperliquid_url and profile.key_address) or profile.markets == []:
        return profile, None
    holdings = Reader(Venue(profile), profile.markets if isinstance(profile.markets, list) else None).read()
    found = [str(each) for each in (*holdings.positions, *holdings.orders)]
    return profile, None if holdings.unread and not found else found


def _successor_warning(args: argparse.Namespace, profile: Profile) -> str | None:
    from pakt.onboarding.venue import Venue
    from pakt.onboarding.venue_steps import successor_warning

    with suppress(Fault):
        return successor_warning(profile, Venue(profile), args.clock)
    return None


def _wants_revocation(args: argparse.Namespace, profile: Profile, is_urgent: bool) -> bool:
    if profile.kind == "wallet" or args.no_revoke:
        return False
    if args.revoke or not args.yes:
        return True
    # A revocation costs the owner a renewal, so it is not done unasked once it would end nothing.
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
