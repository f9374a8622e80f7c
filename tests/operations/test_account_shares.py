"""An account's token goes to an agent or a browser, which must not use up what its tenant's other accounts need."""

import pytest

from pakt_proto.faults import Code, Fault
from pakt_proto.v1.common_pb2 import Account
from pakt_service.account_tokens import AccountTokens
from pakt_service.credentials import editing, make_credential, token_hash
from pakt_service.guard import Guard
from pakt_service.rules import Capacity, Rank, Scoped


class Context:
    def __init__(self, token):
        self.token = token

    def invocation_metadata(self):
        return [("authorization", f"Bearer {self.token}")]


class Tenant:
    """Each request is a rank, and what to do while the call is under way."""

    def __init__(self, directory, rate):
        self._issuer = make_credential(
            kind="token", sha256=token_hash("t"), tenant="t", services=["host"], all_accounts=True, rate=rate
        )
        with editing(directory / "access.json", create=True) as draft:
            draft.credentials.append(self._issuer)
        self._tokens = AccountTokens()
        self._tokens.secret = b"secret"
        capacity = Capacity(calls=24, ordinary_calls=8)
        guard = Guard(directory / "access.json", capacity, takes_certificates=False, tokens=self._tokens)
        rule = Scoped("host", None, rank=lambda request: request[0], only_reads=True)
        self._handle = guard.protect("Call", rule, lambda request: request, lambda request: request[1]())

    def token(self, number, *, read_only=False):
        return self._tokens.issue(
            self._issuer, bytes([number]) * 32, Account(owner=bytes(20)), read_only=read_only
        )

    def admits(self, token, rank, meanwhile=lambda: None):
        try:
            self._handle(iter([(rank, meanwhile)]), Context(token))
        except Fault as fault:
            if fault.code != Code.OVERLOADED:
                raise
            return False
        return True


@pytest.fixture(autouse=True)
def _no_bucket_refills(monkeypatch):
    monkeypatch.setattr("pakt_service.throttles.time", type("Stopped", (), {"monotonic": lambda: 0}))


def test_one_accounts_flood_leaves_the_others_their_rate(tmp_path):
    tenant = Tenant(tmp_path, rate=40)
    flooding = tenant.token(1, read_only=True)
    # Base64 has many spellings of one token.
    spellings = [flooding + "=" * count for count in range(400)]
    assert sum(tenant.admits(token, Rank.EXIT) for token in spellings) == 20
    for token in (tenant.token(1), tenant.token(2), "t"):
        assert all(tenant.admits(token, rank) for rank in Rank)


def test_tokens_do_not_multiply_their_issuers_rate(tmp_path):
    tenant = Tenant(tmp_path, rate=40)
    assert sum(tenant.admits(tenant.token(number), Rank.ORDINARY) for number in range(200)) == 80


@pytest.mark.parametrize("rank", [Rank.ORDINARY, Rank.EXIT])
def test_one_accounts_stuck_calls_leave_the_others_room(tmp_path, rank):
    tenant, admitted = Tenant(tmp_path, rate=10_000), {}

    def pile_up():
        if not tenant.admits(tenant.token(1), rank, pile_up):
            admitted["others"] = [tenant.admits(tenant.token(2), each) for each in Rank]
            admitted["own exit"] = tenant.admits(tenant.token(1), Rank.EXIT)

    pile_up()
    assert admitted == {"others": [True] * 3, "own exit": rank is Rank.ORDINARY}
    assert tenant.admits(tenant.token(1), rank)
