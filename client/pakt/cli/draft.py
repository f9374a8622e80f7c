"""pakt draft: a template, draft or agent config to its review."""

import argparse
import json
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from pakt.cli import DONE
from pakt.drafting import TEMPLATES, compile_draft, load_source, render, review, scaled, with_keys_of
from pakt.drafting.values import Json
from pakt_proto.faults import invalid

if TYPE_CHECKING:
    from pakt.drafting.registry import Registry
    from pakt.profile import Profile


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "templates:\n" + "\n".join(f"  {name:<13}{text}" for name, text in TEMPLATES.items())
    parser.add_argument(
        "source", metavar="FILE_OR_TEMPLATE", help="a draft, an agent config, a template, or - for stdin"
    )
    parser.add_argument(
        "--profile",
        type=Path,
        default=argparse.SUPPRESS,
        metavar="FILE",
        help="gives a template or config its keys, network and venue URL",
    )
    parser.add_argument("--hyperliquid-url", metavar="URL", help="the /info API that resolves market names")
    parser.add_argument("--testnet", action="store_true", help="that URL serves Hyperliquid's testnet")
    parser.add_argument(
        "--deposit",
        metavar="USD",
        help="the account's equity: scales a template's dollar limits, and prices the worst loss",
    )
    parser.add_argument(
        "--replaces", metavar="FILE_OR_TEMPLATE", help="also say what is looser and tighter than in this one"
    )
    parser.add_argument("--full", action="store_true", help="show every rule, with examples")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the draft to this new file")


def run(args: argparse.Namespace) -> int:
    profile = _profile(args.profile)
    registry = _registry(args, profile)
    draft = _fitted(args.source, args.deposit, profile, registry)
    replaces = _fitted(args.replaces, args.deposit, profile, registry) if args.replaces else None
    equity = args.deposit if args.deposit is not None else _equity(profile, draft)
    bundle = review(draft, equity_usd=equity, registry=registry, replaces=replaces)
    if args.output:
        with args.output.open("x") as file:
            print(json.dumps(draft, indent=2), file=file)
    print(json.dumps(bundle) if args.json else render(bundle, full=args.full))
    return DONE


def _fitted(source: str, deposit: str | None, profile: "Profile | None", registry: "Registry | None") -> Json:
    draft, origin = load_source(source, registry)
    if origin == "template" and deposit is not None:
        draft = scaled(draft, deposit_usd=deposit)
    # Before onboarding there is no key, so the placeholders stay and the review warns of them.
    if origin != "draft" and profile and profile.key_address and profile.owner:
        draft = with_keys_of(draft, profile)
    return draft


def _equity(profile: "Profile | None", draft: Json) -> Decimal | None:
    if profile is None:
        return None
    from pakt.onboarding.reviewing import equity_at_stake

    return equity_at_stake(profile, compile_draft(draft)[0].policy())


def _profile(path: Path | None) -> "Profile | None":
    if not path:
        return None
    from pakt.profile import Profile

    return Profile.load(path)


def _registry(args: argparse.Namespace, profile: "Profile | None") -> "Registry | None":
    if args.testnet and profile and profile.network != "testnet":
        raise invalid("--testnet contradicts the profile, which is for mainnet")
    testnet = args.testnet or (profile is not None and profile.network == "testnet")
    url = args.hyperliquid_url or (profile.hyperliquid_url if profile else None)
    if not url:
        if testnet:
            raise invalid("testnet's asset ids are read from the venue, so give --hyperliquid-url")
        return None
    from pakt.drafting.registry import Registry

    return Registry(url, testnet=testnet)
