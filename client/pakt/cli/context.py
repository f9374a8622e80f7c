"""`pakt context`: show the active Pakt, marks, price bands and headroom."""

import argparse
import json
import re

from pakt.cli import DONE
from pakt.connection import connect
from pakt.context import context_lines, context_to_json
from pakt.drafting.registry import Registry, registry_of
from pakt_proto.faults import invalid, printable


def _asset_id(market: str, registry: Registry | None) -> int:
    if re.fullmatch(r"-?[0-9]+", market):
        if len(market) > 10 or not 0 <= int(market) < 2**32:
            raise invalid(f"an asset id is from 0 to {2**32 - 1}, not {market[:64]}")
        return int(market)
    if registry is None:
        raise invalid("the profile has no hyperliquid_url to look names up at: give the market's asset id")
    return registry.resolve(market).asset


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "assets", nargs="*", metavar="MARKET", help="names or venue ids (default: the allowed ones)"
    )


def run(args: argparse.Namespace) -> int:
    with connect(args.profile, args.clock) as connection:
        registry = registry_of(connection.profile, args.clock)
        assets = [_asset_id(market, registry) for market in args.assets]
        context = connection.account().context(assets).context
    print(
        json.dumps(context_to_json(context))
        if args.json
        else "\n".join(map(printable, context_lines(context)))
    )
    return DONE
