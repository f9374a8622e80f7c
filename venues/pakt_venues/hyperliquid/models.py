"""The shapes of Hyperliquid's replies, for `fields.parse`. Other fields are ignored."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from pakt_proto.v1.hyperliquid_pb2 import TRIGGER_STOP_LIMIT, TRIGGER_STOP_MARKET, TRIGGER_TAKE_PROFIT
from pakt_venues.hyperliquid.fields import MAX_INT64

USDC_TOKEN = 0
MAX_LEVERAGE = 1_000
# By orderType. The venue adds others, such as "Trailing Stop Market", which are never taken for these.
TRIGGERS = {
    "Stop Market": TRIGGER_STOP_MARKET,
    "Stop Limit": TRIGGER_STOP_LIMIT,
    "Take Profit Market": TRIGGER_TAKE_PROFIT,
    "Take Profit Limit": TRIGGER_TAKE_PROFIT,
}

Natural = Annotated[int, Meta(ge=0, le=MAX_INT64)]
Positive = Annotated[int, Meta(ge=1, le=MAX_INT64)]
Address = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
# Checked by the reader that uses it, so that an odd value stops no reader that does not, such as an exit.
Deferred = Any


class Model(Struct, rename="camel", gc=False):
    pass


class Leverage(Model):
    type: str
    value: Positive


class Position(Model):
    coin: str
    szi: str
    position_value: str
    leverage: Leverage
    margin_used: Deferred = None
    entry_px: Deferred = None
    unrealized_pnl: Deferred = None
    liquidation_px: Deferred = None


class AssetPosition(Model):
    position: Position


class Summary(Model):
    account_value: Deferred = None
    total_raw_usd: Deferred = None


class ClearinghouseState(Model):
    """For a reader that must understand every position."""

    asset_positions: list[AssetPosition]
    margin_summary: Summary
    cross_margin_summary: Summary


class Order(Model):
    coin: str
    oid: Natural
    side: Literal["A", "B"]
    sz: str
    reduce_only: bool
    order_type: Deferred = None
    is_trigger: Deferred = None
    is_position_tpsl: Deferred = None
    limit_px: Deferred = None
    trigger_px: Deferred = None
    timestamp: Deferred = None


class ExtraAgent(Model):
    name: str
    address: Address
    valid_until: int | None


class AgentRole(Model):
    user: Address


class DexMeta(Model):
    universe: list[Deferred]
    collateral_token: Natural | UnsetType = UNSET
    margin_tables: Deferred = UNSET


class Asset(Model):
    """What an exit needs of an entry in `universe`."""

    name: str
    sz_decimals: Annotated[int, Meta(ge=0, le=8)]


class AssetTerms(Model):
    """What an open needs of it too. The venue omits what is unset."""

    is_delisted: bool | None = None
    only_isolated: bool | None = None
    margin_table_id: Positive | UnsetType = UNSET
    margin_mode: Deferred = None
    deployer_fee_scale: Deferred = None
    growth_mode: Deferred = None


class Tier(Model):
    max_leverage: Annotated[int, Meta(ge=1, le=MAX_LEVERAGE)]
    lower_bound: Deferred = None


class MarginTable(Model):
    margin_tiers: list[Tier]
