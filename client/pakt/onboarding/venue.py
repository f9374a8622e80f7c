"""What an owner asks of Hyperliquid, and tells it. None of it passes through the host."""

from collections.abc import Callable
from contextlib import closing
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from pakt.perps.hyperliquid import HyperliquidVenue
from pakt.profile import Profile, funds_address
from pakt_proto.faults import Code, Fault, invalid
from pakt_venues.http import NotSent, TransportError
from pakt_venues.hyperliquid.api import Api, Declined, read
from pakt_venues.hyperliquid.fields import field, parse
from pakt_venues.hyperliquid.models import AgentRole, ExtraAgent

T = TypeVar("T")
_TIMEOUT_SECS = 10


class Agent(NamedTuple):
    """An approved API wallet. The unnamed one has an empty name, and the venue does not tell its expiry."""

    name: str
    address: bytes
    valid_until_ms: int | None


class Venue:
    def __init__(self, profile: Profile) -> None:
        if not profile.hyperliquid_url:
            raise invalid("the profile has no hyperliquid_url")
        if not profile.key_address:
            raise invalid("the profile has no key_address: run `pakt onboard`")
        self._url, self.is_mainnet = profile.hyperliquid_url, profile.network == "mainnet"
        self.key = profile.key_address
        self.user = funds_address(profile.account, self.key)

    def perps(self) -> HyperliquidVenue:
        return HyperliquidVenue(self._url, self.user, testnet=not self.is_mainnet)

    def equity(self) -> Decimal:
        with closing(self.perps()) as perps:
            return perps.account().equity_usd

    def accepts_builder(self, builder: bytes, tenths_bp: int) -> bool:
        with closing(self.perps()) as perps:
            return perps.accepts_builder(builder, tenths_bp)

    def agents(self) -> list[Agent]:
        return [
            Agent(each.name.partition(" valid_until ")[0], bytes.fromhex(each.address[2:]), each.valid_until)
            for each in self._read("extraAgents", self.user, lambda reply: parse(reply, list[ExtraAgent]))
        ]

    def approval(self) -> Agent | None:
        """The owner's approval of the enclave's key."""
        if named := [agent for agent in self.agents() if agent.address == self.key]:
            return named[0]
        master = self._read("userRole", self.key, _master)
        return Agent("", self.key, None) if master == self.user else None

    def submit(self, action: dict[str, Any], nonce: int, signature: bytes) -> None:
        parts = {"r": f"0x{signature[:32].hex()}", "s": f"0x{signature[32:64].hex()}", "v": signature[64]}
        try:
            with closing(Api(self._url, _TIMEOUT_SECS)) as api:
                reply = api.exchange({"action": action, "nonce": nonce, "signature": parts})
        except (NotSent, Declined) as error:
            raise Fault(Code.UNAVAILABLE, f"Hyperliquid did not take the {action['type']}: {error}") from None
        except TransportError as error:
            raise _unknown(action, str(error)) from None
        match reply:
            case {"status": "ok"}:
                return
            case {"status": "err", "response": reason}:
                raise invalid(f"Hyperliquid refused the {action['type']}: {reason}")
        raise _unknown(action, "the reply has no status")

    def _read(self, kind: str, user: bytes, parser: Callable[[Any], T]) -> T:
        with closing(Api(self._url, _TIMEOUT_SECS)) as api:
            return read(api.info, {"type": kind, "user": f"0x{user.hex()}"}, parser)


def _master(reply: Any) -> bytes | None:
    is_agent = field(reply, "role", str) == "agent"
    return bytes.fromhex(field(reply, "data", AgentRole).user[2:]) if is_agent else None


def _unknown(action: dict[str, Any], problem: str) -> Fault:
    return Fault(
        Code.UNAVAILABLE,
        f"Hyperliquid may or may not have executed the {action['type']} ({problem}):"
        " look at the account before you try again",
    )
