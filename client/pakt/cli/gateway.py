"""`pakt gateway`: prepare a USDT approval or a Gateway order, as a request for `pakt propose`."""

import argparse
import json
import re
import sys
from collections.abc import Callable

from pakt import gateway
from pakt.cli import DONE
from pakt.connection import connect
from pakt.onboarding.options import whole_number
from pakt_proto.faults import printable


def _fixed_point(places: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(rf"[0-9]{{1,20}}(\.[0-9]{{1,{places}}})?", text):
            raise argparse.ArgumentTypeError(f"must be a number with at most {places} decimal places")
        whole, _, fraction = text.partition(".")
        return int(whole + fraction.ljust(places, "0"))

    return parse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Each prints a request and signs nothing: pakt gateway order 100 | pakt propose -"
    actions = parser.add_subparsers(dest="action", required=True)
    approve = actions.add_parser("approve", help="prepare an approval of USDT; 0 resets the allowance")
    order = actions.add_parser("order", help="have the attestor create an order of USDT for BTC")
    order.add_argument("--recipient", metavar="ADDRESS", help="on Bitcoin (default: the Pakt's only one)")
    order.add_argument("--slippage-bps", type=whole_number(0, 10_000), metavar="N", help="default: 50")
    for action in (approve, order):
        add = action.add_argument
        add("amount", type=_fixed_point(6), metavar="USDT", help="such as 99.5")
        add(
            "--gas-limit",
            type=whole_number(1, 2**64 - 1),
            metavar="N",
            help="default: the node's estimate, with a margin",
        )
        add(
            "--max-fee",
            type=_fixed_point(9),
            metavar="GWEI",
            help="default: twice the base fee, plus the tip",
        )
        add("--priority-fee", type=_fixed_point(9), metavar="GWEI", help="the tip (default: 0.1)")


def run(args: argparse.Namespace) -> int:
    gas = gateway.Gas(args.gas_limit, args.max_fee, args.priority_fee)
    with connect(args.profile, args.clock) as connection:
        account = connection.account()
        if args.action == "approve":
            prepared = gateway.prepare_approval(account, args.amount, gas)
        else:
            slippage_bps = gateway.DEFAULT_SLIPPAGE_BPS if args.slippage_bps is None else args.slippage_bps
            prepared = gateway.prepare_order(account, args.amount, args.recipient, slippage_bps, gas)
    if prepared.plan and not args.json:
        print(printable(gateway.describe_plan(prepared.plan)), file=sys.stderr)
    print(json.dumps(prepared.request()))
    return DONE
