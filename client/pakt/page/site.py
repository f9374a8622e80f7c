"""Links, sessions and the page's calls. It never signs: a profile's keys are dropped at the door."""

import secrets
import threading
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from pydantic import Field

from pakt.inputs import Address, Strict, validate
from pakt.onboarding import aftermath, steps, venue_steps
from pakt.onboarding.signing import Signable, parse_signature
from pakt.page.desk import Desk, describe
from pakt.page.server import Server
from pakt.profile import Profile
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

_LINK_LIFETIME_MS = 3_600_000
_MAX_VISITS = 64
# The id of the step behind the Disable button, which is always open.
_DISABLE = "disable"


class _Connect(Strict):
    address: Address


class _ForStep(Strict):
    step: str


class _Prepare(_ForStep):
    chain_id: int = Field(ge=1, lt=2**53)


class _Sign(_ForStep):
    signature: str


@dataclass
class _Visit:
    desk: Desk
    # Until the link is exchanged for a session. After that it is None.
    link_expires_ms: int | None
    prepared: tuple[str, Signable] | None = None


class Page:
    """Without `dashboard` it only collects signatures, and reads nothing from the host or the venue."""

    def __init__(self, profile: Profile, clock: Clock, *, port: int = 0, dashboard: bool = True) -> None:
        self._profile, self._clock = profile.changed(owner_key=None, proposer_key=None), clock
        self._lock = threading.Lock()
        self._visits: dict[bytes, _Visit] = {}
        self._dashboard = self.disable_step = None
        # Of the last disable made here, and whether the API wallet has been revoked since.
        self._acknowledgement: DisableAcknowledgement | None = None
        self._revoked = False
        if dashboard:
            from pakt.page.dashboard import Dashboard

            self.disable_step = steps.disable(self._profile, clock, self._disabled)
            self._dashboard = Dashboard(self._profile, clock)
        self._server = Server(self._call, port)

    def link(self, desk: Desk | None = None) -> str:
        """Works once, and shows only its own desk, so a later link cannot change what the owner is reading."""
        token = self._admit(_Visit(desk or Desk(), self._clock() + _LINK_LIFETIME_MS))
        # A fragment reaches no log and no Referer.
        return f"{self._server.origin}/#{token}"

    def close(self) -> None:
        self._server.close()
        if self._dashboard:
            self._dashboard.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _admit(self, visit: _Visit) -> str:
        secret = secrets.token_urlsafe(32)
        with self._lock:
            if len(self._visits) >= _MAX_VISITS:
                # Unused links go before open sessions.
                del self._visits[min(self._visits, key=lambda key: not self._visits[key].link_expires_ms)]
            self._visits[_hashed(secret)] = visit
        return secret

    def _exchange(self, token: str) -> str:
        with self._lock:
            visit = self._visits.get(_hashed(token))
            if visit is None or (visit.link_expires_ms or 0) < self._clock():
                raise Fault(
                    Code.UNAUTHENTICATED, "this link has been used or has expired; ask pakt for a new one"
                )
            del self._visits[_hashed(token)]
        return self._admit(_Visit(visit.desk, None))

    def _call(self, name: str, secret: str, body: Any) -> dict[str, Any]:
        if name == "session":
            return {"session": self._exchange(secret)}
        visit = self._visits.get(_hashed(secret))
        if visit is None or visit.link_expires_ms:
            raise Fault(Code.UNAUTHENTICATED, "open the page with the link that pakt printed")
        match name:
            case "state":
                return self._state(visit.desk)
            case "connect":
                visit.desk.give_address(validate(_Connect, body).address)
            case "prepare":
                return {"typed_data": self._prepare(visit, validate(_Prepare, body))}
            case "sign":
                return {"outcome": self._sign(visit, validate(_Sign, body))}
            case "decline":
                visit.desk.decline(validate(_ForStep, body).step)
            case _:
                raise Fault(Code.NOT_FOUND, "no such call")
        return {}

    def _state(self, desk: Desk) -> dict[str, Any]:
        return {
            "environment": self._profile.environment,
            "network": self._profile.network,
            "dashboard": self._dashboard and self._dashboard.view(),
            "disable": self.disable_step and describe(self.disable_step, _DISABLE),
            "aftermath": self._aftermath(),
            **desk.view(),
        }

    def _aftermath(self) -> dict[str, Any] | None:
        answer, now_ms = self._acknowledgement, self._clock()
        if answer is None:
            return None
        return {
            "still_live": aftermath.still_live(self._profile, answer, now_ms, revoked=self._revoked),
            "signatures_live": not self._revoked and aftermath.signatures_live(answer, now_ms),
        }

    def _prepare(self, visit: _Visit, request: _Prepare) -> dict[str, Any]:
        step = (request.step == _DISABLE and self.disable_step) or visit.desk.step(request.step)
        signable = step.prepare(request.chain_id)
        visit.prepared = request.step, signable
        return signable.typed_data

    def _sign(self, visit: _Visit, request: _Sign) -> str:
        prepared, signature = visit.prepared, parse_signature(request.signature, "the wallet's signature")
        if prepared is None or prepared[0] != request.step:
            raise invalid("nothing was prepared for that request")
        if request.step == _DISABLE and self.disable_step:
            step = self.disable_step
            outcome = step.complete(prepared[1], signature)
            visit.desk.record(outcome)
        else:
            step = visit.desk.step(request.step)
            outcome = visit.desk.complete(request.step, prepared[1], signature)
        visit.prepared = None
        if step.name == "revoke-agent":
            self._revoked = True
        if self._dashboard:
            self._dashboard.expire()
        if step is self.disable_step and self._profile.kind == "delegated":
            threading.Thread(target=self._offer_revocation, args=(visit.desk,), daemon=True).start()
        return outcome

    def _offer_revocation(self, desk: Desk) -> None:
        try:
            if step := venue_steps.revoke_agent(self._profile, self._clock):
                desk.put(step)
            else:
                self._revoked = True
        except Fault as fault:
            desk.record(f"The API wallet cannot be revoked from here just now: {fault.message}")

    def _disabled(self, acknowledgement: DisableAcknowledgement) -> None:
        assert self._dashboard
        self._acknowledgement, self._revoked = acknowledgement, False
        self._dashboard.note_disable()


def _hashed(secret: str) -> bytes:
    """Looking up a hash leaks nothing of the secret through timing."""
    return sha256(secret.encode()).digest()
