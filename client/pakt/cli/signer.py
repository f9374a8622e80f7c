"""The wallet that a command asks, as the options of `pakt.onboarding.options.add_signing` choose."""

import argparse
from contextlib import AbstractContextManager, nullcontext

from pakt.onboarding.wallets import FileWallet, KeyWallet, Wallet
from pakt.profile import Profile


def open_wallet(args: argparse.Namespace, profile: Profile) -> AbstractContextManager[Wallet]:
    if args.typed_data:
        return nullcontext(FileWallet(args.typed_data, full=args.full))
    if profile.owner_key:
        return nullcontext(
            KeyWallet(profile.owner_key, "the profile's owner_key", unattended=args.yes, full=args.full)
        )
    from pakt.page.wallet import BrowserWallet  # Slow to import.

    return BrowserWallet(profile, args.clock, args.port)
