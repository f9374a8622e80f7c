"""What counts as an exit in queues, against the enclave's own reading of the same bytes."""

import json

import pytest

from pakt_enclave.perps import actions
from pakt_enclave.venues.hyperliquid.parsing import from_json, from_prepared
from pakt_proto.faults import Fault
from pakt_proto.rpc.exits import is_exit
from pakt_proto.v1.proposal_pb2 import Intent
from tests.trading import actions as venue
from tests.trading.actions import ioc, order

TIMES = {"nonce": 1, "expires_after_ms": 2}
CLOSE = order(ioc(reduce=True))


def from_text(text):
    return Intent(hyperliquid_action={"action_json": text, **TIMES}).SerializeToString()


def action(wire):
    return from_text(json.dumps(wire))


def prepared(*reduce_only):
    legs = [{"limit_px": "1", "sz": "1", "reduce_only": each} for each in reduce_only]
    return Intent(prepared_hyperliquid_order={"legs": legs, **TIMES}).SerializeToString()


def enclave_reads_an_exit(encoded):
    intent = Intent.FromString(encoded)
    try:
        if intent.HasField("hyperliquid_action"):
            parsed = from_json(intent.hyperliquid_action)
        else:
            parsed = from_prepared(intent.prepared_hyperliquid_order)
    except Fault:
        return False
    return isinstance(parsed.action, actions.Exit | actions.Protect | actions.Cancel | actions.ScheduleCancel)


EXITS = {
    "prepared": prepared(True, True),
    "close": action(CLOSE),
    "resting": action(order(venue.limit(reduce=True))),
    "stop": action(venue.on_position(venue.trigger("58000"))),
    "cancel": action(venue.cancel(1)),
    "cancel by cloid": action(venue.cancel_by_cloid("0x" + "11" * 16)),
    "scheduled cancel": action(venue.schedule_cancel()),
}
OTHERS = {
    "open": action(order(ioc())),
    "open with a stop": action(venue.open_with_stop()),
    "open behind a close": action(order(ioc(reduce=True), ioc())),
    "prepared open behind a close": prepared(True, False),
    "no legs": prepared(),
    "no orders": action(order()),
    "modify": action(venue.modify(1, venue.limit())),
    "leverage": action(venue.set_leverage(3)),
    "truthy": action(order(ioc(reduce=1))),
    "r twice, true first": from_text(json.dumps(CLOSE).replace('"r": true', '"r": true, "r": false')),
    "r twice, true last": from_text(json.dumps(CLOSE).replace('"r": true', '"r": false, "r": true')),
    "type twice": from_text(json.dumps(order(ioc()))[:-1] + ', "type": "cancel"}'),
    "a second kind after an exit": action(CLOSE) + prepared(False),
    "legs merged after an exit": prepared(True) + prepared(False),
    "a list as the type": action({"type": []}),
    "nested": from_text("[" * 5000),
    "empty": b"",
}


@pytest.mark.parametrize("name", [*EXITS, *OTHERS])
def test_an_exit_is_what_the_enclave_takes_for_one(name):
    encoded = (EXITS | OTHERS)[name]
    assert is_exit(encoded) == enclave_reads_an_exit(encoded) == (name in EXITS)


def test_bytes_that_are_no_intent_are_no_exit():
    assert not is_exit(b"\xff")
