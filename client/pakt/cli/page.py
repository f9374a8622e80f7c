"""`pakt page`: serve the owner's page until interrupted."""

import argparse
import json
import signal
import sys
from contextlib import suppress

from pakt.cli import DONE
from pakt.onboarding import options
from pakt.onboarding.terminal import say
from pakt.page import Page
from pakt.profile import Profile


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_port(parser)


def run(args: argparse.Namespace) -> int:
    with Page(Profile.load(args.profile), args.clock, port=args.port) as page, suppress(KeyboardInterrupt):
        link = page.link()
        print(json.dumps({"url": link}) if args.json else link, flush=True)
        say("Open the link in the browser that has your wallet. It works once.")
        if sys.stdin.isatty() and not args.json:
            say("Enter prints another, and Ctrl-C stops the page.")
            while sys.stdin.buffer.readline():
                print(page.link(), flush=True)
        signal.pause()
    return DONE
