"""Old marks, sliding prices and changed listings, under production's cache and weight budget."""

from decimal import Decimal

import pytest

from pakt import Code, Fault
from pakt.drafting.templates import template
from pakt_proto.v1.evidence_pb2 import EvidenceQuery
from tests.kit import balanced
from tests.perps.perps_kit import Desk, production_stack, steps


@pytest.fixture
def stack(tmp_path):
    return production_stack(tmp_path)


def freeze_marks(stack, desk):
    """The host goes on using one genuine mark, as it can for as long as the enclave takes it."""
    honest, kept = stack.attestor.GetEvidence, {}

    def replay(request):
        response = honest(request)
        for need, result in zip(request.needs, response.results, strict=True):
            if EvidenceQuery.FromString(need.query).HasField("hyperliquid_market"):
                result.signed = kept.setdefault(need.query, result.signed)
        return response

    stack.attestor.GetEvidence = replay
    desk.account.context(marks_only=True)


@pytest.mark.parametrize("age_secs", [1, 14 * 60])
def test_an_old_mark_never_sells_under_the_market(stack, age_secs):
    desk = Desk(stack, balanced())
    stack.venue.set_position(desk.user, "BTC", "0.001")
    stack.venue.set_fill(1, at_limit=True)
    freeze_marks(stack, desk)
    desk.wait(age_secs)
    stack.venue.set_mark("BTC", 62_000)
    with pytest.raises(Fault) as caught:
        desk.close()
    assert (caught.value.code, desk.held()) == (Code.EVIDENCE_UNAVAILABLE, Decimal("0.001"))
    assert age_secs > 10 or "the host's mark of BTC is 60000 and the venue's is 62000" in caught.value.message


def test_an_exit_that_fits_an_old_mark_is_still_priced_from_the_venues(stack):
    desk = Desk(stack, template("perps-agent"))
    stack.venue.set_position(desk.user, "BTC", "0.001")
    stack.venue.set_fill(1, at_limit=True)
    freeze_marks(stack, desk)
    stack.venue.set_mark("BTC", 62_000)
    assert desk.close().average_price == 61_008


@pytest.mark.parametrize("mark", [59_600, 60_400])
def test_an_old_mark_opens_nothing(stack, mark):
    desk = Desk(stack, template("aggressive"))
    freeze_marks(stack, desk)
    stack.venue.set_mark("BTC", mark)
    with pytest.raises(Fault, match="the host is using an old or false price") as caught:
        desk.open()
    assert caught.value.retry_after_ms and len(list(desk.account.receipts())) == 1


def test_an_open_waits_out_an_honest_hosts_cache(stack):
    desk = Desk(stack)
    desk.account.context(marks_only=True)
    stack.venue.set_mark("BTC", 62_000)
    report = desk.open(stop=60_000)
    assert (report.status, report.average_price, report.protection) == ("filled", 62_000, "covered")


def test_without_the_venues_mark_an_open_is_a_fault_and_a_close_fills(stack):
    desk = Desk(stack)
    desk.open()

    def down(*_):
        raise Fault(Code.UNAVAILABLE, "the venue is down")

    desk.perps.venue.mid = desk.perps.venue.market = down
    with pytest.raises(Fault, match="the venue is down"):
        desk.perps.open_position("ETH", "long", 100, 3, 2900, reason="test")
    desk.perps.venue.positions = down
    assert (desk.close().status, desk.held()) == ("filled", 0)


class SlidingDesk(Desk):
    """Each call to the venue takes 25 ms, and BTC moves by `rate` a second."""

    def __init__(self, stack, pakt, rate):
        self.rate = Decimal(rate)
        super().__init__(stack, pakt)
        call = self.api._call
        self.api._call = lambda *request: self.wait(0.025) or call(*request)

    def wait(self, seconds):
        super().wait(seconds)
        self.venue.set_mark("BTC", round(self.venue.mark("BTC") * (1 + self.rate * Decimal(seconds)), 1))


@pytest.mark.parametrize(
    ("name", "rate", "size"),
    [
        ("balanced", "-0.002", "0.001"),
        ("balanced", "0.002", "-0.001"),
        ("balanced", "-0.002", "-0.001"),
        ("cautious", "-0.002", "0.001"),
    ],
)
def test_sixty_accounts_close_while_the_market_slides(stack, name, rate, size):
    desks = [SlidingDesk(stack, template(name), rate) for _ in range(60)]
    for desk in desks:
        stack.venue.set_position(desk.user, "BTC", size)
    # Their reads leave the attestor no budget for a refresh.
    for desk in desks[:20]:
        desk.account.context()
    for desk in desks:
        report = desk.close()
        assert (report.status, desk.held()) == ("filled", 0), report


def test_a_held_market_that_turns_isolated_only_can_be_protected_and_left(stack):
    desk = Desk(stack, template("perps-agent"))
    desk.open()
    stack.venue.set_isolated_only("BTC")
    desk.wait(20)
    with pytest.raises(Fault, match="BTC is isolated-only"):
        desk.open()
    moved = desk.perps.adjust_stop_loss("BTC", 59_000)
    assert steps(moved) == [("stop_adjusted", "accepted"), ("stop_replaced", "accepted")]
    assert (desk.close(60).protection, desk.triggers()) == ("covered", [("Stop Market", 59_000)])
    assert (desk.close().protection, desk.held()) == ("flat", 0)


@pytest.mark.parametrize(("mark", "status"), [("0.00505", "refused"), ("0.00509", "not_filled")])
def test_a_tick_wider_than_the_exit_band_is_named_and_tried_once(stack, mark, status):
    stack.venue.set_mark("SIM2", mark)
    desk = Desk(stack, balanced(allowed_assets={"assets": "any"}))
    stack.venue.set_position(desk.user, "SIM2", 4000)
    report = desk.perps.close_position("SIM2", reason="test")
    assert steps(report) == [("close", status)]
    assert "ticks of 0.0001" in report.message and "wider than the Pakt's band of 0.40%" in report.message
