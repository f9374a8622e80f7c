"""`pakt disable --close`: the steps of `pakt.stopping`, in a terminal."""

import argparse
import json

from pakt import backup
from pakt.advice import command
from pakt.cli import DONE, FAULT
from pakt.cli.signer import open_wallet
from pakt.onboarding.terminal import confirm, say
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile
from pakt.stopping import StopAndClose
from pakt_proto.faults import Fault, invalid


def run(args: argparse.Namespace, profile: Profile) -> int:
    stop = StopAndClose(profile, args.clock, args.profile)
    with open_wallet(args, profile) as wallet:
        say(wallet.perform(stop.disable_step()))
        try:
            _authorize(args, profile, stop, wallet)
        except Fault as fault:
            state = "is disabled" if stop.acknowledgement else "is not disabled"
            raise Fault(fault.code, f"the Pakt {state}, and nothing is closed: {fault.message}") from None
        report = stop.close()
        if not args.json:
            print("\n".join(report.lines()), flush=True)
        revoked = _revoke_closing_key(args, stop, wallet)
    if args.json:
        status = "CLOSED" if report.is_complete else "UNFINISHED"
        print(json.dumps({"status": status, **report.to_json(), "closing_key_revoked": revoked}))
    return DONE if report.is_complete else FAULT


def _authorize(args: argparse.Namespace, profile: Profile, stop: StopAndClose, wallet: Wallet) -> None:
    plan = stop.plan(all_markets=args.all_markets)
    if args.yes and not plan.knows_markets:
        raise invalid(
            "neither the host nor the profile says which markets the Pakt trades."
            f" To see and close all of them, run {command('disable', '--close', '--all-markets')}"
        )
    if profile.kind == "delegated":
        say(wallet.perform(stop.approval_step(plan)))
        return
    say(f"\n{plan.card.to_text()}\n")
    if not args.yes:
        confirm("Close these with the backup's key?")
    stop.use_backup(backup.open_for(args.profile, args.backup, args.passphrase_file))


def _revoke_closing_key(args: argparse.Namespace, stop: StopAndClose, wallet: Wallet) -> bool:
    if args.no_revoke or (args.yes and not args.revoke):
        return False
    try:
        step = stop.revocation_step()
        return bool(step and (wallet.perform(step) if args.revoke else wallet.offer(step)))
    except Fault as fault:
        say(f"pakt: the closing key is not revoked, but it was never saved: {fault.message}")
        return False
