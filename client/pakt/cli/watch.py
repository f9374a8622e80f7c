"""`pakt watch`: follow receipts and the venue, and report what needs the owner."""

import argparse
import json
import os
import time
from contextlib import ExitStack, closing
from typing import Any

from pakt.cli import DONE, FAULT, REFUSED
from pakt.onboarding import options
from pakt.onboarding.terminal import say
from pakt.profile import Profile
from pakt.watching import Finding, Watcher
from pakt.watching.webhook import Webhook
from pakt_proto.clock import iso_time
from pakt_proto.faults import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--webhook",
        metavar="URL",
        default=os.environ.get("PAKT_WEBHOOK"),
        help="also POST each finding there as JSON (default: $PAKT_WEBHOOK)",
    )
    add(
        "--interval",
        type=options.whole_number(1, 3600),
        default=15,
        metavar="SECONDS",
        help="between readings (default: %(default)s)",
    )
    add("--once", action="store_true", help="report what holds now, and exit with 1 if anything does")


def run(args: argparse.Namespace) -> int:
    profile = Profile.load(args.profile)
    owner = f"0x{profile.account.owner.hex()}"
    with ExitStack() as resources:
        webhook = resources.enter_context(closing(Webhook(args.webhook))) if args.webhook else None
        watcher = resources.enter_context(closing(Watcher(profile, args.clock)))
        if not args.once:
            say(f"Watching {printable(profile.label)} of {owner} every {args.interval} s. Ctrl-C stops.")
        last_problem = None
        while True:
            reports = [_report(each, owner, profile.label, args.clock()) for each in watcher.poll()]
            _show(args, reports)
            problem = webhook.deliver(reports) if webhook else None
            if problem and problem != last_problem:
                say(f"pakt: not delivered to the webhook: {problem}")
            last_problem = problem
            if args.once:
                return FAULT if problem else REFUSED if reports else DONE
            time.sleep(args.interval)


def _report(finding: Finding, owner: str, label: str, now_ms: int) -> dict[str, Any]:
    return {"time": iso_time(now_ms, "seconds"), "owner": owner, "label": label, **finding._asdict()}


def _show(args: argparse.Namespace, reports: list[dict[str, Any]]) -> None:
    if args.once and args.json:
        print(json.dumps({"findings": reports}))
    elif args.once and not reports:
        print("Nothing needs your attention.")
    else:
        for report in reports:
            line = json.dumps(report) if args.json else printable(f"{report['time']}  {report['message']}")
            print(line, flush=True)
