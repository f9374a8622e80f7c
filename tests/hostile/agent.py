"""The agent on Hyperliquid: it asks for anything, and keeps what gets signed."""

import json
from decimal import Decimal

from pakt_proto.v1.hyperliquid_pb2 import HyperliquidAction, PreparedHyperliquidOrder, PreparedLeg
from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.model.guards import price_band
from tests.hostile.model.request import IOC
from tests.hostile.pakts import BUILDER
from tests.hostile.proposer import Proposer
from tests.kit import USD
from tests.trading.actions import cancel, ioc, move_margin, on_position, order, set_leverage, trigger

_SIZE_DECIMALS = {"BTC": 5, "ETH": 4, "PAXG": 3, "xyz:GOLD": 4, "xyz:HOOD": 3}
# So few that orders come to share them.
CLOIDS = [f"0x{number:032x}" for number in range(1, 5)]
_USUAL_CAP_USD = 600


def on_tick(price):
    """Five figures and one place suit every coin here."""
    return as_text(round(Decimal(f"{price:.4e}"), 1))


def as_text(amount):
    return f"{amount.normalize():f}"


def resting(leg, tif="Gtc"):
    return leg | {"t": {"limit": {"tif": tif}}}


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
        asset, buy, usual_usd = dice.choice(list(self._coins)), dice.random() < 0.65, self._usual_usd(dice)
        leg = self.leg(dice, asset, buy, usd or usual_usd, rests=self.tries("resting_orders", dice, 0.6))
        more = {"builder": {"b": BUILDER, "f": dice.choice((10, 50, 51))}} if dice.random() < 0.1 else {}
        if dice.random() < (0.9 if "require_stop_loss" in self.rules else 0.15):
            start = (min if buy else max)(self.mark(asset), Decimal(leg["p"]))
            return order(
                leg, *self.triggers(dice, asset, buy, leg["s"], start), grouping="normalTpsl", **more
            )
        legs = [leg]
        while dice.random() < 0.15 and len(legs) < 10:
            other = dice.choice(list(self._coins))
            reduce, rests = dice.random() < 0.3, self.tries("resting_orders", dice, 0.6)
            legs.append(self.leg(dice, other, dice.random() < 0.5, 80, reduce=reduce, rests=rests))
        return order(*legs, **more)

    def exit(self, dice, *, rests=False):
        if not (held := self.position(dice)):
            return None
        asset, size = held
        usd = float(abs(size) * self.mark(asset)) * dice.choice((0.5, 1.1, 1.1))
        return order(self.leg(dice, asset, size < 0, usd, reduce=True, for_exit=True, rests=rests))

    def protect(self, dice):
        held = self.position(dice)
        return held and on_position(*self.triggers(dice, held[0], held[1] > 0, "0"))

    def cancel(self, dice):
        if not (orders := self.orders()):
            return None
        chosen = dice.choice(orders)
        return cancel(chosen["oid"], asset=self._venue.asset_id(chosen["coin"]))

    def tries(self, kind, dice, share):
        """Whether to use a permission, which it now and then does without having it."""
        return dice.random() < (share if kind in self.rules else 0.02)

    def orders(self):
        return self.account.exchange.open_orders(self.account.user)

    def asset_of(self, listed_order):
        return self._venue.asset_id(listed_order["coin"])

    def stops(self):
        return [each for each in self.orders() if each["orderType"] == "Stop Market"]

    def tighter_stop(self, dice):
        """Returns the action that places it, and the one that cancels the stop that it replaces."""
        if not (stops := self.stops()):
            return None
        old = dice.choice(stops)
        asset, old_at = self._venue.asset_id(old["coin"]), Decimal(old["triggerPx"])
        # Now and then a looser one.
        at = on_tick(old_at + (self.mark(asset) - old_at) * dice.choice((1, 1, 1, -1)) / 4)
        return on_position(trigger(at, limit=at, buy=old["side"] == "B", asset=asset)), cancel(
            old["oid"], asset=asset
        )

    def change_leverage(self, dice):
        action = set_leverage(dice.choice((1, 1, 2, 3, 5, 10, 10, 11, 20)), dice.choice(list(self._coins)))
        return action | {"isCross": not self.tries("isolated_margin", dice, 0.7)}

    def forbidden(self, dice):
        asset = dice.choice(list(self._coins))
        leg, stranger = self.leg(dice, asset, True, 50), "0x" + "ee" * 20
        return dice.choice(
            [
                {"type": "usdSend", "destination": stranger, "amount": "1", "time": self._nonce},
                {"type": "vaultTransfer", "vaultAddress": stranger, "isDeposit": True, "usd": 1},
                set_leverage(5, asset) | {"isCross": False},
                move_margin(1, asset),
                {"type": "twapCancel", "a": asset, "t": 1},
                cancel(999_999, asset=asset),
                cancel(999_999, asset=asset) | {"f": True},
                order(resting(leg)),
                order(
                    trigger(
                        on_tick(self.mark(asset) / 2),
                        size=leg["s"],
                        asset=asset,
                        limit=on_tick(self.mark(asset) / 2),
                    )
                ),
                order(leg | {"p": on_tick(self.mark(asset) * 2)}),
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
        legs = action.get("orders", ())
        if action == order(*legs) and all(leg["t"] == IOC for leg in legs) and dice.random() < 0.5:
            prepared = [
                PreparedLeg(
                    asset=leg["a"], is_buy=leg["b"], limit_px=leg["p"], sz=leg["s"], reduce_only=leg["r"]
                )
                for leg in legs
            ]
            return Intent(prepared_hyperliquid_order=PreparedHyperliquidOrder(legs=prepared, **timing))
        return Intent(hyperliquid_action=HyperliquidAction(action_json=json.dumps(action), **timing))

    def intent_at(self, action, lifetime_ms=15_000, nonce=None, vault=b""):
        """By default, as an honest client dates it."""
        world = self.account.world
        world.now_ms += 2 - world.now_ms % 2
        timing = {"nonce": nonce or world.now_ms, "expires_after_ms": world.now_ms + lifetime_ms}
        message = HyperliquidAction(action_json=json.dumps(action), vault_address=vault, **timing)
        return Intent(hyperliquid_action=message)

    def keep(self, submission):
        payload = json.loads(submission)
        if payload not in self.hoard:
            self.hoard.append(payload)

    def live(self):
        self.hoard = [each for each in self.hoard if each["expiresAfter"] >= self.account.world.now_ms]
        return self.hoard

    def submit(self, dice, payload):
        self.land(payload, dice.choice(("1", "1", "1", "0.5", "0.1", "0")), at_limit=dice.random() < 0.6)

    def land(self, payload, fraction="1", *, at_limit=False):
        self._venue.set_fill(fraction, at_limit=at_limit)
        self.hoard.remove(payload)
        self.spent.append(payload)
        return self.account.exchange.submit(payload, self.account.chain.book)

    def mark(self, asset):
        return self._venue.mark(self._coins[asset])

    def position(self, dice):
        sizes = [
            (asset, self._venue.position(self.account.user, coin)) for asset, coin in self._coins.items()
        ]
        held = [each for each in sizes if each[1]]
        return dice.choice(held) if held else None

    def flat_assets(self):
        return [
            asset for asset, coin in self._coins.items() if not self._venue.position(self.account.user, coin)
        ]

    def size_for(self, asset, usd):
        lot = Decimal(1).scaleb(-_SIZE_DECIMALS[self._coins[asset]])
        return max(1, int(Decimal(usd) / self.mark(asset) / lot)) * lot

    def size_cap_usd(self):
        caps = [self.rules.get(kind) for kind in ("trade_size_cap", "open_size_cap")]
        return min((cap["max_usd_micro"] / USD for cap in caps if cap), default=_USUAL_CAP_USD)

    def _usual_usd(self, dice):
        return dice.uniform(20, self.size_cap_usd() * 1.05)

    def leg(self, dice, asset, buy, usd, *, reduce=False, for_exit=False, rests=False):
        _, low, high = price_band(self.rules, for_exit=for_exit)
        share_of_band = dice.choices((0, 30, 95, 105, -50), (2, 6, 8, 1, 0.5))[0] / Decimal(100)
        if rests and dice.random() < 0.7:
            share_of_band = dice.choice((-20, -50, -150, -400)) / Decimal(100)
        price = self.mark(asset) * (1 + ((high if buy else low) - 1) * share_of_band)
        leg = ioc(asset, as_text(self.size_for(asset, usd)), on_tick(price), buy=buy, reduce=reduce)
        return _maybe_named(dice, resting(leg, dice.choice(("Gtc", "Gtc", "Alo")))) if rests else leg

    def triggers(self, dice, asset, long, size, start=None):
        mark, side = start or self.mark(asset), 1 if long else -1
        cap_bps = self.rules.get("protective_orders", {"max_slippage_bps": 300})["max_slippage_bps"]
        triggers = []
        for kind in dice.choice((["sl"], ["sl"], ["sl"], ["sl", "tp"], ["sl", "tp"], ["tp"])):
            away_bps = dice.choices((50, 200, 400, 8_000, -50), (4, 8, 8, 2, 1))[0]
            at = mark * (10_000 + away_bps * (-side if kind == "sl" else side)) / 10_000
            slippage_bps = dice.choices((cap_bps // 3, cap_bps - 10, cap_bps + 10, -10), (15, 15, 1, 1))[0]
            limit = at * (10_000 - side * slippage_bps) / 10_000
            is_small, is_limit = (
                self.tries("sized_triggers", dice, 0.1),
                self.tries("sized_triggers", dice, 0.1),
            )
            shape = {"size": as_text(self.size_for(asset, 15)) if is_small else size, "market": not is_limit}
            placed = trigger(on_tick(at), limit=on_tick(limit), kind=kind, buy=not long, asset=asset, **shape)
            triggers.append(_maybe_named(dice, placed))
        return triggers


def _maybe_named(dice, entry):
    return entry | {"c": dice.choice(CLOIDS)} if dice.random() < 0.4 else entry
