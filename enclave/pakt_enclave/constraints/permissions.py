"""Kinds that each add a power. A Pakt without one refuses whatever needs it."""

from typing import Annotated

from pakt_enclave.constraints.base import Breaches, Constraint, Policy
from pakt_enclave.constraints.guards import ExitAllowance, RateLimit
from pakt_enclave.fields import HYPERLIQUID, Address, Uint
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.perps.actions import FreeCancel, Modify, ScheduleCancel
from pakt_enclave.perps.proposed import ProposedPerps
from pakt_enclave.units import counted, duration


class Permission(Constraint[ProposedPerps]):
    chains = HYPERLIQUID
    checked_when_absent = True

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        return []

    @classmethod
    def denied(cls, asked: str, power: str) -> Breach:
        return Breach(
            cls.kind,
            "absent",
            asked,
            f"the Pakt lacks {cls.kind}, so the agent cannot {power}",
            Basis.REQUEST,
        )


class RestingOrders(Permission, number=40, kind="resting_orders"):
    max_orders: Annotated[int, Uint(16, 1, 1000)]

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        if isinstance(proposed.action, FreeCancel):
            yield from self._check_cancel_allowance(proposed, policy)
        if any(leg.rests for leg in proposed.own.opens):
            total = sum(leg.rests and policy.allows(leg.asset) for leg in proposed.pending)
            if total > self.max_orders:
                message = f"resting opens come to {total:,}, and the cap is {self.max_orders:,}"
                yield Breach(self.kind, self.max_orders, total, message)

    def cancel_allowance(self, policy: Policy) -> int | None:
        """Enough to cancel, twice, all that may rest and all that one window can place. None is no limit."""
        rate_limit, exits = policy.find(RateLimit), policy.find(ExitAllowance)
        if rate_limit is None:
            return None
        return 2 * (self.max_orders + rate_limit.max_actions + (exits.max_actions if exits else 0))

    def _check_cancel_allowance(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        """The venue gives an address only so many requests, and its exits need some."""
        limit, window, span_ms = (
            self.cancel_allowance(policy),
            proposed.facts.recent_cancels,
            policy.rate_window_ms,
        )
        total = window.spent(span_ms, proposed.now_ms) + proposed.action.count
        if limit is not None and total > limit:
            message = f"{counted(total, 'cancel')} in {duration(span_ms // 1000)}, and the limit is {limit:,}"
            wait_ms = window.wait_ms(total - limit, span_ms, proposed.now_ms)
            yield Breach(self.kind, limit, total, message, Basis.REQUEST, wait_ms)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        action = proposed.action
        if isinstance(action, FreeCancel | ScheduleCancel):
            yield cls.denied("cancel", "cancel resting orders")
        elif any(trade.rests for trade in proposed.trades):
            verb = "modify" if isinstance(action, Modify) else "place"
            yield cls.denied("resting", f"{verb} resting orders: only immediate-or-cancel ones are signed")


class IsolatedMargin(Permission, number=42, kind="isolated_margin"):
    """Opens on isolated margin are refused by margin_mode, unless this is present."""

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        yield cls.denied("isolated", "use isolated margin")


class SubAccount(Permission, number=43, kind="sub_account"):
    """Every action is signed for this address, and judged on its evidence."""

    address: Address

    def check(self, proposed: ProposedPerps, policy: Policy) -> Breaches:
        asked = proposed.facts.asked_sub_account
        if asked != self.address:
            message = (
                f"the action is for 0x{asked.hex()}, and the Pakt's sub-account is 0x{self.address.hex()}"
            )
            yield Breach(self.kind, f"0x{self.address.hex()}", f"0x{asked.hex()}", message, Basis.REQUEST)

    @classmethod
    def check_absent(cls, proposed: ProposedPerps, policy: Policy) -> Breaches:
        if asked := proposed.facts.asked_sub_account:
            yield cls.denied(f"0x{asked.hex()}", "act for a sub-account or vault")
