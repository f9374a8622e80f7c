"""The three fixed shapes that the enclave writes or reads: an EIP-1559 transaction, `approve` and `exec`."""

from pakt_proto.ethereum import CHAIN_ID
from pakt_proto.faults import invalid
from pakt_proto.signing import keccak

_APPROVE = bytes.fromhex("095ea7b3")
# AllowanceHolder.exec(address operator, address token, uint256 amount, address target, bytes data)
EXEC_SELECTOR = bytes.fromhex("2213bc0b")
_ADDRESS_PADDING = bytes(12)
_INNER_OFFSET = (5 * 32).to_bytes(32)
_INNER_START = 4 + 6 * 32

_TYPE = b"\x02"
_STRING, _LIST = 0x80, 0xC0
_NO_VALUE, _NO_ACCESS_LIST = bytes([_STRING]), bytes([_LIST])


def approve_calldata(spender: bytes, amount: int) -> bytes:
    return _APPROVE + _ADDRESS_PADDING + spender + amount.to_bytes(32)


def decode_exec(data: bytes) -> tuple[bytes, int]:
    """The token and the amount. Only the one canonical encoding passes, so the contract reads the same."""
    if data[:4] != EXEC_SELECTOR:
        raise invalid(
            f"tx.data calls 0x{data[:4].hex()}, not AllowanceHolder.exec, which is 0x{EXEC_SELECTOR.hex()}"
        )
    if len(data) < _INNER_START:
        raise invalid("tx.data is cut short: it lacks some of exec's arguments")
    if data[132:164] != _INNER_OFFSET:
        raise invalid("tx.data is not canonical: the offset of the inner call is shifted from 160")
    if not data[4:16] == data[36:48] == data[100:112] == _ADDRESS_PADDING:
        raise invalid("tx.data is not canonical: an address has bits set above its 20 bytes")
    inner_length = int.from_bytes(data[164:_INNER_START])
    inner_end = _INNER_START + inner_length
    excess = len(data) - inner_end - -inner_length % 32
    if excess < 0:
        raise invalid("tx.data is cut short: it ends before the inner call does")
    if excess:
        raise invalid(f"tx.data has trailing bytes: {excess} after exec's arguments")
    if any(data[inner_end:]):
        raise invalid("tx.data is not canonical: the inner call's padding is not zero")
    return data[48:68], int.from_bytes(data[68:100])


def transaction_fields(
    nonce: int, priority_fee: int, max_fee: int, gas_limit: int, to: bytes, data: bytes
) -> bytes:
    """The RLP items that are signed. It sends no ether."""
    numbers = map(_number, (CHAIN_ID, nonce, priority_fee, max_fee, gas_limit))
    return b"".join((*numbers, _string(to), _NO_VALUE, _string(data), _NO_ACCESS_LIST))


def signing_digest(fields: bytes) -> bytes:
    return keccak(_envelope(fields))


def raw_transaction(fields: bytes, signature: bytes) -> bytes:
    r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])
    return _envelope(fields + _number(signature[64] % 27) + _number(r) + _number(s))


def _envelope(items: bytes) -> bytes:
    return _TYPE + _header(_LIST, len(items)) + items


def _number(value: int) -> bytes:
    """Of up to 55 bytes."""
    if 0 < value < _STRING:
        return value.to_bytes()
    size = (value.bit_length() + 7) // 8
    return (_STRING + size).to_bytes() + value.to_bytes(size)


def _string(data: bytes) -> bytes:
    length = len(data)
    return data if length == 1 and data[0] < _STRING else _header(_STRING, length) + data


def _header(base: int, length: int) -> bytes:
    if length < 56:
        return (base + length).to_bytes()
    size = (length.bit_length() + 7) // 8
    return (base + 55 + size).to_bytes() + length.to_bytes(size)
