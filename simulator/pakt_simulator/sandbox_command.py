"""`pakt sandbox`: run every party, simulated, on loopback."""

import argparse
import json
import signal
from pathlib import Path

from pakt.cli import DONE
from pakt_simulator.controls import serve_controls
from pakt_simulator.sandbox import Sandbox


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--dir",
        dest="directory",
        type=Path,
        required=True,
        metavar="DIR",
        help="the same DIR resumes as it was left",
    )
    add("--pakt", metavar="FILE_OR_TEMPLATE", help="activated with the sandbox's keys (default: balanced)")
    add("--venue-data", type=Path, metavar="DIR", help="answer /info requests of type T with DIR/T.json")
    add("--wallet", action="store_true", help="use a wallet account, whose own key holds the funds")
    add("--gramine", action="store_true", help="run the enclave under gramine-direct")


def run(args: argparse.Namespace) -> int:
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, _stop)
    sandbox = Sandbox(
        args.directory, args.pakt, venue_data=args.venue_data, wallet=args.wallet, gramine=args.gramine
    )
    with sandbox:
        serve_controls(sandbox)
        print(json.dumps(sandbox.summary()), flush=True)
        while True:
            signal.pause()


def _stop(*_: object) -> None:
    # A second signal must not cut the shutdown short.
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    raise SystemExit(DONE)
