"""`/exchange` requests: parsing, canonical re-encoding and recovery of the signer.

Fields stand in the venue's msgpack order. As on the venue, unknown fields are dropped and decimals and
hex are normalised, so a signature over anything but the canonical form recovers a stranger.
"""

import json
from functools import lru_cache
from typing import Annotated, ClassVar, Literal, TypeAlias

from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError
from hyperliquid.utils import signing
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from pakt_simulator.hyperliquid.errors import ActionRejected
from pakt_simulator.hyperliquid.values import address


def _canonical_decimal(digits: str) -> str:
    whole, _, fraction = digits.partition(".")
    return f"{int(whole)}.{fraction.rstrip('0')}".rstrip(".")


_DECIMAL = r"[0-9]{1,12}(\.[0-9]{1,18})?"
U64: TypeAlias = Annotated[int, Field(ge=0, lt=2**64)]
Address: TypeAlias = Annotated[str, AfterValidator(address)]
DecimalText: TypeAlias = Annotated[str, Field(pattern=f"^{_DECIMAL}$")]
CanonicalDecimal: TypeAlias = Annotated[DecimalText, AfterValidator(_canonical_decimal)]
Cloid: TypeAlias = Annotated[str, Field(pattern="^0x[0-9a-fA-F]{32}$"), AfterValidator(str.lower)]
Hex: TypeAlias = Annotated[str, Field(pattern="^0x[0-9a-fA-F]{1,64}$")]


