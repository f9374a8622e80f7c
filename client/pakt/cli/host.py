"""`pakt host`: run the host and its enclave."""

import argparse
import json
import logging
import signal
from pathlib import Path

from pakt.cli import DONE

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dir", dest="directory", type=Path, required=True, metavar="DIR", help="holds the sealed seed")
    add("--attestor", required=True, metavar="HOST:PORT")
    add("--witness", metavar="HOST:PORT", help="default: the attestor's address")
    add("--listen", default="127.0.0.1:0", metavar="IP:PORT", help="default: a free port on 127.0.0.1")
    add(
        "--enclave-build",
        type=Path,
        metavar="DIR",
        help="the output of `make enclave`, for an SGX deployment",
    )
    add("--gramine", action="store_true", help="run a simulated deployment under gramine-direct")


def run(args: argparse.Namespace) -> int:
    # Before any thread starts, so that all inherit the mask and the signal reaches sigwait.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    from pakt_host.server import Settings, serve

    settings = Settings(
        args.directory, args.attestor, args.witness, args.listen, args.enclave_build, args.gramine
    )
    with serve(settings, args.clock) as host:
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        print(
            json.dumps({"address": host.server.address, "deployment_id": host.deployment_id.hex()}),
            flush=True,
        )
        signal.sigwait(_STOP_SIGNALS)
    return DONE
