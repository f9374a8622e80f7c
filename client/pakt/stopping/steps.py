"""Stop and close, as steps that a command or the page takes in order. Only the venue has to answer."""

import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from coincurve import PrivateKey

from pakt.advice import command
from pakt.onboarding import aftermath, steps, venue_steps
from pakt.onboarding.holdings import Holdings, Reader
from pakt.onboarding.signing import Card, Section, Step
from pakt.onboarding.venue import Venue
from pakt.profile import Profile, remember
from pakt.stopping.closing_key import ClosingKey
from pakt.stopping.markets import LatestPakt
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault, invalid
from pakt_proto.signing import address_of
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

# How far from the mark each attempt at a close may fill.
_SLIPPAGES = (Decimal("0.01"), Decimal("0.025"), Decimal("0.05"), Decimal("0.05"))
_PAUSE_SECS = 0.5
_FROM_PROFILE = "The host did not show the latest Pakt, so its markets are those that this profile recorded."
_UNKNOWN_MARKETS = (
    "Neither the host nor this profile says which markets the Pakt trades, so this closes every market,"
    " your own trades included."
)


@dataclass(frozen=True)
class Plan:
    holdings: Holdings
    card: Card
    # If not, it covers every market, and only a person who has read the card should go on.
    knows_markets: bool


@dataclass(frozen=True)
class Report:
    disabled: bool
    signatures_ended: bool
    closed: list[str]
    cancelled: list[str]
    left: list[str]
    # Why something is left, or not disabled or ended.
    problems: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return self.disabled and self.signatures_ended and not self.left

    def lines(self) -> list[str]:
        done = [
            *(f"Closed {each}" for each in self.closed),
            *(f"Cancelled {each}" for each in self.cancelled),
            *(f"STILL OPEN {each}" for each in self.left),
            *self.problems,
        ]
        if not self.is_complete:
            return [*done, f"This is not finished: run {command('disable', '--close')} again."]
        return [
            *done,
            "Nothing is open in the Pakt's markets, and no signature that the agent kept can be used.",
        ]

    def to_json(self) -> dict[str, Any]:
        return {"complete": self.is_complete, **vars(self)}


