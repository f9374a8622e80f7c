"""An API in this process, and a caller who speaks only HTTP and JSON."""

import json
from base64 import b64encode
from contextlib import contextmanager

import urllib3
from eth_account import Account

from pakt_api.drafting import Venue
from pakt_api.server import serve
from pakt_api.settings import DEFAULT_WEIGHT_PER_MINUTE, Settings
from pakt_proto.rpc.client import Endpoint

PAGE = "https://app.example.com"


def b64(value):
    return b64encode(value).decode()


def sign(key, typed_data):
    """With eth_account, which shares no code with Pakt's own EIP-712."""
    return b64(Account.sign_typed_data(key, full_message=typed_data).signature)


class Caller:
    def __init__(self, url, ca=None):
        self.url = url
        self._http = urllib3.PoolManager(ca_certs=ca, retries=False, maxsize=64)

    def close(self):
        self._http.connection_from_url(self.url).close()

    def request(self, path, body=b"{}", method="POST", **headers):
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self._http.request(
            method, self.url + path, body=body, headers={"Content-Type": "application/json", **named}
        )

    def call(self, name, body=b"{}", **headers):
        reply = self.request(f"/v1/{name}", body, **headers)
        assert reply.status == 200, reply.data
        return reply.json()

    def fault(self, name, body=b"{}", **headers):
        """The status, the code and the message."""
        reply = self.request(f"/v1/{name}", body, **headers)
        error = reply.json()["error"]
        return reply.status, error["code"], error["message"]


@contextmanager
def api_for(sandbox, host=None, **changed):
    settings = {
        "host": Endpoint(host or sandbox.host.address),
        "witness": Endpoint(sandbox.attestor.address),
        "cors_origins": [PAGE],
        "venue": Venue(sandbox.venue_server.url, False, DEFAULT_WEIGHT_PER_MINUTE),
    }
    with serve(Settings(**settings | changed), sandbox.clock) as running:
        yield Caller(running.url)


def account_of(trader):
    name = trader.account.name
    return {"owner": b64(name.owner), "label": name.label, "kind": "ACCOUNT_KIND_DELEGATED"}


def pins_of(sandbox):
    return {"deployment_id": b64(sandbox.pins.deployment_id), "environment": "simulated"}


def signed_proposal(api, trader, action):
    nonce = trader.account.next_nonce()
    intent = {"action_json": json.dumps(action), "nonce": nonce, "expires_after_ms": str(nonce + 30_000)}
    request = {
        "deployment_id": b64(trader.profile.deployment_id),
        "account_id": b64(trader.account.id),
        "pakt_root": b64(trader.root),
        "intent": {"hyperliquid_action": intent},
    }
    prepared = api.call("PrepareProposal", request)
    signature = sign(trader.profile.proposer_key, prepared["typed_data"])
    return prepared["proposal"] | {"proposer_signature": signature}


def signed_disable(api, trader):
    prepared = api.call("PrepareDisable", pins_of(trader.sandbox) | {"account": account_of(trader)})
    signature = sign(trader.profile.owner_key, prepared["typed_data"])
    return {"disable": prepared["disable"] | {"owner_signature": signature}}