class _Wire(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


class Limit(_Wire):
    tif: Literal["Ioc", "Gtc", "Alo", "FrontendMarket"]


class Trigger(_Wire):
    isMarket: bool
    triggerPx: CanonicalDecimal
    tpsl: Literal["tp", "sl"]


class LimitType(_Wire):
    limit: Limit


class TriggerType(_Wire):
    trigger: Trigger


class Leg(_Wire):
    a: U64
    b: bool
    p: CanonicalDecimal
    s: CanonicalDecimal
    r: bool
    t: LimitType | TriggerType
    c: Cloid | None = None


class Builder(_Wire):
    b: Address
    f: U64


class PlaceOrders(_Wire):
    type: Literal["order"]
    orders: list[Leg]
    grouping: Literal["na", "normalTpsl", "positionTpsl"]
    builder: Builder | None = None


class CancelLeg(_Wire):
    a: U64
    o: U64


class Cancel(_Wire):
    type: Literal["cancel"]
    cancels: list[CancelLeg]
    f: bool = False


class CancelByCloidLeg(_Wire):
    asset: U64
    cloid: Cloid


class CancelByCloid(_Wire):
    type: Literal["cancelByCloid"]
    cancels: list[CancelByCloidLeg]
    f: bool = False


class UpdateLeverage(_Wire):
    type: Literal["updateLeverage"]
    asset: U64
    isCross: bool
    leverage: U64


class Replacement(_Wire):
    oid: U64 | Cloid
    order: Leg


class Modify(_Wire):
    type: Literal["modify"]
    oid: U64 | Cloid
    order: Leg
    a: bool = False  # "always place"

    @property
    def modifies(self) -> list[Replacement]:
        return [Replacement(oid=self.oid, order=self.order)]


class BatchModify(_Wire):
    type: Literal["batchModify"]
    modifies: list[Replacement]
    a: bool = False


class ScheduleCancel(_Wire):
    type: Literal["scheduleCancel"]
    time: U64 | None = None


class UpdateIsolatedMargin(_Wire):
    type: Literal["updateIsolatedMargin"]
    asset: U64
    isBuy: bool  # without effect, since an account holds one side of a market
    ntli: Annotated[int, Field(ge=-(2**63), lt=2**63)]


class CreateSubAccount(_Wire):
    type: Literal["createSubAccount"]
    name: str


class SubAccountTransfer(_Wire):
    type: Literal["subAccountTransfer"]
    subAccountUser: Address
    isDeposit: bool
    usd: U64


class ReserveRequestWeight(_Wire):
    type: Literal["reserveRequestWeight"]
    weight: U64


class SetReferrer(_Wire):
    type: Literal["setReferrer"]
    code: str


class Noop(_Wire):
    type: Literal["noop"]


class UserSigned(_Wire):
    primary_type: ClassVar[str]
    signed_fields: ClassVar[dict[str, str]]

    signatureChainId: Hex
    hyperliquidChain: Literal["Mainnet", "Testnet"]


class ApproveAgent(UserSigned):
    primary_type = "ApproveAgent"
    signed_fields: ClassVar = {"agentAddress": "address", "agentName": "string", "nonce": "uint64"}

    type: Literal["approveAgent"]
    agentAddress: Address
    agentName: Annotated[str | None, AfterValidator(lambda name: name or "")] = ""
    nonce: U64


class ApproveBuilderFee(UserSigned):
    primary_type = "ApproveBuilderFee"
    signed_fields: ClassVar = {"maxFeeRate": "string", "builder": "address", "nonce": "uint64"}

    type: Literal["approveBuilderFee"]
    maxFeeRate: Annotated[str, Field(pattern=f"^{_DECIMAL}%$")]
    builder: Address
    nonce: U64


class Transfer(UserSigned):
    signed_fields: ClassVar = {"destination": "string", "amount": "string", "time": "uint64"}

    destination: Annotated[str, Field(pattern="^0x[0-9a-fA-F]{40}$")]  # signed as text, so its case stays
    amount: DecimalText
    time: U64

    @property
    def nonce(self) -> int:
        return self.time


class UsdSend(Transfer):
    primary_type = "UsdSend"
    type: Literal["usdSend"]


class Withdraw(Transfer):
    primary_type = "Withdraw"
    type: Literal["withdraw3"]


class SendAsset(UserSigned):
    """Of USDC, between the main dex ("") and "spot"."""

    primary_type = "SendAsset"
    signed_fields: ClassVar = {
        **dict.fromkeys(
            ("destination", "sourceDex", "destinationDex", "token", "amount", "fromSubAccount"), "string"
        ),
        "nonce": "uint64",
    }

    type: Literal["sendAsset"]
    destination: Annotated[str, Field(pattern="^0x[0-9a-fA-F]{40}$")]
    sourceDex: Literal["", "spot"]
    destinationDex: Literal["", "spot"]
    token: str
    amount: DecimalText
    fromSubAccount: Literal[""]
    nonce: U64


L1Action: TypeAlias = (
    PlaceOrders
    | Cancel
    | CancelByCloid
    | Modify
    | BatchModify
    | ScheduleCancel
    | UpdateLeverage
    | UpdateIsolatedMargin
    | CreateSubAccount
    | SubAccountTransfer
    | ReserveRequestWeight
    | SetReferrer
    | Noop
)
UserAction: TypeAlias = ApproveAgent | ApproveBuilderFee | UsdSend | Withdraw | SendAsset


class Signature(_Wire):
    r: Hex
    s: Hex
    v: Literal[27, 28]


class Request(_Wire):
    action: Annotated[L1Action | UserAction, Field(discriminator="type")]
    nonce: U64
    signature: Signature
    vaultAddress: Address | None = None
    expiresAfter: U64 | None = None


def recover_signer(request: Request, testnet: bool) -> str:
    return _recover(request.model_dump_json(exclude_defaults=True), testnet)


@lru_cache(maxsize=16_384)
def _recover(canonical: str, testnet: bool) -> str:
    request = Request.model_validate_json(canonical)
    action, signature = request.action, request.signature
    vrs = {"v": signature.v, "r": int(signature.r, 16), "s": int(signature.s, 16)}
    try:
        if isinstance(action, UserSigned):
            fields = {"hyperliquidChain": "string"} | action.signed_fields
            signer = signing.recover_user_from_user_signed_action(
                action.model_dump(),
                vrs,
                [{"name": name, "type": kind} for name, kind in fields.items()],
                f"HyperliquidTransaction:{action.primary_type}",
                not testnet,
            )
        else:
            signer = signing.recover_agent_or_user_from_l1_action(
                json.loads(canonical)["action"],
                vrs,
                request.vaultAddress,
                request.nonce,
                request.expiresAfter,
                not testnet,
            )
    except (BadSignature, ValidationError, ValueError):
        raise ActionRejected("Unable to recover signer.") from None
    return address(signer)
