"""Which kinds of constraint judge which actions. An action with no row here is never signed."""

from typing import Any

from pakt_enclave.case import Action
from pakt_enclave.constraints.base import Constraint
from pakt_enclave.constraints.config import (
    ExpiryConfig,
    HeartbeatConfig,
    IdentityConfig,
    OracleConfig,
    StateSourceConfig,
)
from pakt_enclave.constraints.ethereum import (
    AllowanceCap,
    BitcoinRecipients,
    DailyGasCostCap,
    DailyTokensOutCap,
    GasCostCap,
    PriceFeedAges,
    TokenSpender,
)
from pakt_enclave.constraints.guards import (
    AllowedAssets,
    CollateralMovement,
    EffectiveRateCollar,
    ExitAllowance,
    RateLimit,
    TradeSizeCap,
)
from pakt_enclave.constraints.invariants import (
    EquityFloor,
    HealthFloor,
    LeverageCap,
    LiquidityReserve,
    MarginMode,
)
from pakt_enclave.constraints.losses import DailyLossCap, TotalLossCap
from pakt_enclave.constraints.perpetuals import (
    AllowedSides,
    BuilderFee,
    DailyOpenVolumeCap,
    FundingRateCap,
    LeverageSettingCap,
    LiquidationDistance,
    OpenSizeCap,
    TotalExposureCap,
)
from pakt_enclave.constraints.protection import ProtectiveOrders, RequireStopLoss

Kinds = set[type[Constraint[Any]]]

_ALWAYS: Kinds = {ExpiryConfig, AllowedAssets, RateLimit}
_SIZE_AND_PRICE: Kinds = {TradeSizeCap, EffectiveRateCollar}
_MARGIN: Kinds = {LeverageCap, LiquidityReserve, HealthFloor, EquityFloor}
_LOSS: Kinds = {DailyLossCap, TotalLossCap}
_STOPS: Kinds = {ProtectiveOrders, RequireStopLoss}
_GAS: Kinds = {GasCostCap, DailyGasCostCap}

JUDGES: dict[Action, Kinds] = {
    Action.OPEN: {
        *_ALWAYS, *_SIZE_AND_PRICE, *_MARGIN, *_LOSS, *_STOPS,
        MarginMode, AllowedSides, OpenSizeCap, TotalExposureCap, DailyOpenVolumeCap,
        LeverageSettingCap, LiquidationDistance, FundingRateCap, BuilderFee,
    },
    Action.EXIT: {*_ALWAYS, *_SIZE_AND_PRICE, ExitAllowance, BuilderFee},
    Action.PROTECT: {*_ALWAYS, ProtectiveOrders, BuilderFee},
    Action.CANCEL: {*_ALWAYS, *_STOPS},
    Action.LEVERAGE: {*_ALWAYS, *_MARGIN, *_LOSS, LeverageSettingCap},
    Action.UNPRICED: _ALWAYS,
    Action.APPROVAL: {*_ALWAYS, *_GAS, AllowanceCap},
    Action.SWAP: {
        *_ALWAYS, *_SIZE_AND_PRICE, *_GAS,
        CollateralMovement, TokenSpender, BitcoinRecipients, DailyTokensOutCap,
    },
}  # fmt: skip

# Under an exit_allowance, which judges exits in their place.
WAIVED_FOR_EXITS: Kinds = {RateLimit, *_SIZE_AND_PRICE}

# These judge no action. They are enforced at activation, or where evidence is read.
ENFORCED_ELSEWHERE: Kinds = {IdentityConfig, OracleConfig, StateSourceConfig, HeartbeatConfig, PriceFeedAges}
