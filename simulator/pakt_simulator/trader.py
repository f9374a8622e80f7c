"""One sandbox account, with its owner's and its agent's keys to hand."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

from pakt import drafting, owner
from pakt.account import DEFAULT_LIFETIME_MS, Account
from pakt.profile import Profile, funds_address
from pakt.results import Result
from pakt_proto.clock import Clock
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement
from pakt_simulator.hyperliquid import Venue

Number = str | int | Decimal


class Surroundings(Protocol):
    """What a trader uses of its sandbox."""

    directory: Path
    venue: Venue

    @property
    def clock(self) -> Clock: ...


@dataclass
class Trader:
    sandbox: Surroundings
    profile: Profile
    account: Account
    proposer: bytes
    # Of the Pakt last activated.
    root: bytes = b""

    @property
    def user(self) -> str:
        """The address that holds the funds."""
        assert self.profile.key_address
        return "0x" + funds_address(self.account.name, self.profile.key_address).hex()

    @property
    def sign(self) -> owner.Signer:
        assert self.profile.owner_key
        return owner.key_signer(self.profile.owner_key)

    def save_profile(self) -> Path:
        """For code under test that takes a profile's path."""
        path = self.sandbox.directory / f"profile-{self.account.id.hex()[:16]}.json"
        self.profile.save(path, replace=True)
        return path

    def with_own_keys(self, draft: dict[str, Any]) -> dict[str, Any]:
        return drafting.with_keys_of(draft, self.profile)

    def activate(self, draft: dict[str, Any]) -> Result:
        pakt, artifact = drafting.compile_draft(self.with_own_keys(draft))
        activation, message = owner.activation_of(self.account, pakt, artifact, self.proposer)
        activation.owner_signature = self.sign(message)
        result = owner.submit_activation(self.account, activation)
        self.root = artifact.root
        return result

    def disable(self) -> DisableAcknowledgement:
        return owner.disable(self.profile, self.sign, clock=self.sandbox.clock)

    def order(self, *legs: dict[str, Any], lifetime_ms: int = DEFAULT_LIFETIME_MS) -> dict[str, Any]:
        """A prepared_hyperliquid_order intent, of legs from `leg`."""
        nonce = self.account.next_nonce()
        order = {"legs": list(legs), "grouping": "na", "vault_address": None}
        return {
            "kind": "prepared_hyperliquid_order",
            "order": {**order, "nonce": nonce, "expires_after_ms": nonce + lifetime_ms},
        }

    def action(self, action: dict[str, Any], lifetime_ms: int = DEFAULT_LIFETIME_MS) -> dict[str, Any]:
        """A hyperliquid_action intent."""
        nonce = self.account.next_nonce()
        return {
            "kind": "hyperliquid_action",
            "action": action,
            "nonce": nonce,
            "expires_after_ms": nonce + lifetime_ms,
        }

    def propose(self, intent: dict[str, Any]) -> Result:
        return self.account.propose(self.root, intent)

    def submit(self, result: Result) -> dict[str, Any]:
        """Sends a signed Hyperliquid action to the venue, and returns its reply."""
        return self.sandbox.venue.exchange(result.submission)


def leg(
    asset: int, size: Number, price: Number, *, is_buy: bool = True, reduce_only: bool = False
) -> dict[str, Any]:
    return {
        "asset": asset,
        "is_buy": is_buy,
        "limit_px": str(price),
        "sz": str(size),
        "reduce_only": reduce_only,
        "order_type": {"limit": {"tif": "ioc"}},
    }
