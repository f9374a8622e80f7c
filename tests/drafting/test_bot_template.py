"""The `bot` template suits a bot with $1,000 that never sets its leverage."""

from pakt.drafting import load_draft
from tests.kit import ETH
from tests.trading.actions import ioc, order, trigger
from tests.trading.production import Bot, production


def bid(size, price):
    return ioc(ETH, size, price) | {"t": {"limit": {"tif": "Gtc"}}}


def test_it_can_hold_nearly_all_of_its_exposure_at_the_venues_default_leverage(tmp_path):
    bot = Bot(production(tmp_path), load_draft("bot"))
    # $1,200 at the collar's edge, with a separate stop, and a grid of 40 bids of $30 below it.
    bot.venue.set_fill(1, at_limit=True)
    bot.execute(order(ioc(ETH, "0.4", "3030")))
    bot.execute(order(trigger("2700", size="0.4", limit="2620", asset=ETH)))
    bot.wait(10)
    bot.execute(order(*(bid("0.01", str(2990 - 10 * step)) for step in range(40))))
    assert len(bot.venue.open_orders(bot.user)) == 41
    bot.wait(10)
    bot.signs(order(bid("0.03", "2500")))
    bot.refuses(order(bid("0.01", "2500")), "total_exposure_cap")
