"""Governance and operators at their commands, and a host that lies."""

import json
from contextlib import closing, contextmanager

from eth_account import Account

from pakt.connection import Connection
from pakt.page.dashboard import Dashboard
from pakt.profile import Governance
from pakt_proto import typed_data
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.rpc import services
from pakt_proto.v1.pakt_service_pb2 import CreateAccountRequest
from pakt_service.server import Server
from pakt_simulator.trader import leg
from tests.kit import BTC, call_pakt

DELAY_SECS = 600
GOVERNORS = [Account.create() for _ in range(3)]
GOVERNANCE = Governance(keys=[each.address for each in GOVERNORS], threshold=2, delay_secs=DELAY_SECS)


def deployment(*arguments):
    done = call_pakt("deployment", *arguments, "--json")
    assert done.returncode == 0, done.stdout
    return done.json


def refused(status, *arguments):
    done = call_pakt("deployment", *arguments, "--json")
    assert done.returncode == status, done.stdout
    return done.json["error"]["message"]


def announce(sandbox, deployment_id, old, new):
    draft = sandbox.directory / f"upgrade-{deployment_id[:8]}-{old[:8]}-{new[:8]}.json"
    measurements = ["--from-measurement", old, "--to-measurement", new]
    deployment("upgrade", "draft", "--deployment-id", deployment_id, *measurements, "--out", draft)
    message = json.loads(draft.read_text())
    signatures = [each.sign_typed_data(full_message=message).signature.hex() for each in GOVERNORS[:2]]
    deployment(
        "upgrade", "announce", draft, "--witness", sandbox.attestor.address, "--signature", *signatures
    )


def served_by(host, sandbox, trader, **pins):
    """The same trader, through another host."""
    profile = trader.profile.changed(host=host.address, **pins)
    connection = sandbox._stack.enter_context(Connection(profile, sandbox.clock))
    return type(trader)(sandbox, profile, connection.account(), trader.proposer, trader.root)


def small_order(trader):
    return trader.order(leg(BTC, "0.0005", 60_000))


def buy(trader):
    return trader.propose(small_order(trader))


def export_request(trader):
    recipient, account = b"\x09" + bytes(31), trader.account
    message = typed_data.key_export(account.connection.deployment_id, "simulated", account.id, recipient)
    export = {"recipient_key": recipient, "owner_signature": trader.sign(message)}
    return CreateAccountRequest(account=account.name, export=export)


def page_view(profile, clock):
    """What the page shows, once it has read the Pakt and the timeline."""
    with closing(Dashboard(profile, clock)) as dashboard:
        return dashboard.read_now() | {"timeline": dashboard.history().page("all", 0)["rows"]}


class LyingHost:
    """Passes each call to a real host, unless `lies` has an answer for it."""

    def __init__(self, honest):
        self.honest, self.lies = honest, {}

    def __getattr__(self, name):
        if name not in services.PAKT.methods_by_name:
            raise AttributeError(name)
        return lambda request: (self.lies.get(name) or getattr(self.honest, name))(request)


@contextmanager
def lying_host(sandbox):
    host = LyingHost(sandbox.connection.host)
    server = Server("127.0.0.1:0", {services.PAKT: host}, max_request_bytes=MAX_REQUEST_BYTES)
    server.start()
    host.address = server.address
    try:
        yield host
    finally:
        server.stop()
