import argparse
import asyncio
import os
from pathlib import Path

import pytest

from pakt_api.settings import Settings
from pakt_api.worker import Worker
from pakt_proto.faults import Code, Fault
from pakt_proto.rpc.client import Endpoint
from pakt_service import config, tls

EXAMPLE = Path(__file__).parents[2] / "deploy" / "pakt.toml"
NOBODY = Endpoint("127.0.0.1:1")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cors_origins": ["*"]}, "wildcard"),
        ({"cors_origins": ["https://app.example.com/"]}, "no path"),
        ({"cors_origins": ["https://app.example.com:443"]}, "default port"),
        ({"cors_origins": ["http://app.example.com"]}, "must be https"),
    ],
)
def test_unsafe_or_useless_settings_are_refused(settings, cause):
    with pytest.raises(Fault, match=cause):
        Settings(NOBODY, NOBODY, **settings)


def test_the_example_config_is_valid():
    parser = argparse.ArgumentParser()
    config.add_flags(parser, "api")
    values = config.load(parser.parse_args(["--config", str(EXAMPLE)]), "api", "host", "witness", "tls_key")
    assert Settings(NOBODY, NOBODY, cors_origins=values["cors_origins"]).cors_origins


def test_plaintext_is_for_loopback_alone(tmp_path):
    assert tls.https_context("127.0.0.1:0", None, None) is None
    with pytest.raises(Fault, match="beyond loopback"):
        tls.https_context("0.0.0.0:8443", None, None)
    with pytest.raises(Fault, match="go together"):
        tls.https_context("127.0.0.1:0", None, tmp_path / "api.key")


def test_a_worker_that_dies_is_replaced():
    async def die_and_go_on(worker):
        with pytest.raises(Fault) as raised:
            await worker.run(os._exit, 1)
        assert raised.value.code == Code.UNAVAILABLE
        assert await worker.run(bytes, 2) == b"\0\0"

    worker = Worker()
    try:
        asyncio.run(die_and_go_on(worker))
    finally:
        worker.close()
