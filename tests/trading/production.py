"""An account in one process, with production's cache and weight budget."""

import json
from itertools import count

from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.context_pb2 import ContextSelection
from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, SIGNED_NOT_SUBMITTED
from pakt_simulator.inprocess import Agent, Stack


def production(directory, **options):
    return Stack(directory, **{"fact_lifetime_ms": None, "weight_per_minute": 1200, **options})


class Bot(Agent):
    def __init__(self, stack, draft, deposit=1000):
        super().__init__(stack, draft, deposit)
        self.stack, self.venue, self._serials = stack, stack.venue, count()

    def wait(self, seconds):
        self.stack.now_ms += round(seconds * 1000)

    def ask(self, action, lifetime_ms=2000, nonce=None, vault=b""):
        now_ms = self.stack.now_ms
        message = HyperliquidAction(
            action_json=json.dumps(action),
            nonce=nonce or now_ms + next(self._serials) % 1000,
            expires_after_ms=now_ms + lifetime_ms,
            vault_address=vault,
        )
        return self.propose(Intent(hyperliquid_action=message))

    def signs(self, action, **options):
        outcome = self.ask(action, **options)
        assert outcome.status == SIGNED_NOT_SUBMITTED, outcome.reason
        return outcome

    def refuses(self, action, *kinds, **options):
        outcome = self.ask(action, **options)
        assert outcome.status == REFUSED_NOT_SIGNED
        assert {violation.kind for violation in outcome.violations} == set(kinds), outcome.reason
        return outcome

    def execute(self, action, **options):
        """Signs and submits, and returns the venue's statuses."""
        reply = self.venue.exchange(json.loads(self.signs(action, **options).submission))
        assert reply["status"] == "ok", reply
        statuses = reply["response"].get("data", {}).get("statuses", [])
        assert not any("error" in status for status in statuses), statuses
        return statuses

    def context(self, *assets):
        request = rpc.GetExecutionContextRequest(
            account_id=self.id, selection=ContextSelection(assets=assets)
        )
        return self.stack.host.GetExecutionContext(request).context

    def headroom(self, kind):
        return next(row for row in self.context().headroom if row.kind == kind)

    def oids(self, order_type):
        return [each["oid"] for each in self.venue.open_orders(self.user) if each["orderType"] == order_type]
