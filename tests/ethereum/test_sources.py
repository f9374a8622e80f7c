"""The attestor against a faulty node or Gateway, and the simulator against what it stands in for."""

import json
from hashlib import sha256
from types import SimpleNamespace

import pytest
from eth_account import Account

from pakt_attestor.ethereum.batches import Batches
from pakt_attestor.ethereum.gateway import create_order, get_quote
from pakt_attestor.ethereum.node import read_wallet
from pakt_attestor.ethereum.transport import JsonEndpoint
from pakt_proto.clock import wall_clock_ms
from pakt_proto.ethereum import ALLOWANCE_HOLDER, USDT
from pakt_proto.faults import Code, Fault
from pakt_proto.v1.ethereum_pb2 import GatewayOrderTerms
from pakt_simulator.ethereum import ChainError, Ethereum, contracts
from tests.kit import SHARED, USD, needs_shared

WALLET = b"\x77" * 20
TERMS = GatewayOrderTerms(amount=100 * USD, recipient="bc1qrcpt", slippage_bps=50)


@pytest.fixture
def chain():
    return Ethereum(wall_clock_ms)


def plan(chain, terms=TERMS):
    gateway = JsonEndpoint(chain.answer, "Gateway")
    return create_order(gateway, get_quote(gateway, WALLET, terms, wall_clock_ms()))


def read(exchange):
    return read_wallet(
        Batches(JsonEndpoint(exchange, "the node")), WALLET, USDT, ALLOWANCE_HOLDER, wall_clock_ms()
    )


def test_a_block_between_two_reads_does_not_mix_them(chain):
    def busy_node(*request):
        chain.fund(WALLET, usdt=1, ether=1)
        return chain.answer(*request)

    facts = read(busy_node)
    assert chain.token_balance(WALLET) == 2 * USD
    assert (int.from_bytes(facts.token_balance), int.from_bytes(facts.ether_balance)) == (USD, 10**18)
    assert (facts.btc_usd.answer_e8, int.from_bytes(facts.base_fee)) == (60_000 * 10**8, 500_000_000)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda reply: reply.replace(b'"result": "0x1"', b'"result": "0x2105"'), "on chain 8453"),
        (lambda reply: reply.replace(b"baseFeePerGas", b"fee"), "not in the form"),
        (lambda reply: reply.replace(b'"id": 1,', b'"id": 99,'), "did not give the finalized block"),
        (lambda reply: reply.replace(b'0006"', b'0012"'), "does not have 6 decimals"),
        (lambda reply: b'{"error": "no batches"}', "not in the form"),
        (lambda reply: reply[:-1], "is not JSON"),
    ],
)
def test_a_faulty_node_gives_no_evidence(chain, edit, message):
    with pytest.raises(Fault, match=message) as raised:
        read(lambda *request: (200, edit(chain.answer(*request)[1])))
    assert raised.value.code is Code.EVIDENCE_UNAVAILABLE


@pytest.mark.parametrize(
    ("reply", "edit", "message"),
    [
        ("quote", lambda quote: quote.update(recipient="bc1qother"), "quoted recipient bc1qother"),
        ("quote", lambda quote: quote.update(slippage=300), "quoted slippage 300"),
        ("quote", lambda quote: quote["outputAmount"].update(chain="bob"), "quoted dstChain bob"),
        ("quote", lambda quote: quote.pop("refundAddress"), "offramp.refundAddress"),
        ("order", lambda order: order["tx"].update(data=order["tx"]["data"][:-1]), "offramp.tx.data"),
        ("order", lambda order: order["tx"].update(value="1"), "offramp.tx.value"),
        ("order", lambda order: order["tx"].update(to="0x" + "33" * 20), "another contract"),
        ("order", lambda order: order.update(order_id="../key"), "offramp.order_id"),
    ],
)
def test_a_faulty_gateway_gives_no_plan(chain, reply, edit, message):
    setattr(chain.gateway, f"edit_{reply}", edit)
    with pytest.raises(Fault, match=message):
        plan(chain)


def test_gateways_own_refusal_is_passed_on(chain):
    with pytest.raises(Fault, match=r"invalid_request: Gateway declined.*too low"):
        plan(chain, GatewayOrderTerms(amount=1, recipient="bc1qrcpt", slippage_bps=50))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            {"has_route": False},
            "invalid_request: Gateway declined the order: HTTP 404, NO_ROUTE: No route found$",
        ),
        ({"blocks_country": True}, "execution_not_integrated: .* some countries.*: HTTP 403, Access denied$"),
    ],
)
def test_no_route_and_a_blocked_country_are_named_and_not_worth_a_retry(chain, setting, message):
    vars(chain.gateway).update(setting)
    with pytest.raises(Fault, match=message) as raised:
        plan(chain)
    assert raised.value.retry != "wait"


