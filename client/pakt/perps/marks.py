"""The venue's own mark, as a check on the host's.

The host chooses which attested mark the enclave sees, and even an honest one keeps a mark for seconds.
"""

from contextlib import suppress
from decimal import Decimal

from pakt.perps.records import Instrument, text
from pakt.perps.venue import PerpVenue
from pakt_proto.faults import Code, Fault

MAX_GAP = Decimal("0.005")
# An honest host has a newer mark by then.
_CACHE_MS = 3_000


def mid_if_readable(venue: PerpVenue, instrument: Instrument) -> Decimal | None:
    try:
        return venue.mid(instrument)
    except Fault:
        return None


def read_mark(
    venue: PerpVenue,
    instrument: Instrument,
    host_mark: Decimal,
    tolerance: Decimal,
    mid: Decimal | None = None,
) -> Decimal:
    """The host's mark if the venue's mid is within `tolerance` of it, and otherwise the venue's mark.

    The mid and a position each cost a tenth of what the market does, of the venue's limit on reads.
    Give `mid` if it has only just been read.
    """
    with suppress(Fault):
        if abs((mid or venue.mid(instrument)) - host_mark) <= host_mark * tolerance:
            return host_mark
    with suppress(Fault):
        for position in venue.positions(instrument):
            if position.mark:
                return position.mark
    return venue.market(instrument).mark


def disagreement(market: str, host_mark: Decimal, venue_mark: Decimal) -> Fault | None:
    if abs(host_mark - venue_mark) <= venue_mark * MAX_GAP:
        return None
    return Fault(
        Code.EVIDENCE_UNAVAILABLE,
        f"the host's mark of {market} is {text(host_mark)} and the venue's is {text(venue_mark)},"
        f" more than {MAX_GAP:.1%} apart: the host is using an old or false price",
        retry_after_ms=_CACHE_MS,
    )
