"""`pakt attestor`: run the evidence service and the witness."""

import argparse
import json
import logging
import signal
from dataclasses import fields
from pathlib import Path

from pakt.cli import DONE

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def natural(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at most 18 digits")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--dir",
        dest="directory",
        type=Path,
        required=True,
        metavar="DIR",
        help="holds the two keys, which are made on first use",
    )
    add("--listen", metavar="IP:PORT", help="default: a free port on 127.0.0.1")
    add(
        "--store",
        metavar="PATH_OR_URL",
        help="a SQLite file or a postgresql:// URL (default: DIR/witness.db)",
    )
    add("--hyperliquid-url", metavar="URL", help="the mainnet API; without it, mainnet is not read")
    add("--hyperliquid-testnet-url", metavar="URL", help="the testnet API; without it, testnet is not read")
    add("--ethereum-url", metavar="URL", help="a mainnet node's JSON-RPC; without it, Ethereum is not read")
    add("--gateway-url", metavar="URL", help="BOB Gateway's API; without it, no Gateway order is created")
    add(
        "--weight-per-minute",
        type=natural,
        metavar="N",
        help="the venue's budget; 0 is unmetered (default: 1200)",
    )
    add(
        "--fact-lifetime-ms",
        type=natural,
        metavar="N",
        help="cache every fact this long (default: by kind of fact)",
    )
    add(
        "--state-source-id",
        type=natural,
        metavar="N",
        help="the id that Pakts give this attestor (default: 1)",
    )


def run(args: argparse.Namespace) -> int:
    # Before any thread starts, so that all inherit the mask and the signal reaches sigwait.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    from pakt_attestor.server import Settings, serve

    given = {
        field.name: value
        for field in fields(Settings)
        if (value := getattr(args, field.name, None)) is not None
    }
    with serve(Settings(**given), args.clock) as attestor:
        # Only now, so that a failure to start is one line.
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        ready = {
            "address": attestor.address,
            "attestor_key": "0x" + attestor.attestor_key.hex(),
            "witness_key": "0x" + attestor.witness_key.hex(),
        }
        print(json.dumps(ready), flush=True)
        signal.sigwait(_STOP_SIGNALS)
    return DONE
