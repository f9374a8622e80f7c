"""Links, sessions and the page's calls. It never signs as owner or agent: their keys are dropped at the door."""

import secrets
import threading
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field

from pakt.advice import command
from pakt.inputs import Address, Strict, validate
from pakt.onboarding.signing import Signable, Step, parse_signature
from pakt.page.desk import Desk
from pakt.page.server import Server
from pakt.profile import Profile
from pakt_proto.clock import Clock
from pakt_proto.faults import Code, Fault, invalid

if TYPE_CHECKING:
    from pakt.page.dashboard import Dashboard
    from pakt.page.errands import Errand, Errands
    from pakt.page.history import History

LINK_LIFETIME_MS = 3_600_000
_MAX_VISITS = 64
# An open tab looks twice a second.
_CLOSED_AFTER_SECS = 3
_COMMANDS = {
    "page": "page",
    "renew": "renew",
    "disable": "disable",
    "revoke": "disable --revoke",
    "close": "disable --close",
}
_USED = (
    "this link has been used or has expired. Once its tab is closed, the terminal prints a new one."
    " If your agent gave you the link, ask it for another"
)


class _Connect(Strict):
    address: Address


class _Start(Strict):
    errand: Literal["disable", "revoke", "close"]


class _History(Strict):
    show: Literal["all", "fills", "stop_outs", "refused", "signed", "owner"]
    start: int = Field(ge=0, lt=2**31)


class _ForStep(Strict):
    step: str


class _Prepare(_ForStep):
    chain_id: int = Field(ge=1, lt=2**53)


class _Sign(_ForStep):
    signature: str


class _Unlock(_ForStep):
    passphrase: str = Field(repr=False)


@dataclass
class _Visit:
    desk: Desk
    # Until the link is exchanged for a session. After that it is None.
    link_expires_ms: int | None
    prepared: tuple[str, Signable] | None = None
    # What the owner last started from this tab. It is shown in front of the link's own request.
    errand: "Errand | None" = None
    # Older pages of the timeline continue the first one, whatever has happened since.
    history: "History | None" = None

    def desk_of(self, request_id: str) -> Desk:
        return self.errand.desk if self.errand and self.errand.desk.holds(request_id) else self.desk

    def begin(self, errand: "Errand") -> None:
        if self.errand:
            self.errand.abandon()
        self.errand = errand


