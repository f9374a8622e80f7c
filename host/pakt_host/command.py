"""`pakt host`: run the host and its enclave."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from pakt_service import config
from pakt_service.endpoints import FILE_SETTINGS, make_endpoint
from pakt_service.runner import run_service

if TYPE_CHECKING:
    from pakt_proto.rpc.client import Endpoint
    from pakt_service.listening import Listening


def configure(parser: argparse.ArgumentParser) -> None:
    config.add_flags(parser, "host")


def run(args: argparse.Namespace) -> int:
    values = config.load(args, "host", "dir", "attestor")

    def start(listening: Listening) -> Any:
        from pakt_host.server import Settings, serve

        attestor_access, witness_access = _access(values, "attestor"), _access(values, "witness")
        # The attestor's credentials never go to another address: someone else may run the witness.
        if "witness" not in values and not witness_access:
            witness_access = attestor_access
        settings = Settings(
            values["dir"],
            attestors=_endpoints(values["attestor"], attestor_access),
            witnesses=_endpoints(values.get("witness", values["attestor"]), witness_access),
            listening=listening,
            enclave_build=values.get("enclave_build"),
            gramine=values.get("gramine", False),
        )
        return serve(settings, args.clock)

    return run_service("host", values, start)


def _access(values: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: values[f"{name}_{key}"] for key in (*FILE_SETTINGS, "token") if f"{name}_{key}" in values}


def _endpoints(addresses: list[str], access: dict[str, Any]) -> list[Endpoint]:
    return [make_endpoint(address, **access) for address in addresses]