class StopAndClose:
    """1. The owner signs `disable_step()`.
    2. `plan()` lists what would be closed.
    3. The owner signs `approval_step(plan)`. A wallet account gives `use_backup(key)` instead.
    4. `close()` cancels and closes. It can be called again.
    5. The owner may sign `revocation_step()`, which a wallet account does not have.

    What a later run needs without the host is noted in the profile at `path`.
    """

    def __init__(self, profile: Profile, clock: Clock, path: Path | None = None) -> None:
        self._profile, self._clock, self._path = profile, clock, path
        self._venue = Venue(profile, is_patient=True)
        self._latest = LatestPakt(profile, clock)
        self._reader: Reader | None = None
        self._key: ClosingKey | None = None
        self._key_address: bytes | None = None
        self._not_disabled = "the owner has not signed a disable"
        self._signatures_ended = False
        self._successor_warning: str | None = None
        self.acknowledgement: DisableAcknowledgement | None = None

    def disable_step(self) -> Step:
        """A witness that does not answer is noted, and stops nothing."""

        def acknowledged(acknowledgement: DisableAcknowledgement) -> None:
            self.acknowledgement = acknowledgement

        def failed(fault: Fault) -> str:
            self._not_disabled = fault.message.removeprefix("not disabled: ")
            return f"Not disabled: {self._not_disabled}. Closing needs only the venue, and goes on."

        return steps.disable(self._profile, self._clock, acknowledged, failed)

    def plan(self, *, all_markets: bool = False) -> Plan:
        confirmed = self._latest.profile()
        if confirmed:
            self._profile, self._venue = confirmed, Venue(confirmed, is_patient=True)
            remember(self._path, markets=confirmed.markets, sub_account=confirmed.sub_account)
        markets = "any" if all_markets else self._profile.markets
        if markets == []:
            raise invalid("the Pakt trades nothing on Hyperliquid, so there is nothing to close")
        self._reader = Reader(self._venue, markets if isinstance(markets, list) else None)
        holdings = self._reader.read()
        warnings = []
        if markets is None:
            warnings.append(_UNKNOWN_MARKETS)
        elif not confirmed and not all_markets:
            warnings.append(_FROM_PROFILE)
        return Plan(holdings, self._card(holdings, warnings), knows_markets=markets is not None)

    def approval_step(self, plan: Plan) -> Step:
        """A new key takes the API wallet's name, which revokes the enclave's key and all that it signed."""
        name = venue_steps.own_slot(
            self._venue, self._profile.api_wallet, self._clock, f"close-{self._venue.key[:4].hex()}"
        )
        self._successor_warning = venue_steps.successor_warning(self._profile, self._venue, self._clock)
        # The next run must find the successor under the old name too.
        if not self._successor_warning:
            remember(self._path, api_wallet=name)
        key = PrivateKey()
        address = address_of(key.public_key)

        def approved() -> str:
            self._key, self._key_address = ClosingKey(self._venue, key, self._clock), address
            return "Hyperliquid approved the closing key, in place of the agent's API wallet."

        prepare = venue_steps.agent_approval(
            self._venue, self._clock, address, name, venue_steps.CLOSING_KEY_LIFETIME_MS, approved
        )
        return Step("approve-closing-key", self._profile.account.owner, plan.card, prepare)

    def use_backup(self, key: PrivateKey) -> None:
        address = address_of(key.public_key)
        if address != self._venue.key:
            raise invalid(f"the backup holds the key of 0x{address.hex()}, which is not this account's")
        self._key = ClosingKey(self._venue, key, self._clock)

    def close(self) -> Report:
        key, reader = self._key, self._reader
        if key is None or reader is None:
            raise invalid("nothing can be closed before the owner has approved it")
        not_ended = self._end_signatures(key)
        # Read again: a kept signature may have been used while the owner was reading the plan.
        first = left = reader.read()
        problems: list[str] = []
        for attempt, slippage in enumerate(_SLIPPAGES):
            if left.is_empty:
                break
            time.sleep(_PAUSE_SECS * attempt)
            problems = key.cancel([each for each in left.orders if not each.order.reduce_only])
            for held in left.positions:
                problems += key.close(held, slippage)
            left = reader.read(None if left.unread else left.dexes)
            # A position that is still there keeps its stop.
            if spare := [each for each in left.orders if each.order.coin not in left.held_markets]:
                problems += key.cancel(spare)
                left = reader.read(None if left.unread else left.dexes)
        problems = [*(problems if not left.is_empty else []), *not_ended]
        if self.acknowledgement is None:
            problems.append(f"The Pakt is not disabled: {self._not_disabled}.")
        resting = {each.order.oid for each in left.orders}
        # What cannot be read is not known to be gone.
        gone = Holdings() if left.unread else first
        return Report(
            disabled=self.acknowledgement is not None,
            signatures_ended=not not_ended,
            closed=[str(each) for each in gone.positions if each.position.market not in left.held_markets],
            cancelled=[str(each) for each in gone.orders if each.order.oid not in resting],
            left=left.lines(),
            problems=problems,
        )

    def revocation_step(self) -> Step | None:
        """Of the closing key, which otherwise dies with this process and frees its slot in two hours."""
        if self._key_address is None:
            return None
        return venue_steps.revoke_closing_key(self._profile, self._clock, self._key_address)

    def _card(self, holdings: Holdings, warnings: list[str]) -> Card:
        if self._profile.kind == "wallet":
            how = "The backup's key first ends every signature that the agent has kept."
        else:
            how = (
                "A key that stays in this computer's memory replaces the agent's API wallet,"
                " which ends every signature that the agent has kept."
            )
            warnings = [*warnings, f"To trade again afterwards, you will need {command('renew')}."]
        sections = [
            Section("To close and cancel", "plain", holdings.lines() or ["Nothing is open just now."])
        ]
        if holdings.others:
            sections.append(
                Section("Outside the Pakt, and left alone", "plain", [*map(str, holdings.others)])
            )
        return Card(
            "Close everything in the Pakt's markets",
            f"{how} It then cancels orders, and closes positions at up to {max(_SLIPPAGES):.0%} from the mark.",
            {"Funds": f"0x{self._venue.user.hex()}", **venue_steps.venue_facts(self._profile)},
            warnings,
            sections,
        )

    def _end_signatures(self, key: ClosingKey) -> list[str]:
        """Says why some may still live."""
        if self._successor_warning:
            return [self._successor_warning]
        if self._signatures_ended:
            return []
        answer = self.acknowledgement
        if self._profile.kind == "delegated":
            problems = self._confirm_eviction()
        else:
            key.skip_enclave_nonces(answer.void_through_ms if answer else 0)
            may_live = answer is None or aftermath.signatures_live(answer, self._clock())
            problems = key.burn_nonces() if may_live else []
        if problems:
            return [f"Signatures that the agent kept may work until they expire: {problems[0]}."]
        # A wallet account's key goes on signing until it is disabled.
        self._signatures_ended = answer is not None
        return []

    def _confirm_eviction(self) -> list[str]:
        try:
            is_gone = self._venue.comes_true(lambda: self._venue.approval() is None)
        except Fault as fault:
            return [fault.message]
        return [] if is_gone else ["Hyperliquid still lists the agent's API wallet"]
