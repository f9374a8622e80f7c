"""An agent config: a few limits in dollars and percent, laid over the perps-agent or the bot template."""

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PlainValidator

from pakt.drafting.templates import template
from pakt.drafting.values import Address, Json, asset_ref, json_integer
from pakt.inputs import BigInteger, Strict, validate
from pakt_enclave.units import BPS, ceil_div, decimal
from pakt_proto.faults import Code, Fault, invalid

if TYPE_CHECKING:
    from pakt.drafting.registry import Registry

# Up to this many, a JSON number survives the trip through a float.
_FLOAT_DIGITS = 15


def _fixed_point(places: int, low: int, high: int) -> PlainValidator:
    """A decimal times 10^places, which must be whole: nothing is rounded."""

    def convert(value: Any) -> int:
        try:
            if type(value) not in (int, float, str) or not str(value).isascii():
                raise ValueError("must be a number")
            number = Decimal(str(value))
            if not Decimal(low).scaleb(-places) <= number <= Decimal(high).scaleb(-places):
                raise ValueError(f"must be from {decimal(low, places)} to {decimal(high, places)}")
        except ArithmeticError:
            raise ValueError("must be a plain number, without a unit or separators") from None
        if number != round(number, places):
            raise ValueError(
                f"must have at most {places} decimal places" if places else "must be a whole number"
            )
        if isinstance(value, float) and len(number.normalize().as_tuple().digits) > _FLOAT_DIGITS:
            raise ValueError("has too many digits for a JSON number; write it as a string")
        return int(number.scaleb(places))

    return PlainValidator(convert)


_MicroDollars = Annotated[int, _fixed_point(6, 1, 10**18)]


class _Builder(Strict):
    address: Address
    fee_tenths_bp: Annotated[int, _fixed_point(0, 0, 100)]


class _Config(Strict):
    """Null means the default, as absence does."""

    allowed_markets: list[str] = Field(min_length=1, max_length=1024)
    allowed_sides: Annotated[list[Literal["long", "short"]], Field(min_length=1)] | None = None
    max_leverage: Annotated[int, _fixed_point(0, 1, 50)] | None = None
    max_position_size_usd: _MicroDollars | None = None
    max_total_exposure_usd: _MicroDollars | None = None
    max_open_volume_per_day_usd: _MicroDollars | None = None
    max_daily_loss_usd: _MicroDollars | None = None
    max_total_loss_usd: _MicroDollars | None = None
    min_equity_usd: Annotated[int, _fixed_point(6, 0, 10**18)] | None = None
    require_stop_loss: bool | None = None
    min_distance_to_liquidation_pct: Annotated[int, _fixed_point(2, 0, BPS - 1)] | None = None
    max_funding_rate_bps_against: Annotated[int, _fixed_point(2, 0, 100 * BPS)] | None = None
    builder_code: _Builder | None = None
    resting_orders: bool | None = None
    isolated_margin: bool | None = None
    sub_account: Address | None = None
    valid_until: BigInteger | None = None


def config_to_draft(value: Json, registry: "Registry | None") -> Json:
    config = validate(_Config, value)
    draft = template("bot" if config.resting_orders else "perps-agent")
    entries = {entry["kind"]: entry for entry in draft["constraints"]}

    def put(kind: str, name: str, value: Any) -> None:
        if value is not None:
            entries.setdefault(kind, {"kind": kind})[name] = (
                json_integer(value) if type(value) is int else value
            )

    def switch(kind: str, is_on: bool | None) -> None:
        if is_on:
            entries.setdefault(kind, {"kind": kind})
        elif is_on is not None:
            entries.pop(kind, None)

    sides, leverage = config.allowed_sides, config.max_leverage
    if sides and len(set(sides)) < len(sides):
        raise invalid("allowed_sides: holds a duplicate")
    put("allowed_sides", "sides", sides and sorted(sides))
    # A bot may never touch the venue's default of 20×, which on cross margin only reserves margin.
    if config.isolated_margin or not config.resting_orders:
        put("leverage_setting_cap", "max_x", leverage)
    put("leverage_cap", "max_centi_x", leverage and 100 * leverage)
    put("open_size_cap", "max_usd_micro", config.max_position_size_usd)
    put("total_exposure_cap", "max_usd_micro", config.max_total_exposure_usd)
    put("daily_open_volume_cap", "max_usd_micro", config.max_open_volume_per_day_usd)
    tenth_of_exposure = config.max_total_exposure_usd and ceil_div(config.max_total_exposure_usd, 10)
    put("daily_loss_cap", "max_usd_micro", config.max_daily_loss_usd or tenth_of_exposure)
    put("total_loss_cap", "max_usd_micro", config.max_total_loss_usd)
    put("equity_floor", "floor_usd_micro", config.min_equity_usd or None)
    put("liquidation_distance", "min_bps", config.min_distance_to_liquidation_pct)
    put("funding_rate_cap", "max_micro_per_hour", config.max_funding_rate_bps_against)
    if builder := config.builder_code:
        put("builder_fee", "address", f"0x{builder.address.hex()}")
        put("builder_fee", "max_fee_tenths_bp", builder.fee_tenths_bp)
    if config.min_distance_to_liquidation_pct == 0:
        del entries["liquidation_distance"]
    switch("require_stop_loss", config.require_stop_loss)
    allows_isolated = bool(config.isolated_margin)
    switch("isolated_margin", allows_isolated)
    if allows_isolated:
        switch("margin_mode", False)
    put("sub_account", "address", config.sub_account and f"0x{config.sub_account.hex()}")
    if config.valid_until is not None:
        draft["valid_until"] = json_integer(config.valid_until)
    assets = resolve_markets(
        config.allowed_markets, registry, "allowed_markets", allows_isolated=allows_isolated
    )
    put("allowed_assets", "assets", assets)
    return draft | {"constraints": list(entries.values())}


def resolve_markets(
    markets: list[str], registry: "Registry | None", where: str, *, allows_isolated: bool = False
) -> list[Json]:
    if registry is None:
        raise invalid(
            f"{where}: market names are resolved at the venue, so give --hyperliquid-url or --profile"
        )
    assets: set[int] = set()
    for index, name in enumerate(markets):
        try:
            perp = registry.resolve(name)
        except Fault as fault:
            if fault.code is not Code.INVALID_REQUEST:
                raise
            raise invalid(f"{where}[{index}]: {fault.message}") from None
        if not perp.takes_opens(allows_isolated=allows_isolated):
            so = 'it needs "isolated_margin": true' if perp.isolated_only else "the enclave cannot trade it"
            raise invalid(f"{where}[{index}]: {perp.name} {perp.unsupported}, so {so}")
        if perp.asset in assets:
            raise invalid(f"{where}[{index}]: {perp.name} is listed twice")
        assets.add(perp.asset)
    return [asset_ref(registry.chain, asset) for asset in sorted(assets)]
