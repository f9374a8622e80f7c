"""The simulator's contracts: Vyper source, and its runtime code, which `build.py` writes."""

import json
from pathlib import Path

from eth_abi import abi
from eth_utils.abi import function_signature_to_4byte_selector

DIRECTORY = Path(__file__).parent
COMPILED = DIRECTORY / "compiled.json"

# Mainnet's addresses, but for the router's, which is made up.
USDT = bytes.fromhex("dac17f958d2ee523a2206206994597c13d831ec7")
ALLOWANCE_HOLDER = bytes.fromhex("0000000000001ff3684f28c67538d4d072c22734")
ROUTER = bytes.fromhex("b0b0" * 10)
FEEDS = {
    "BTC": bytes.fromhex("f4030086522a5beea4988f8ca5b36dbc97bee88c"),
    "ETH": bytes.fromhex("5f4ec3df9cbd43714fe2740f5e3616155c5b8419"),
    "USDT": bytes.fromhex("3e7d1eab13ad0104d2750b8863b489d65364e32d"),
}


def code_by_address() -> dict[bytes, bytes]:
    compiled = json.loads(COMPILED.read_bytes())["contracts"]
    names = {USDT: "Token", ALLOWANCE_HOLDER: "AllowanceHolder", ROUTER: "Router"}
    names |= dict.fromkeys(FEEDS.values(), "Feed")
    return {address: bytes.fromhex(compiled[name]["runtime"][2:]) for address, name in names.items()}


def calldata(signature: str, *arguments: object) -> bytes:
    types = [name for name in signature.partition("(")[2][:-1].split(",") if name]
    return function_signature_to_4byte_selector(signature) + abi.encode(types, arguments)
