"""`pakt timeline`: list decisions, key exports and disables, newest first."""

import argparse
import json

from pakt import timeline
from pakt.cli import DONE
from pakt.connection import connect
from pakt.onboarding.options import whole_number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=whole_number(1, 1_000_000),
        default=50,
        metavar="N",
        help="how many events (default: 50)",
    )


def run(args: argparse.Namespace) -> int:
    with connect(args.profile, args.clock) as connection:
        events = timeline.events(connection.account(), args.limit)
    if args.json:
        print(json.dumps({"events": events}))
    else:
        print("\n".join(line for event in events for line in timeline.lines(event)) or "No events yet.")
    return DONE
