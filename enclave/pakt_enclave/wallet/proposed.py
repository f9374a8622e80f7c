"""An Ethereum transaction beside the facts that it is judged on."""

from typing import Self

from msgspec.structs import replace

from pakt_enclave.model.proposed import Proposed, Trade
from pakt_enclave.model.windows import DAY_MS, Window
from pakt_enclave.units import ceil_div, counted, dollars, usdt
from pakt_enclave.wallet.actions import GatewayOrder, Transaction
from pakt_enclave.wallet.facts import Wallet
from pakt_enclave.wallet.ledger import WalletLedger
from pakt_proto.ethereum import USDT, least_sats
from pakt_proto.limits import NEVER

# Wei times a price in 10^-8 dollars.
_GAS_VALUE_PER_MICRO = 10**20
# Three epochs. It only shapes the advice on when to retry.
_USUAL_FINALITY_MS = 3 * 32 * 12_000
_TRADE_NAME = "USDT in BTC, after fees and slippage,"


class ProposedTransaction(Proposed):
    signatures_expire = False
    # Even an order past its deadline can be mined, and then reverts at the wallet's cost.
    expires_ms = NEVER
    action: Transaction

    def __init__(
        self, action: Transaction, wallet: Wallet, ledger: WalletLedger, recent_actions: Window, now_ms: int
    ) -> None:
        self.action = action
        self.assets = action.assets
        self.wallet = wallet
        self.ledger = ledger
        self.recent_actions = recent_actions
        self.now_ms = now_ms
        self.gas_wei = action.gas_limit * action.max_fee_wei
        self.gas_usd_micro = ceil_div(self.gas_wei * wallet.price_e8("eth_usd"), _GAS_VALUE_PER_MICRO)
        self.trades = []
        if isinstance(action, GatewayOrder):
            ledger = ledger.with_order(action.order_id, action.nonce, wallet.plan.deadline_ms)
            self.ledger_if_signed = ledger.with_reservation(
                action.nonce, self.gas_usd_micro, action.tokens_micro
            )
            # Any other token has no price here, and allowed_assets refuses it.
            if action.token == USDT:
                self.trades.append(self._trade())
        else:
            self.ledger_if_signed = ledger.with_reservation(action.nonce, self.gas_usd_micro, 0)

    def _trade(self) -> Trade:
        in_e16 = self.action.tokens_micro * 100 * self.wallet.price_e8("usdt_usd")
        out_e16 = least_sats(self.wallet.plan) * self.wallet.price_e8("btc_usd")
        return Trade(
            USDT, _TRADE_NAME, is_buy=False, opens=True, notional_e16=in_e16, offered=out_e16, fair=in_e16
        )

    def reserved_until_ms(self) -> int:
        return self.now_ms + _USUAL_FINALITY_MS + DAY_MS if self.ledger.nonces else 0

    def without_reservations(self) -> Self:
        ledger = replace(self.ledger, nonces=[], nonce_gas_usd_micro=[], nonce_tokens_micro=[])
        return type(self)(self.action, self.wallet, ledger, self.recent_actions, self.now_ms)

    def describe_reservations(self) -> str:
        ledger = self.ledger
        return (
            f"{counted(len(ledger.nonces), 'signed transaction')} may still be mined or not be final, with"
            f" {usdt(sum(ledger.nonce_tokens_micro))} of orders and {dollars(sum(ledger.nonce_gas_usd_micro))} of gas"
        )
