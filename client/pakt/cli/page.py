"""`pakt page`: serve the owner's page until interrupted."""

import argparse
import json
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from pakt.cli import DONE
from pakt.onboarding import options
from pakt.onboarding.terminal import say
from pakt.page import Desk, Page
from pakt.page.wallet import say_new_link
from pakt.profile import Profile


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_port(parser)
    parser.add_argument(
        "--backup",
        type=Path,
        metavar="FILE",
        help="a wallet account's backup, for Stop and close (default: beside the profile)",
    )


def run(args: argparse.Namespace) -> int:
    profile, desk = Profile.load(args.profile), Desk(clock=args.clock)
    page = Page(profile, args.clock, port=args.port, profile_path=args.profile, backup_path=args.backup)
    with page, suppress(KeyboardInterrupt):
        link = page.link(desk)
        print(json.dumps({"url": link}) if args.json else link, flush=True)
        say("Open the link in the browser that has your wallet. It works once.")
        if sys.stdin.isatty() and not args.json:
            say("Enter prints another, and Ctrl-C stops the page.")
            threading.Thread(target=_print_links, args=(page, desk), daemon=True).start()
        while True:
            time.sleep(1)
            say_new_link(page, desk)
    return DONE


def _print_links(page: Page, desk: Desk) -> None:
    # Unbuffered, since a thread that holds a buffer's lock would abort the interpreter as it exits.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as terminal:
        while terminal.readline():
            print(page.link(desk), flush=True)