class Page:
    """Without `dashboard` it only collects signatures, and reads nothing from the host or the venue.

    With the two paths, stop and close can note what it learns, and open a wallet account's backup.
    """

    def __init__(
        self,
        profile: Profile,
        clock: Clock,
        *,
        port: int = 0,
        dashboard: bool = True,
        profile_path: Path | None = None,
        backup_path: Path | None = None,
    ) -> None:
        self._profile, self._clock = profile.changed(owner_key=None, proposer_key=None), clock
        self._lock = threading.Lock()
        self._visits: dict[bytes, _Visit] = {}
        self._dashboard: Dashboard | None = None
        self._errands: Errands | None = None
        self.disable_step: Step | None = None
        if dashboard:
            # Slow to import, and a signature needs neither.
            from pakt.page import dashboard as dashboards
            from pakt.page import errands

            self._dashboard = dashboards.Dashboard(self._profile, clock)
            self._errands = errands.Errands(self._dashboard, clock, profile_path, backup_path)
            self.disable_step = self._errands.disable_step
        self._server = Server(self._call, port)

    def link(self, desk: Desk | None = None) -> str:
        """Works once, and shows only its own desk, so a later link cannot change what the owner is reading."""
        token = self._admit(_Visit(desk or Desk(), self._clock() + LINK_LIFETIME_MS))
        # A fragment reaches no log and no Referer.
        return f"{self._server.origin}/#{token}"

    def link_if_lost(self, desk: Desk) -> str | None:
        """A new link, if the desk's tab seems to be closed and it has no link left that works."""
        with self._lock:
            expiries_ms = [visit.link_expires_ms for visit in self._visits.values() if visit.desk is desk]
        has_link = any(expiry_ms and expiry_ms >= self._clock() for expiry_ms in expiries_ms)
        has_tab = None in expiries_ms and desk.unseen_secs() < _CLOSED_AFTER_SECS
        return None if has_link or has_tab else self.link(desk)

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
                raise Fault(Code.UNAUTHENTICATED, _USED)
            del self._visits[_hashed(token)]
        visit.desk.note_look()
        return self._admit(_Visit(visit.desk, None))

    def _call(self, name: str, secret: str, body: Any) -> dict[str, Any]:
        if name == "session":
            return {"session": self._exchange(secret)}
        visit = self._visits.get(_hashed(secret))
        if visit is None or visit.link_expires_ms:
            raise Fault(Code.UNAUTHENTICATED, "open the page with the link that pakt printed")
        match name:
            case "state":
                return self._state(visit)
            case "link":
                return {"link": self.link(visit.desk)}
            case "history":
                return self._history(visit, validate(_History, body))
            case "start" if self._errands:
                visit.begin(self._errands.start(validate(_Start, body).errand))
            case "connect":
                visit.desk.give_address(validate(_Connect, body).address)
            case "prepare":
                return {"typed_data": self._prepare(visit, validate(_Prepare, body))}
            case "sign":
                self._sign(visit, validate(_Sign, body))
            case "unlock":
                unlock = validate(_Unlock, body)
                visit.desk_of(unlock.step).unlock(unlock.step, unlock.passphrase)
            case "decline":
                request_id = validate(_ForStep, body).step
                visit.desk_of(request_id).decline(request_id)
            case _:
                raise Fault(Code.NOT_FOUND, "no such call")
        return {}

    def _state(self, visit: _Visit) -> dict[str, Any]:
        state = {
            "now_ms": self._clock(),
            "environment": self._profile.environment,
            "network": self._profile.network,
            # For when the command that serves the page has gone.
            "commands": {name: command(*words.split()) for name, words in _COMMANDS.items()},
            "dashboard": None,
            "errand": None,
            **visit.desk.view(),
        }
        if not (self._dashboard and self._errands):
            return state
        state |= {"dashboard": self._dashboard.view(), "kept_signatures": self._errands.kept_signatures()}
        if errand := visit.errand:
            # Before its desk is read, or its last outcome could be missed.
            is_running, shown = errand.is_running, errand.desk.view()
            state["outcomes"] += shown["outcomes"]
            if is_running:
                state |= {"errand": errand.name, "step": shown["step"], "doing": shown["doing"]}
        # "Disabled" must not stay on the page once the owner has activated again from elsewhere.
        is_superseded = self._dashboard.activated_since
        return state | {
            "outcomes": [each for each in state["outcomes"] if not is_superseded(each["time_ms"])]
        }

    def _history(self, visit: _Visit, request: _History) -> dict[str, Any]:
        if self._dashboard is None:
            raise Fault(Code.NOT_FOUND, "this page has no timeline")
        if visit.history is None or request.start == 0:
            visit.history = self._dashboard.history()
        return visit.history.page(request.show, request.start)

    def _prepare(self, visit: _Visit, request: _Prepare) -> dict[str, Any]:
        signable = visit.desk_of(request.step).step(request.step).prepare(request.chain_id)
        visit.prepared = request.step, signable
        return signable.typed_data

    def _sign(self, visit: _Visit, request: _Sign) -> None:
        prepared, signature = visit.prepared, parse_signature(request.signature, "the wallet's signature")
        if prepared is None or prepared[0] != request.step:
            raise invalid("nothing was prepared for that request")
        desk = visit.desk_of(request.step)
        step = desk.step(request.step)
        try:
            desk.complete(request.step, prepared[1], signature)
        finally:
            # Even a request that failed may have taken effect.
            if self._dashboard:
                self._dashboard.expire()
        visit.prepared = None
        if self._errands and desk is visit.desk and step is self.disable_step:
            visit.begin(self._errands.after_disable())


def _hashed(secret: str) -> bytes:
    """Looking up a hash leaks nothing of the secret through timing."""
    return sha256(secret.encode()).digest()
