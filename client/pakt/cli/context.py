"""`pakt context`: show the active Pakt, marks, price bands and headroom."""

import argparse
import json

from pakt.cli import DONE
from pakt.connection import connect
from pakt.context import context_lines, context_to_json
from pakt_proto.faults import printable


def asset_id(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise ValueError(text)
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "assets", nargs="*", type=asset_id, metavar="ASSET", help="venue ids (default: the allowed ones)"
    )


def run(args: argparse.Namespace) -> int:
    with connect(args.profile, args.clock) as connection:
        context = connection.account().context(args.assets).context
    print(
        json.dumps(context_to_json(context))
        if args.json
        else "\n".join(map(printable, context_lines(context)))
    )
    return DONE
