"""Which kinds of constraint judge which actions. An action with no row here is never signed."""

from typing import Any

from pakt_enclave.constraints import (
    config,
    ethereum,
    guards,
    invariants,
    losses,
    permissions,
    perpetuals,
    stop_loss,
    triggers,
)
from pakt_enclave.constraints.base import Check, Constraint, Policy
from pakt_enclave.model.proposed import Action, Breach, Proposed
from pakt_enclave.perps import actions
from pakt_enclave.wallet.actions import Approval, GatewayOrder

Kinds = set[type[Constraint[Any]]]

_WHERE_AND_WHEN: Kinds = {config.ExpiryConfig, guards.AllowedAssets, permissions.SubAccount}
_ALWAYS: Kinds = {*_WHERE_AND_WHEN, guards.RateLimit}
_SIZE_AND_PRICE: Kinds = {guards.TradeSizeCap, guards.EffectiveRateCollar}
_MARGIN: Kinds = {
    invariants.LeverageCap,
    invariants.LiquidityReserve,
    invariants.HealthFloor,
    invariants.EquityFloor,
}
_LOSS: Kinds = {losses.DailyLossCap, losses.TotalLossCap}
_STOPS: Kinds = {triggers.ProtectiveOrders, stop_loss.RequireStopLoss}
_ANY_ORDER: Kinds = {
    *_ALWAYS,
    *_STOPS,
    triggers.SizedTriggers,
    permissions.RestingOrders,
    perpetuals.BuilderFee,
}
_ISOLATING: Kinds = {permissions.IsolatedMargin, invariants.LiquidationDistance, stop_loss.RequireStopLoss}
_GAS: Kinds = {ethereum.GasCostCap, ethereum.DailyGasCostCap}

JUDGES: dict[type[Action], Kinds] = {
    actions.Open: {
        *_ANY_ORDER, *_SIZE_AND_PRICE, *_MARGIN, *_LOSS,
        invariants.LiquidationDistance, perpetuals.MarginMode, perpetuals.AllowedSides,
        perpetuals.OpenSizeCap, perpetuals.TotalExposureCap, perpetuals.DailyOpenVolumeCap,
        perpetuals.LeverageSettingCap, perpetuals.FundingRateCap,
    },
    actions.Exit: {*_ANY_ORDER, *_SIZE_AND_PRICE, guards.ExitAllowance},
    actions.Protect: _ANY_ORDER,
    actions.Cancel: {*_ALWAYS, *_STOPS},
    actions.FreeCancel: {*_WHERE_AND_WHEN, permissions.RestingOrders},
    # And by the row of its new order.
    actions.Modify: _STOPS,
    actions.ScheduleCancel: {*_ALWAYS, permissions.RestingOrders, stop_loss.RequireStopLoss},
    actions.SetLeverage: {*_ALWAYS, *_MARGIN, *_LOSS, perpetuals.LeverageSettingCap},
    actions.SetMarginMode: {*_ALWAYS, *_MARGIN, *_LOSS, *_ISOLATING, perpetuals.LeverageSettingCap},
    actions.MoveMargin: {*_ALWAYS, *_MARGIN, *_LOSS, *_ISOLATING},
    actions.Unpriced: _ALWAYS,
    Approval: {*_ALWAYS, *_GAS, ethereum.AllowanceCap},
    GatewayOrder: {
        *_ALWAYS, *_SIZE_AND_PRICE, *_GAS,
        guards.CollateralMovement, ethereum.TokenSpender, ethereum.BitcoinRecipients, ethereum.DailyTokensOutCap,
    },
}  # fmt: skip

# Under an exit_allowance, which judges exits in their place.
WAIVED_FOR_EXITS: Kinds = {guards.RateLimit, *_SIZE_AND_PRICE}

# These judge no action. The first is checked at activation, and the rest where evidence is read.
ENFORCED_ELSEWHERE: Kinds = {
    config.IdentityConfig, config.OracleConfig, config.StateSourceConfig, config.HeartbeatConfig,
    ethereum.PriceFeedAges,
}  # fmt: skip

# A kind that has no place above is unknown, so no Pakt can hold one that nothing enforces.
BY_NUMBER = {
    kind.number: kind
    for kind in sorted(ENFORCED_ELSEWHERE.union(*JUDGES.values()), key=lambda kind: kind.number)
}


def judge(proposed: Proposed, policy: Policy) -> list[Breach]:
    """Every way in which the action breaks the Pakt."""
    breaches: list[Breach] = []
    for check in checks_of(proposed.action.rows, policy):
        breaches += check(proposed, policy)
    return breaches


def checks_of(rows: tuple[type[Action], ...], policy: Policy) -> list[Check]:
    if rows not in policy.checks:
        judges = {kind for row in rows for kind in JUDGES[row]}
        if actions.Exit in rows and policy.find(guards.ExitAllowance):
            judges -= WAIVED_FOR_EXITS
        checks: list[Check] = [each.check for each in policy.constraints if type(each) in judges]
        checks += [
            kind.check_absent for kind in absent_kinds(policy) if kind.checked_when_absent and kind in judges
        ]
        policy.checks[rows] = checks
    return policy.checks[rows]


def absent_kinds(policy: Policy) -> list[type[Constraint[Any]]]:
    return [kind for kind in BY_NUMBER.values() if policy.chain in kind.chains and not policy.find(kind)]
