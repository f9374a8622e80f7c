"""Deep nesting fails cleanly in a process whose recursion limit a library has raised."""

import json
import sys

import pytest
import requests
import rlp
import urllib3

from pakt.hyperliquid_adapter import PaktExchange
from pakt.inputs import parse_json
from pakt.results import Result
from pakt_enclave.venues.hyperliquid import parsing
from pakt_proto.clock import wall_clock_ms
from pakt_proto.faults import Fault
from pakt_proto.limits import MAX_NESTING
from pakt_proto.nesting import TooDeep, load_json
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from pakt_proto.v1.receipt_pb2 import Outcome
from pakt_service import config
from pakt_simulator.ethereum import Ethereum
from pakt_simulator.hyperliquid import Venue, VenueServer

DEEP = "[" * 300_000


@pytest.fixture(autouse=True)
def raised_recursion_limit():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1_000_000)
    yield
    sys.setrecursionlimit(before)


def test_the_limit_counts_depth_and_not_brackets():
    for text in ("[" * MAX_NESTING + "1" + "]" * MAX_NESTING, json.dumps([[]] * 999), json.dumps('"' + DEEP)):
        assert load_json(text) == json.loads(text)
    with pytest.raises(TooDeep):
        load_json("[" * (MAX_NESTING + 1) + "1" + "]" * (MAX_NESTING + 1))


@pytest.mark.parametrize(
    "data", [DEEP, '{"a":' * 150_000, DEEP.encode("utf-16"), '["]]]",' * 140_000], ids=range(4)
)
def test_a_users_file(data):
    with pytest.raises(Fault, match="nested more than 32 deep"):
        parse_json(data, "the file")


def test_a_config(tmp_path):
    (tmp_path / "pakt.toml").write_text("a = " + DEEP)
    with pytest.raises(Fault, match="over 200 brackets"):
        config._read(tmp_path / "pakt.toml")


def test_an_action_and_a_submission():
    with pytest.raises(Fault, match="over 200 brackets"):
        parsing.from_json(HyperliquidAction(action_json=DEEP))
    with pytest.raises(TooDeep):
        Result(Outcome(submission='{"a":' + DEEP)).to_json()


def test_a_reply_to_the_venues_sdk(sandbox, monkeypatch):
    with PaktExchange(sandbox.trader.profile, clock=sandbox.clock) as exchange:
        assert exchange.info.meta()["universe"]
        monkeypatch.setattr(requests.Response, "text", DEEP)
        for api in (exchange, exchange.info):
            with pytest.raises(TooDeep):
                api.post("/info", {"type": "meta"})


def test_the_simulated_venue():
    with VenueServer(Venue()) as server:
        headers = {"Content-Type": "application/json"}
        assert urllib3.request("POST", server.url + "/info", body=DEEP, headers=headers).status == 400


def test_the_simulated_chain():
    ethereum, raw = Ethereum(wall_clock_ms), b""
    assert ethereum.answer("POST", "/", DEEP.encode())[0] == 400
    for _ in range(1000):
        raw = rlp.codec.length_prefix(len(raw), 0xC0) + raw
    call = {"jsonrpc": "2.0", "id": 1, "method": "eth_sendRawTransaction", "params": ["0x02" + raw.hex()]}
    assert b"nested more than 200 deep" in ethereum.answer("POST", "/", json.dumps(call).encode())[1]
