"""`pakt doctor`: name what is wrong with a set-up."""

import argparse
import json

from pakt.cli import DONE, REFUSED
from pakt.doctor import examine
from pakt.profile import Profile
from pakt_proto.faults import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It changes nothing. The exit status is 1 if a check fails; a warning leaves it 0."


def run(args: argparse.Namespace) -> int:
    checks = examine(Profile.load(args.profile), args.clock)
    ok = all(check.status != "failed" for check in checks)
    if args.json:
        print(json.dumps({"ok": ok, "checks": [check._asdict() for check in checks]}))
    else:
        for name, status, detail in checks:
            print(f"{status.upper() if status == 'failed' else status:<9}{name:<16}{printable(detail)}")
    return DONE if ok else REFUSED
