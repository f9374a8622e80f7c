"""What an owner asks of Hyperliquid, and tells it. None of it passes through the host."""

import time
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pakt.advice import onboard_command
from pakt.onboarding.terminal import say
from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.perps.hyperliquid.replies import spot_usdc
from pakt.profile import Profile, funds_address
from pakt_proto.faults import Code, Fault, invalid
from pakt_venues.http import NotSent, TransportError
from pakt_venues.hyperliquid.api import Api, Declined, read
from pakt_venues.hyperliquid.fields import BadReply, field, parse
from pakt_venues.hyperliquid.models import USDC_TOKEN, AgentRole, ExtraAgent

T = TypeVar("T")
_TIMEOUT_SECS = 10
_RATE_LIMIT_WINDOW_SECS = 65
_RATE_LIMIT_PAUSE_SECS = 2.0
_UNIFIED_MODES = ("unifiedAccount", "portfolioMargin")
# The venue takes about 1.5 s to show a change of API wallets.
_READ_BACK_PAUSES_SECS = (0, 0.5, 1.5, 3)


class Unanswered(Fault):
    """The venue may have executed the action."""


class Agent(NamedTuple):
    """An approved API wallet. The unnamed one has an empty name, and the venue does not tell its expiry."""

    name: str
    address: bytes
    valid_until_ms: int | None


class Venue:
    def __init__(self, profile: Profile, *, is_patient: bool = False) -> None:
        """A patient one waits out the rate limit, which an agent on this computer may have used up."""
        self._is_patient = is_patient
        self._gives_up_at: float | None = None
        if not profile.hyperliquid_url:
            raise invalid("the profile has no hyperliquid_url")
        if not profile.key_address:
            raise invalid(f"the profile has no key_address: run {onboard_command()}")
        self._url, self.is_mainnet = profile.hyperliquid_url, profile.network == "mainnet"
        self.key = profile.key_address
        # Approvals are the master's, and funds and positions the user's.
        self.master = funds_address(profile.account, self.key)
        self.sub_account = profile.sub_account
        self.user = self.sub_account or self.master

    def perps(self) -> HyperliquidVenue:
        return HyperliquidVenue(self._url, self.user, testnet=not self.is_mainnet)

    def equity(self) -> Decimal:
        with closing(self.perps()) as perps:
            return perps.account().equity_usd

    def is_unified(self, user: bytes) -> bool:
        """Such an account has one balance, which the venue calls spot, for spot and perpetuals alike."""
        return self._read("userAbstraction", user, partial(parse, model=str)) in _UNIFIED_MODES

    def idle_usdc(self, user: bytes) -> Decimal:
        """What a standard account holds in spot, where it backs no perpetual."""
        return Decimal(0) if self.is_unified(user) else self._read("spotClearinghouseState", user, spot_usdc)

    def usdc_token(self) -> str:
        """As a transfer names it."""
        return self.read("spotMeta", _usdc_token)

    def accepts_builder(self, builder: bytes, tenths_bp: int) -> bool:
        with closing(HyperliquidVenue(self._url, self.master, testnet=not self.is_mainnet)) as perps:
            return perps.accepts_builder(builder, tenths_bp)

    def agents(self) -> list[Agent]:
        return [
            Agent(each.name.partition(" valid_until ")[0], bytes.fromhex(each.address[2:]), each.valid_until)
            for each in self._read("extraAgents", self.master, lambda reply: parse(reply, list[ExtraAgent]))
        ]

    def approval(self, key: bytes | None = None) -> Agent | None:
        """The owner's approval of that key, or of the enclave's."""
        key = key or self.key
        if named := [agent for agent in self.agents() if agent.address == key]:
            return named[0]
        return Agent("", key, None) if self._read("userRole", key, _master) == self.master else None

    def comes_true(self, condition: Callable[[], bool]) -> bool:
        """For reading back a change, which the venue shows only after a moment."""
        for pause_secs in _READ_BACK_PAUSES_SECS:
            time.sleep(pause_secs)
            if condition():
                return True
        return False

    def submit(self, action: dict[str, Any], nonce: int, signature: bytes) -> None:
        parts = {"r": f"0x{signature[:32].hex()}", "s": f"0x{signature[32:64].hex()}", "v": signature[64]}
        self.exchange({"action": action, "nonce": nonce, "signature": parts})

    def exchange(self, request: dict[str, Any]) -> Any:
        """The reply, if its status is "ok"."""
        try:
            with closing(Api(self._url, _TIMEOUT_SECS)) as api:
                reply = self._ask(api.exchange, request)
        except (NotSent, Declined) as error:
            raise Fault(Code.UNAVAILABLE, f"Hyperliquid did not take the request: {error}") from None
        except TransportError as error:
            raise _unknown(str(error)) from None
        match reply:
            case {"status": "ok"}:
                return reply
            case {"status": "err", "response": reason}:
                raise invalid(f"Hyperliquid refused: {reason}")
        raise _unknown("the reply has no status")

    def read(self, kind: str, parser: Callable[[Any], T], **fields: Any) -> T:
        with closing(Api(self._url, _TIMEOUT_SECS)) as api:
            return read(partial(self._ask, api.info), {"type": kind, **fields}, parser)

    def _ask(self, send: Callable[[dict[str, Any]], Any], request: dict[str, Any]) -> Any:
        while True:
            try:
                reply = send(request)
            except Declined as error:
                if not (self._is_patient and str(error) == "HTTP 429"):
                    raise
                if self._gives_up_at is None:
                    self._gives_up_at = time.monotonic() + _RATE_LIMIT_WINDOW_SECS
                    say("Waiting for Hyperliquid's rate limit, for up to a minute.")
                if time.monotonic() >= self._gives_up_at:
                    raise
                time.sleep(_RATE_LIMIT_PAUSE_SECS)
            else:
                self._gives_up_at = None
                return reply

    def _read(self, kind: str, user: bytes, parser: Callable[[Any], T]) -> T:
        return self.read(kind, parser, user=f"0x{user.hex()}")


def _usdc_token(reply: Any) -> str:
    for token in field(reply, "tokens", list):
        if field(token, "index", int) == USDC_TOKEN:
            return f"USDC:{field(token, 'tokenId', str)}"
    raise BadReply("it does not list USDC")


def _master(reply: Any) -> bytes | None:
    is_agent = field(reply, "role", str) == "agent"
    return bytes.fromhex(field(reply, "data", AgentRole).user[2:]) if is_agent else None


def _unknown(problem: str) -> Fault:
    return Unanswered(
        Code.UNAVAILABLE,
        f"Hyperliquid may or may not have executed the request ({problem}):"
        " look at the account before you try again",
    )
