"""`pakt attestor`: run the evidence service and the witness."""

import argparse
from typing import Any

from pakt_service import config
from pakt_service.listening import Listening
from pakt_service.runner import run_service


def configure(parser: argparse.ArgumentParser) -> None:
    config.add_flags(parser, "attestor")


def run(args: argparse.Namespace) -> int:
    values = config.load(args, "attestor", "dir")

    def start(listening: Listening) -> Any:
        from pakt_attestor.server import Settings, serve

        return serve(Settings(values.pop("dir"), listening, **values), args.clock)

    return run_service("attestor", values, start)
