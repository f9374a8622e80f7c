"""`pakt deployment`: create a deployment, add a replica or upgrade its code."""

import argparse
import json

from pakt.cli import DONE
from pakt.cli.deployment import create, handover, upgrade


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for module in (create, handover, upgrade):
        module.configure(actions)


def run(args: argparse.Namespace) -> int:
    document, text = args.action(args)
    print(json.dumps(document) if args.json else text)
    return DONE
