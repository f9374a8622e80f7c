"""The enclave's own encoders and decoder, against eth-account and eth-abi."""

import json
import random

import eth_abi
from coincurve import PrivateKey
from eth_abi.exceptions import DecodingError
from eth_account import Account
from eth_utils import function_abi_to_4byte_selector, function_signature_to_4byte_selector

from pakt_enclave.venues.ethereum import encoding
from pakt_proto.faults import Fault
from pakt_proto.signing import sign_digest
from tests.kit import SHARED, needs_shared

EXEC_TYPES = ["address", "address", "uint256", "address", "bytes"]
EXEC = function_signature_to_4byte_selector(f"exec({','.join(EXEC_TYPES)})")
APPROVE = function_signature_to_4byte_selector("approve(address,uint256)")


def test_1500_transactions_equal_eth_accounts():
    draw, short_signatures = random.Random(5), 0

    def number():
        return draw.choice([0, 1, 127, 128, 255, 256, 2**64 - 1, draw.getrandbits(draw.randrange(1, 65))])

    for index in range(1500):
        key, to = PrivateKey(draw.randbytes(32)), draw.randbytes(draw.choice([20, 14])).rjust(20, b"\0")
        if index % 3:
            data = draw.randbytes(draw.choice([0, 1, 55, 56, 255, 256, 12_288, draw.randrange(300)]))
        else:
            amount = number()
            data = encoding.approve_calldata(to, amount)
            assert data == APPROVE + eth_abi.encode(["address", "uint256"], [to, amount])
        nonce, gas, (tip, fee) = number(), number(), sorted([number(), number()])
        fields = encoding.transaction_fields(nonce, tip, fee, gas, to, data)
        signature = sign_digest(key, encoding.signing_digest(fields))
        short_signatures += 0 in (signature[0], signature[32])
        theirs = {"chainId": 1, "nonce": nonce, "gas": gas, "to": to, "value": 0, "data": data}
        theirs |= {"maxFeePerGas": fee, "maxPriorityFeePerGas": tip}
        expected = Account.sign_transaction(theirs, key.secret).raw_transaction
        assert encoding.raw_transaction(fields, signature) == expected
    assert short_signatures > 5


def test_exec_is_accepted_exactly_when_eth_abi_re_encodes_it_to_itself():
    draw, accepted = random.Random(5), 0
    for _ in range(3000):
        arguments = [draw.randbytes(20), draw.randbytes(20), draw.getrandbits(70), draw.randbytes(20)]
        data = EXEC + eth_abi.encode(EXEC_TYPES, [*arguments, draw.randbytes(draw.randrange(70))])
        at, removed = draw.randrange(len(data) + 1), draw.choice([0, 1, 1, 1, 32])
        data = data[:at] + draw.randbytes(draw.choice([removed, removed, 0, 32])) + data[at + removed :]
        try:
            values = eth_abi.decode(EXEC_TYPES, data[4:])
            canonical = EXEC + eth_abi.encode(EXEC_TYPES, values) == data
        except (DecodingError, OverflowError):
            canonical = False
        try:
            ours = encoding.decode_exec(data)
        except Fault:
            ours = None
        assert ours == ((bytes.fromhex(values[1][2:]), values[2]) if canonical else None)
        accepted += canonical
    assert 500 < accepted < 2500


@needs_shared
def test_exec_is_allowance_holders():
    abi = json.loads((SHARED / "data/gateway/allowance_holder.abi.json").read_text())[0]
    assert function_abi_to_4byte_selector(abi) == encoding.EXEC_SELECTOR
    assert [each["name"] for each in abi["inputs"]][1:3] == ["token", "amount"]
