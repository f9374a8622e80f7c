"""`pakt api`: serve HTTP and JSON in front of the host and the witness."""

import argparse
from typing import Any

from pakt_proto.faults import invalid
from pakt_service import config
from pakt_service.endpoints import make_endpoint
from pakt_service.runner import run_service


def configure(parser: argparse.ArgumentParser) -> None:
    config.add_flags(parser, "api")


def run(args: argparse.Namespace) -> int:
    values = config.load(args, "api", "host", "witness")
    # Taken out, since the other services' rule for these also asks for an access file.
    listening = {key: values.pop(key) for key in ("listen", "tls_certificate", "tls_key") if key in values}

    def start(_: object) -> Any:
        from pakt_api.drafting import Venue
        from pakt_api.server import serve
        from pakt_api.settings import DEFAULT_WEIGHT_PER_MINUTE, Settings

        mainnet, testnet = values.get("hyperliquid_url"), values.get("hyperliquid_testnet_url")
        if mainnet and testnet:
            raise invalid("an API drafts for one network: keep hyperliquid_url or hyperliquid_testnet_url")
        url, weight = mainnet or testnet, values.get("weight_per_minute", DEFAULT_WEIGHT_PER_MINUTE)
        settings = Settings(
            host=make_endpoint(values["host"], ca=values.get("host_ca")),
            witness=make_endpoint(values["witness"], ca=values.get("witness_ca")),
            cors_origins=values.get("cors_origins", ()),
            venue=Venue(url, bool(testnet), weight) if url else None,
            **listening,
        )
        return serve(settings, args.clock)

    return run_service("api", values, start)
