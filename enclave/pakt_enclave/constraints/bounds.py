"""The two shapes that most limits take: a bound on a number, and a budget over a rolling window."""

from functools import cached_property
from typing import ClassVar

from pakt_enclave.constraints.base import Breaches, Constraint, P, Policy
from pakt_enclave.model.proposed import Basis, Breach
from pakt_enclave.model.windows import Window
from pakt_enclave.units import BPS
from pakt_proto.v1.context_pb2 import Headroom


class Limited(Constraint[P]):
    def limit(self) -> int:
        """Its first field, unless the kind says otherwise."""
        return self._first_field

    @cached_property
    def _first_field(self) -> int:
        value: int = getattr(self, next(iter(self.layout)))
        return value


class Bound(Limited[P]):
    """A number that must stay at or under a cap, or at or over a floor."""

    is_floor: ClassVar[bool] = False
    basis: ClassVar[Basis] = Basis.ACCOUNT

    def measure(self, proposed: P, policy: Policy) -> int | None:
        """Rounded against the agent; None when there is nothing to measure."""
        raise NotImplementedError

    def describe(self, actual: int, proposed: P) -> str:
        """The measure beside the limit, as the start of a sentence in lower case."""
        raise NotImplementedError

    def wait_ms(self, actual: int, proposed: P) -> int:
        return 0

    def check(self, proposed: P, policy: Policy) -> Breaches:
        actual = self.measure(proposed, policy)
        if actual is None:
            return []
        limit = self.limit()
        is_within = actual >= limit if self.is_floor else actual <= limit
        if is_within:
            return []
        message = self.describe(actual, proposed)
        return [Breach(self.kind, limit, actual, message, self.basis, self.wait_ms(actual, proposed))]

    def headroom(self, proposed: P, policy: Policy) -> Headroom | None:
        actual = self.measure(proposed, policy)
        if actual is None:
            return None
        return _gauge(
            self.kind, self.limit(), actual, self.describe(actual, proposed), is_floor=self.is_floor
        )


class Budget(Limited[P]):
    """A cap on what is spent within a rolling window."""

    def window(self, proposed: P, policy: Policy) -> tuple[Window, int]:
        """With its span in milliseconds."""
        raise NotImplementedError

    def amount(self, proposed: P) -> int:
        """What the action would add, with anything that is reserved and not yet in the window."""
        raise NotImplementedError

    def describe(self, total: int, policy: Policy) -> str:
        raise NotImplementedError

    def check(self, proposed: P, policy: Policy) -> Breaches:
        window, span_ms = self.window(proposed, policy)
        total = window.spent(span_ms, proposed.now_ms) + self.amount(proposed)
        if total <= self.limit():
            return []
        wait_ms = window.wait_ms(total - self.limit(), span_ms, proposed.now_ms)
        return [Breach(self.kind, self.limit(), total, self.describe(total, policy), Basis.REQUEST, wait_ms)]

    def headroom(self, proposed: P, policy: Policy) -> Headroom:
        window, span_ms = self.window(proposed, policy)
        total = window.spent(span_ms, proposed.now_ms) + self.amount(proposed)
        return _gauge(self.kind, self.limit(), total, self.describe(total, policy), is_floor=False)


def _gauge(kind: str, limit: int, actual: int, message: str, *, is_floor: bool) -> Headroom:
    lower, higher = (limit, actual) if is_floor else (actual, limit)
    return Headroom(
        kind=kind,
        limit=str(limit),
        actual=str(actual),
        remaining=str(max(0, higher - lower)),
        used_bps=BPS if lower >= higher else max(0, lower) * BPS // max(1, higher),
        message=message,
    )
