"""What the active Pakt allows, kept between requests so that most need no read before they are proposed."""

from collections.abc import Callable
from typing import NamedTuple

from pakt.perps import Perps
from pakt.perps.records import Instrument
from pakt.perps.terms import Terms, signature_lifetime_ms
from pakt.signed_pakt import decoded
from pakt_enclave.constraints.base import Policy
from pakt_proto.faults import Code, Fault

# A market order is narrowed around a mark that is no older.
_KEEP_MARK_MS = 1_000


class ActivePakt(NamedTuple):
    root: bytes
    policy: Policy
    lifetime_ms: int


class Allowance:
    """The enclave takes no proposal under a Pakt that has been replaced, which is the cue to `forget` it."""

    def __init__(self, perps: Perps, instrument_of: Callable[[int], Instrument]) -> None:
        self._perps, self.instrument_of = perps, instrument_of
        self._clock = perps.account.connection.clock
        # The address whose positions the bot reads.
        self.user = perps.account.funds_address()
        self._pakt: ActivePakt | None = None
        self._terms: dict[int, tuple[int, Terms]] = {}

    def pakt(self) -> ActivePakt:
        if (pakt := self._pakt) is None:
            response = self._perps.account.active_pakt()
            self._require_same_account(response.context.venue_account)
            _, root, policy = decoded(response.activation.canonical_ssz)
            pakt = self._pakt = ActivePakt(root, policy, signature_lifetime_ms(response.context))
        return pakt

    def terms(self, asset: int) -> Terms:
        """Of any age. Reading them checks that the bot and the enclave mean the same market by its id."""
        kept = self._terms.get(asset)
        return kept[1] if kept else self.read_terms(asset)

    def recent_terms(self, asset: int) -> Terms:
        kept = self._terms.get(asset)
        return kept[1] if kept and 0 <= self._clock() - kept[0] < _KEEP_MARK_MS else self.read_terms(asset)

    def read_terms(self, asset: int) -> Terms:
        return self.keep(asset, Terms(self._perps.account, self._perps.venue, self.instrument_of(asset)))

    def keep(self, asset: int, terms: Terms) -> Terms:
        self._require_same_account(terms.funds_address)
        if self._pakt is None or self._pakt.root != terms.root:
            self._pakt, self._terms = ActivePakt(terms.root, terms.policy, terms.lifetime_ms), {}
        self._terms[asset] = self._clock(), terms
        return terms

    def forget(self) -> None:
        self._pakt, self._terms = None, {}

    def _require_same_account(self, traded: bytes) -> None:
        """A bot that never saw its orders fill would place them again and again."""
        if traded != self.user:
            raise Fault(
                Code.VERIFICATION_FAILED,
                f"the active Pakt trades 0x{traded.hex()}, but the bot reads 0x{self.user.hex()}:"
                " start the bot again, and any proxy",
            )
