"""`pakt sandbox`: run every party, simulated, on loopback."""

import argparse
import json
import signal
from pathlib import Path

from pakt.cli import DONE
from pakt.onboarding.options import port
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
    add("--api", action="store_true", help="also run `pakt api`; each of the next three implies it")
    add("--api-tls", action="store_true", help="serve it over TLS, under the certificate DIR/api.pem")
    add("--api-origin", action="append", default=[], metavar="ORIGIN", help="a web page that may call it")
    add("--api-port", type=port, default=0, metavar="PORT", help="default: a free one")


def run(args: argparse.Namespace) -> int:
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, _stop)
    sandbox = Sandbox(
        args.directory, args.pakt, venue_data=args.venue_data, wallet=args.wallet, gramine=args.gramine
    )
    with sandbox:
        serve_controls(sandbox)
        summary = sandbox.summary()
        if args.api or args.api_tls or args.api_origin or args.api_port:
            api = sandbox.start_api(tls=args.api_tls, origins=args.api_origin, port=args.api_port)
            summary |= api.summary()
        print(json.dumps(summary), flush=True)
        while True:
            signal.pause()


def _stop(*_: object) -> None:
    # A second signal must not cut the shutdown short.
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    raise SystemExit(DONE)
