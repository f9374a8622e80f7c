"""What the page does over long histories and long waits, which a browser would be slow to show."""

from decimal import Decimal
from itertools import count

import pytest

from pakt.page.equity import samples
from pakt.page.history import History, Trail, fill_rows
from pakt.page.wallet import BrowserWallet
from pakt.page.wording import plain, reported_result
from pakt.perps.records import Fill
from pakt_proto.faults import Code, Fault
from tests.owner.test_page_server import PROFILE


def decision(number, decided="signed"):
    return {"time_ms": -number, "decision": decided, "action": str(number), "refusal": None, "reported": []}


def test_a_long_chain_is_charted_from_few_receipts_that_are_mostly_read_already():
    assert samples(1, 5) == {1, 2, 3, 4, 5} and samples(4, 5) == {4, 5} and samples(1, 0) == set()
    chosen = samples(1, 1_000_000)
    assert len(chosen) < 120 and max(chosen) == 1_000_000 and min(chosen) < 100_000
    assert len(samples(1, 1_000_010) - chosen) == 10


def test_a_filter_searches_a_bounded_stretch_and_carries_on():
    events = (decision(number, "refused" if number == 2_500 else "signed") for number in count())
    history = History(Trail(events, str), [])
    assert history.page("refused", 0) == {"rows": [], "next": 2_000}
    assert [row["title"] for row in history.page("refused", 2_000)["rows"]] == ["2500"]


def test_a_trail_that_breaks_never_passes_for_a_complete_one():
    def events():
        yield from map(decision, range(15))
        raise Fault(Code.VERIFICATION_FAILED, "the host left out receipt 3")

    history = History(Trail(events(), str), [])
    for _ in range(2):
        with pytest.raises(Fault, match="left out"):
            history.page("all", 10)


def test_one_orders_fills_are_one_row_and_an_unknown_cause_is_not_hidden():
    parts = [
        Fill(1, "BTC", 7, "sell", "Close Long", *map(Decimal, (size, price, "-5", "0.5")), None)
        for size, price in (("1", "60000"), ("3", "59000"))
    ]
    [row] = History((), fill_rows(parts)).page("stop_outs", 0)["rows"]
    assert row["title"] == "Sold 4 BTC at 59,250"
    assert "Loss $10.00. Fee $1.00. Whether a stop caused it is not known" in row["detail"]


def test_internal_names_become_words_but_paths_and_reported_text_stay():
    assert (
        plain("unavailable: asset 0 is past daily_loss_cap", {0: "BTC"}.get) == "BTC is past daily loss cap"
    )
    assert (
        plain("run `pakt --profile sub_account.json renew`") == "run `pakt --profile sub_account.json renew`"
    )
    assert reported_result('{"filled_size": "0.1", "raw": {"a": 1}}') == "filled size: 0.1"
    assert reported_result("my_note {") == "my_note {"


def test_a_command_gives_up_on_a_wallet_that_never_answers():
    hours = count()
    wallet = BrowserWallet(PROFILE, lambda: next(hours) * 3_600_001, port=0)
    with pytest.raises(Fault, match="no answer within an hour"), wallet:
        wallet.address()
