"""The execution context is unsigned. A host that edits it must not change what the tools ask for."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from pakt import Code, Fault, drafting
from pakt_enclave.artifact import ssz
from pakt_simulator.inprocess import Stack
from tests.perps.perps_kit import Desk

PRICES = ("mark", "min_price", "max_price", "exit_min_price", "exit_max_price")


@pytest.fixture
def desk(tmp_path):
    desk = Desk(Stack(tmp_path))
    desk.venue.set_leverage(desk.user, "BTC", 3)
    return desk


def lie(desk, edit, times=100):
    honest, left = desk.stack.host.GetExecutionContext, iter(range(times))

    def answer(request):
        response = honest(request)
        if next(left, None) is not None:
            edit(response)
        return response

    desk.stack.host.GetExecutionContext = answer


def a_tenth_of(*names):
    def edit(response):
        for name in names:
            market = response.context.markets[0]
            setattr(market, name, str(Decimal(getattr(market, name)) / 10))

    return edit


def setting(part, **fields):
    def edit(response):
        for name, value in fields.items():
            setattr(part(response.context), name, value)

    return edit


def unavailable(*_):
    raise Fault(Code.UNAVAILABLE, "down")


def assert_caught(desk, action):
    with pytest.raises(Fault) as caught:
        action()
    assert (caught.value.code, desk.held()) == (Code.VERIFICATION_FAILED, 0)


@pytest.mark.parametrize("false", [("mark",), PRICES])
@pytest.mark.parametrize(("side", "stop"), [("long", 58_000), ("short", 62_000)])
def test_a_low_mark_opens_nothing(desk, false, side, stop):
    lie(desk, a_tenth_of(*false))
    with pytest.raises(Fault, match="the host's mark of BTC is 6000 and the venue's is 60000"):
        desk.open(side, 20, stop=stop)
    assert desk.held() == 0


def test_a_low_mark_does_not_enlarge_a_partial_close(desk):
    desk.open()
    held = desk.held()
    lie(desk, a_tenth_of(*PRICES))
    assert (desk.close(30).status, desk.held()) == ("filled", held - Decimal("0.0005"))


def test_a_mark_that_is_false_only_while_the_venues_is_unread_does_not_enlarge_a_partial_close(desk):
    desk.open()
    held = desk.held()
    desk.perps.venue.mid = desk.perps.venue.market = desk.perps.venue.positions = unavailable
    lie(desk, a_tenth_of(*PRICES), times=1)
    assert (desk.close(20).ok, desk.held()) == (False, held)


@pytest.mark.parametrize("mark", ["0", "NaN", "", "1e999999"])
def test_a_mark_that_is_no_price_is_a_fault(desk, mark):
    lie(desk, setting(lambda context: context.markets[0], mark=mark))
    assert_caught(desk, desk.open)


def test_a_false_lot_or_mark_does_not_move_a_stop(desk):
    desk.venue.set_mark("BTC", "2.5")
    desk.venue.set_position(desk.user, "BTC", "10", entry_price="2.5")
    lie(desk, setting(lambda context: context.markets[0], size_decimals=6), times=1)
    with pytest.raises(Fault, match="lots"):
        desk.perps.adjust_stop_loss("BTC", "2.35")
    lie(desk, a_tenth_of(*PRICES))
    assert desk.perps.adjust_stop_loss("BTC", "2.35").ok
    assert desk.triggers() == [("Stop Market", 2.4)]


def test_other_rules_do_not_give_a_stop_a_limit_that_cannot_fill(desk):
    def edit(response):
        draft = drafting.to_draft(ssz.decode(response.activation.canonical_ssz)[0])
        [rule] = [each for each in draft["constraints"] if each["kind"] == "protective_orders"]
        rule["max_slippage_bps"] = 1
        response.activation.canonical_ssz = drafting.compile_draft(draft)[1].canonical_ssz

    lie(desk, edit)
    assert_caught(desk, desk.open)


@pytest.mark.parametrize(
    "field",
    [
        {"key_address": b"\xee" * 20},
        {"venue_account": b"\xee" * 20},
        {"proposer": b""},
        {"pakt_root": b"\xee" * 32},
        {"chain": 0},
    ],
    ids=lambda field: next(iter(field)),
)
def test_the_context_names_only_what_the_owner_signed(desk, field):
    lie(desk, setting(lambda context: context, **field))
    assert_caught(desk, desk.account.context)


def test_an_order_that_the_host_submits_first_is_reported_and_protected(desk):
    honest, answered = desk.stack.host.ProposeExecution, SimpleNamespace(before=False)

    def submit_too(request):
        response = honest(request)
        if not answered.before:
            answered.before = True
            result = desk.account.connection.open_answer(request.proposal, response.decision)
            desk.venue.exchange(result.submission)
        return response

    desk.stack.host.ProposeExecution = submit_too
    desk.venue.queue_fills(["0.5"])
    report = desk.open()
    assert (report.status, report.protection) == ("partly_filled", "covered")
    assert report.filled_size == desk.held()
