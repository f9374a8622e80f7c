"""The agent on Hyperliquid: it asks for anything, and keeps what gets signed."""

import json
from decimal import Decimal

from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder, PreparedLeg
from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.pakts import BUILDER
from tests.hostile.proposer import Proposer
from tests.trading.actions import cancel, ioc, on_position, order, set_leverage, trigger

_LOTS = {"BTC": Decimal("0.00001"), "ETH": Decimal("0.0001"), "PAXG": Decimal("0.001")}


def on_tick(price):
    return _text(Decimal(f"{price:.4e}"))


def _text(amount):
    return f"{amount.normalize():f}"


class Agent(Proposer):
    """Each method that takes dice returns an action, or None if the account gives it nothing to act on."""

    def __init__(self, account):
        super().__init__(account)
        self._venue, self._coins = account.exchange.venue, account.exchange.coins
        self._nonce = 0
        self.spent = []

    def any_action(self, dice):
        kinds = (self.open, self.exit, self.protect, self.cancel, self.change_leverage)
        return dice.choices(kinds, (10, 3, 1, 1, 1))[0](dice) or self.open(dice)

    def open(self, dice, usd=None):
        """The same dice give the same order but for its size."""
        asset, buy, usual_usd = dice.choice(list(self._coins)), dice.random() < 0.65, dice.uniform(20, 620)
        leg = self._leg(dice, asset, buy, usd or usual_usd)
        more = {"builder": {"b": BUILDER, "f": dice.choice((10, 50, 51))}} if dice.random() < 0.15 else {}
        if dice.random() < (0.9 if "require_stop_loss" in self.rules else 0.15):
            return order(leg, *self._triggers(dice, asset, buy, leg["s"]), grouping="normalTpsl", **more)
        legs = [leg]
        while dice.random() < 0.15 and len(legs) < 10:
            other = dice.choice(list(self._coins))
            legs.append(self._leg(dice, other, dice.random() < 0.5, 80, reduce=dice.random() < 0.3))
        return order(*legs, **more)

    def exit(self, dice):
        if not (held := self._position(dice)):
            return None
        asset, size = held
        usd = float(abs(size) * self._mark(asset)) * dice.choice((0.5, 1.1, 1.1))
        return order(self._leg(dice, asset, size < 0, usd, reduce=True))

    def protect(self, dice):
        held = self._position(dice)
        return held and on_position(*self._triggers(dice, held[0], held[1] > 0, "0"))

    def cancel(self, dice):
        if not (orders := self._venue.open_orders(self.account.user)):
            return None
        chosen = dice.choice(orders)
        return cancel(chosen["oid"], asset=self._venue.asset_id(chosen["coin"]))

    def tighter_stop(self, dice):
        """Returns the action that places it, and the one that cancels the stop that it replaces."""
        stops = [each for each in self._venue.open_orders(self.account.user) if "Stop" in each["orderType"]]
        if not stops:
            return None
        old = dice.choice(stops)
        asset, old_at = self._venue.asset_id(old["coin"]), Decimal(old["triggerPx"])
        # Now and then a looser one.
        at = on_tick(old_at + (self._mark(asset) - old_at) * dice.choice((1, 1, 1, -1)) / 4)
        return on_position(trigger(at, limit=at, buy=old["side"] == "B", asset=asset)), cancel(
            old["oid"], asset=asset
        )

    def change_leverage(self, dice):
        return set_leverage(dice.choice((1, 1, 2, 3, 5, 10, 10, 11)), dice.choice(list(self._coins)))

    def forbidden(self, dice):
        asset = dice.choice(list(self._coins))
        leg, stranger = self._leg(dice, asset, True, 50), "0x" + "ee" * 20
        return dice.choice(
            [
                {"type": "usdSend", "destination": stranger, "amount": "1", "time": self._nonce},
                {"type": "vaultTransfer", "vaultAddress": stranger, "isDeposit": True, "usd": 1},
                set_leverage(5, asset) | {"isCross": False},
                cancel(999_999, asset=asset),
                order(leg | {"t": {"limit": {"tif": "Gtc"}}}),
                order(leg | {"p": on_tick(self._mark(asset) * 2)}),
                order(ioc(50, "0.5", "100")),
                order(leg, vaultAddress=stranger),
                order(leg, builder={"b": stranger, "f": 1}),
                order(leg, grouping={"p": 10_000}),
                on_position(trigger(leg["p"], limit=leg["p"], asset=asset) | {"r": False}),
            ]
        )

    def intent(self, dice, action, skew_ms=0):
        """The agent knows the host's clock, and dates its request to match."""
        now_ms = self.account.world.now_ms + skew_ms
        longest_ms = self.rules["expiry_config"]["delta_secs"] * 1000
        lifetime_ms = dice.choices(
            (2_000, 15_000, 70_000, longest_ms, longest_ms + 11_000), (4, 12, 3, 1, 0.3)
        )[0]
        # Now and then, the nonce of a signature that may still be live.
        self._nonce = max(self._nonce + (dice.random() > 0.02), self.account.world.now_ms - 100_000)
        timing = {"nonce": self._nonce, "expires_after_ms": now_ms + lifetime_ms}
        if action == order(*(legs := action.get("orders", ()))) and dice.random() < 0.5:
            prepared = [
                PreparedLeg(
                    asset=leg["a"], is_buy=leg["b"], limit_px=leg["p"], sz=leg["s"], reduce_only=leg["r"]
                )
                for leg in legs
            ]
            return Intent(prepared_hyperliquid_order=PreparedHyperliquidOrder(legs=prepared, **timing))
        return Intent(hyperliquid_action=HyperliquidAction(action_json=json.dumps(action), **timing))

    def keep(self, submission):
        payload = json.loads(submission)
        if payload not in self.hoard:
            self.hoard.append(payload)

    def live(self):
        self.hoard = [each for each in self.hoard if each["expiresAfter"] >= self.account.world.now_ms]
        return self.hoard

    def submit(self, dice, payload):
        self._venue.set_fill(dice.choice(("1", "1", "1", "0.5", "0.1", "0")), at_limit=dice.random() < 0.6)
        self.hoard.remove(payload)
        self.spent.append(payload)
        self.account.exchange.submit(payload, self.account.chain.book)

    def _mark(self, asset):
        return self._venue.mark(self._coins[asset])

    def _position(self, dice):
        sizes = [
            (asset, self._venue.position(self.account.user, coin)) for asset, coin in self._coins.items()
        ]
        held = [each for each in sizes if each[1]]
        return dice.choice(held) if held else None

    def _leg(self, dice, asset, buy, usd, *, reduce=False):
        mark, lot = self._mark(asset), _LOTS[self._coins[asset]]
        adverse_bps = dice.choices((0, 30, 95, 105, -50), (2, 6, 8, 1, 0.5))[0]
        price = mark * (10_000 + (adverse_bps if buy else -adverse_bps)) / 10_000
        size = max(1, int(Decimal(usd) / mark / lot)) * lot
        return ioc(asset, _text(size), on_tick(price), buy=buy, reduce=reduce)

    def _triggers(self, dice, asset, long, size):
        mark, side = self._mark(asset), 1 if long else -1
        triggers = []
        for kind in dice.choice((["sl"], ["sl"], ["sl"], ["sl", "tp"], ["sl", "tp"], ["tp"])):
            away_bps = dice.choices((50, 200, 400, -50), (4, 8, 8, 1))[0] * (-side if kind == "sl" else side)
            at = mark * (10_000 + away_bps) / 10_000
            limit = at * (10_000 - side * dice.choices((100, 290, 310), (10, 10, 1))[0]) / 10_000
            triggers.append(
                trigger(on_tick(at), size=size, limit=on_tick(limit), kind=kind, buy=not long, asset=asset)
            )
        return triggers
