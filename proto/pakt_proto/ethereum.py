"""Ethereum mainnet's addresses, and the names that attestor, enclave and client must agree on."""

import re

from pakt_proto.v1.common_pb2 import CHAIN_ETHEREUM_MAINNET
from pakt_proto.v1.ethereum_pb2 import EthereumQuery, GatewayPlan
from pakt_proto.v1.evidence_pb2 import EvidenceQuery

CHAIN_ID = 1
# Gateway's name for the chain.
CHAIN_LABEL = "ethereum"
USDT = bytes.fromhex("dAC17F958D2ee523a2206206994597C13D831ec7")
USDT_DECIMALS = 6
ALLOWANCE_HOLDER = bytes.fromhex("0000000000001fF3684f28c67538d4D072C22734")
# Chainlink's proxies, by their field in EthereumWallet.
FEEDS = {
    "btc_usd": bytes.fromhex("F4030086522a5bEEa4988F8cA5B36dbC97BeE88c"),
    "eth_usd": bytes.fromhex("5f4eC3Df9cbd43714FE2740f5E3616155c5b8419"),
    "usdt_usd": bytes.fromhex("3E7d1eAB13ad0104d2750B8863b489D65364e32D"),
}

ORDER_ID = re.compile("^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$")
# Gateway's contract reverts an order that is mined later than this after its creation.
ORDER_LIFETIME_MS = 300_000
MAX_CALLDATA_BYTES = 12 * 1024
REQUEST_ID_BYTES = 16
HOW_TO_PLAN = "create one with `pakt gateway order` or the PlanGatewayOrder RPC"


def least_sats(plan: GatewayPlan) -> int:
    """What the recipient gets after fees and the whole slippage."""
    return plan.output_sats * max(0, 10_000 - plan.slippage_bps) // 10_000


def plan_query(wallet: bytes, order_id: str) -> bytes:
    query = EthereumQuery(chain=CHAIN_ETHEREUM_MAINNET, wallet=wallet, order_id=order_id)
    return EvidenceQuery(ethereum=query).SerializeToString()
