"""An account's state, which only enclaves of its deployment can open."""

from msgspec import Struct, msgpack

from pakt_enclave.keys import Keys
from pakt_proto.faults import Code, Fault
from pakt_proto.sealing import BrokenSeal


class State(Struct, array_like=True, gc=False):
    """A new field goes last and has a default, so that stored states still read."""

    # An encoded Grant, and an encoded Usage.
    grant: bytes = b""
    usage: bytes = b""
    # Of the latest receipt.
    sequence: int = 0
    receipt_hash: bytes = b""
    time_ms: int = 0


_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(State).decode


def seal_state(keys: Keys, account_id: bytes, state: State) -> bytes:
    return keys.state_sealer.seal(_encode(state), account_id)


def open_state(keys: Keys, account_id: bytes, sealed: bytes) -> State:
    """No bytes are a new account."""
    try:
        return _decode(keys.state_sealer.open(sealed, account_id)) if sealed else State()
    except BrokenSeal:
        raise Fault(Code.STATE_CONFLICT, "the sealed state is damaged, or is not this account's") from None