@pytest.mark.parametrize(
    ("status", "body", "ending"),
    [
        (403, b"error code: 1009\n", "HTTP 403, error code: 1009"),
        (403, b"", "HTTP 403, with no reason"),
        (404, b'{"error": "a\\u001b[2J\\nb"}', "HTTP 404, a\\x1b[2J b"),
        (404, b"\xff" + b"x" * 10**5, "HTTP 404, \ufffd" + "x" * 299),
        (503, b'{"code": "INTERNAL_ERROR", "error": "later"}', "HTTP 503, INTERNAL_ERROR: later"),
    ],
    ids=["text", "empty", "control characters", "long", "outage"],
)
def test_a_reason_stays_one_short_line_of_text(status, body, ending):
    with pytest.raises(Fault) as raised:
        get_quote(JsonEndpoint(lambda *_: (status, body), "Gateway"), WALLET, TERMS, 0)
    assert raised.value.message.endswith(ending)


def refusal(identifier, message):
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": -32000, "message": message}}


REFUSALS = {
    "Geth": None,
    "Erigon": lambda batch: (200, refusal(None, "batch limit 3 exceeded")),
    "each request": lambda batch: (200, [refusal(each["id"], "Batch is too long") for each in batch]),
    "HTTP 413": lambda batch: (413, "too large"),
    "HTTP 500": lambda batch: (500, refusal(None, "Batch is too long")),
}


@pytest.mark.parametrize("max_batch", [0, 3, 10])
@pytest.mark.parametrize("style", REFUSALS)
def test_a_refused_batch_is_split_and_the_size_remembered(style, max_batch):
    now_ms, refused = wall_clock_ms(), []
    chain = Ethereum(lambda: now_ms)
    chain.fund(WALLET, usdt=7)
    whole = read(chain.answer)
    chain.node.max_batch = max_batch

    def exchange(method, target, body):
        if isinstance(batch := json.loads(body), list) and len(batch) > max_batch:
            refused.append(batch)
            if REFUSALS[style]:
                status, reply = REFUSALS[style](batch)
                return status, json.dumps(reply).encode()
        return chain.answer(method, target, body)

    node = Batches(JsonEndpoint(exchange, "the node"))
    assert read_wallet(node, WALLET, USDT, ALLOWANCE_HOLDER, wall_clock_ms()) == whole and refused
    refused.clear()
    assert read_wallet(node, WALLET, USDT, ALLOWANCE_HOLDER, wall_clock_ms()) == whole and not refused


def test_a_node_that_limits_its_rate_is_not_sent_more_requests():
    asked = []
    with pytest.raises(Fault, match="HTTP 429"):
        read(lambda *request: asked.append(request) or (429, b"slow down"))
    assert len(asked) == 1


@needs_shared
def test_the_simulated_gateway_answers_in_the_recorded_shapes(chain):
    def shape(value):
        return {name: shape(each) for name, each in value.items()} if isinstance(value, dict) else type(value)

    replies = []

    def recording(*request):
        status, body = chain.answer(*request)
        replies.append(shape(json.loads(body)))
        return status, body

    plan(SimpleNamespace(answer=recording))
    recorded = json.loads((SHARED / "data/gateway/v4_offramp_responses.json").read_text())
    assert replies == [shape(recorded["get_quote"]), shape(recorded["create_order"])]


def test_the_compiled_contracts_are_of_their_source():
    compiled = json.loads(contracts.COMPILED.read_text())["contracts"]
    sources = {path.stem: sha256(path.read_bytes()).hexdigest() for path in contracts.DIRECTORY.glob("*.vy")}
    assert {name: each["source_sha256"] for name, each in compiled.items()} == sources


def test_the_contracts_behave_like_usdt_and_allowance_holder():
    now_ms, key = wall_clock_ms(), Account.create()
    chain, address = Ethereum(lambda: now_ms), bytes.fromhex(key.address[2:])
    chain.fund(address, usdt=300)

    def send(to, data, **changes):
        fields = {"chainId": 1, "nonce": chain.nonce(address), "gas": 300_000, "to": to, "data": data}
        fields |= {"maxFeePerGas": 10**9, "maxPriorityFeePerGas": 0} | changes
        return chain.send(key.sign_transaction(fields).raw_transaction.hex()).succeeded

    approve, order = (
        contracts.calldata("approve(address,uint256)", ALLOWANCE_HOLDER, 300 * USD),
        plan(chain)[1],
    )
    assert not send(ALLOWANCE_HOLDER, order)
    assert chain.ether_balance(address) < 10**18, "a revert pays for gas"
    assert chain.chain.call(chain.latest, USDT, approve) == b""
    assert send(USDT, approve) and not send(USDT, approve)
    draw = contracts.calldata("transferFrom(address,address,address,uint256)", USDT, address, WALLET, 1)
    assert not send(ALLOWANCE_HOLDER, draw)
    assert not send(ALLOWANCE_HOLDER, order[:68] + (99 * USD).to_bytes(32) + order[100:])
    assert send(ALLOWANCE_HOLDER, order + b"trailing bytes")
    now_ms += 301_000
    assert not send(ALLOWANCE_HOLDER, order)
    assert chain.token_balance(address) == 200 * USD
    for changes in ({"chainId": 8453}, {"nonce": 99}, {"maxFeePerGas": 1}, {"gas": 21_000}):
        with pytest.raises(ChainError):
            send(USDT, approve, **changes)
