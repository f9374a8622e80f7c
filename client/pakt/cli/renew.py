"""`pakt renew`: a new API wallet under exactly the same limits."""

import argparse
import json

from pakt.advice import command
from pakt.cli import DONE
from pakt.cli.signer import open_wallet
from pakt.onboarding import options, renewal
from pakt.onboarding.admission import Admission
from pakt.profile import Profile
from pakt_proto.faults import Fault


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--label", help="the new account's (default: the old one's, ending in .r2, .r3 and so on)"
    )
    options.add_days(parser)
    options.add_admission(parser)
    options.add_signing(parser)


def run(args: argparse.Namespace) -> int:
    admission = Admission(args.keep_credential, args.token_host)
    with open_wallet(args, Profile.load(args.profile)) as wallet:
        try:
            profile = renewal.renew(
                args.profile, args.clock, wallet, label=args.label, days=args.days, admission=admission
            )
        except Fault as fault:
            if Profile.load(args.profile).renewed_from is None:
                raise
            raise Fault(
                fault.code,
                f"renewed, so give your agent a new copy of {args.profile}. The old account is not disabled:"
                f" {fault.message}. To finish, run {command('renew')}",
            ) from None
    assert profile.key_address
    if args.json:
        summary = {"label": profile.label, "agent_address": f"0x{profile.key_address.hex()}"}
        print(json.dumps({"status": "RENEWED", "profile": str(args.profile), **summary}))
    else:
        print(f"Renewed under the same limits, as {profile.label}. {renewal.USAGE_RESTARTS}")
        print(f"Give your agent a new copy of {args.profile}: its old one no longer works.")
    return DONE
