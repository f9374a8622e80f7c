"""hyperliquid-python-sdk's Exchange, signed by the enclave: a bot changes its constructor and nothing else."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from hyperliquid.exchange import Exchange
from hyperliquid.utils.error import Error
from hyperliquid.utils.signing import (
    float_to_usd_int,
    float_to_wire,
    order_request_to_order_wire,
    order_wires_to_order_action,
)
from hyperliquid.utils.types import Cloid

from pakt.connection import connect
from pakt.forwarding.allowance import Allowance
from pakt.forwarding.forwarder import REPAIR_REASON, Forwarding, Route
from pakt.forwarding.preparing import market_orders
from pakt.forwarding.repairs import execution_of, order_of_leg
from pakt.forwarding.requests import Json, Request, error_reply
from pakt.perps import Perps, exits, repricing
from pakt.perps.records import Execution, Instrument, text
from pakt.perps.ticket import Ticket, refusal
from pakt.profile import Profile
from pakt.results import Result
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Fault, invalid
from pakt_proto.nesting import has_many_brackets, load_json
from pakt_venues.http import TransportError

_log = logging.getLogger(__name__)


class Faulted(Fault, Error):  # type: ignore[misc]
    """A `pakt.Fault` that a bot's handler of the SDK's errors catches too."""


class Unsupported(NotImplementedError, Error):  # type: ignore[misc]
    """No Pakt signs what this method of the SDK's sends."""


@contextmanager
def _as_sdk_errors() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Faulted(fault.code, fault.message, fault.retry_after_ms) from None


class Refused(Error):  # type: ignore[misc]
    """The Pakt forbids the action, so nothing was signed. `rule`, `limit` and `actual` are the first violation's."""

    def __init__(self, result: Result, advice: str = "") -> None:
        super().__init__(result)
        self._advice = advice
        self.result, self.violations = result, list(result.outcome.violations)
        first = self.violations[0]
        self.rule, self.limit, self.actual = first.kind, first.limit, first.actual
        self.retry_after_ms = result.outcome.retry_after_ms or None

    def __str__(self) -> str:
        rules = (f"{v.kind}: {v.message} (limit {v.limit}, actual {v.actual})" for v in self.violations)
        return "; ".join(filter(None, [*rules, self._advice]))


class PaktExchange(Exchange):  # type: ignore[misc]
    """Takes a profile where the SDK takes a wallet. It trades under whichever Pakt the owner has active.

    Methods return the venue's reply. All that they raise derives from the SDK's Error.
    """

    @_as_sdk_errors()
    def __init__(
        self,
        profile: Profile | Path | str,
        base_url: str | None = None,
        meta: Any = None,
        vault_address: str | None = None,
        account_address: str | None = None,
        spot_meta: Any = None,
        perp_dexs: list[str] | None = None,
        timeout: float | None = None,
        *,
        clock: Clock = wall_clock_ms,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        if not isinstance(profile, Profile | Path | str):
            raise invalid("the first argument is a Pakt profile or its path, not a wallet")
        profile = profile if isinstance(profile, Profile) else Profile.load(profile)
        # Without a URL the SDK would use mainnet.
        if not profile.hyperliquid_url:
            raise invalid("the profile has no hyperliquid_url, which orders are submitted to")
        url = profile.hyperliquid_url.rstrip("/").removesuffix("/info")
        if base_url and base_url.rstrip("/") != url:
            raise invalid(
                "base_url is not the profile's hyperliquid_url: leave it out, or change the profile"
            )
        with ExitStack() as opened:
            self.account = opened.enter_context(connect(profile, clock)).account()
            self._perps = opened.enter_context(Perps(self.account, sleep=sleep))
            self._allowance = Allowance(self._perps, self._instrument_of)
            self._user, own = "0x" + self._allowance.user.hex(), "0x" + self.account.own_address().hex()
            if vault_address and (vault_address.lower() != self._user or self._user == own):
                raise invalid(f"vault_address is {vault_address}, which is not the active Pakt's sub_account")
            if account_address and account_address.lower() not in (self._user, own):
                raise invalid(
                    f"account_address is {account_address}, but the profile trades for {self._user}"
                )
            # Bots read either address to look up their own positions.
            wallet = SimpleNamespace(address=self._user)
            super().__init__(wallet, url, meta, vault_address, self._user, spot_meta, perp_dexs, timeout)
            for session in (self.session, self.info.session):
                opened.enter_context(session).hooks["response"].append(_require_shallow)
            self._route = Route(self._perps, self._allowance, self._read, self._submit, sleep=sleep)
            self._opened = opened.pop_all()

    def bulk_orders(
        self, order_requests: list[Json], builder: Json | None = None, grouping: Any = "na"
    ) -> Any:
        return self._execute(self._orders(order_requests, builder, grouping))

    def bulk_modify_orders_new(self, modify_requests: list[Json]) -> Any:
        modifies = [{"oid": _raw(each["oid"]), "order": self._leg(each["order"])} for each in modify_requests]
        return self._execute({"type": "batchModify", "modifies": modifies})

    @_as_sdk_errors()
    def market_open(
        self,
        name: str,
        is_buy: bool,
        sz: float,
        px: float | None = None,
        slippage: float | None = None,
        cloid: Any = None,
        builder: Json | None = None,
    ) -> Any:
        order = {"coin": name, "is_buy": is_buy, "reduce_only": False, "cloid": cloid}
        with self._ticket(self.info.name_to_asset(name)) as ticket:
            tries = _MarketOrder(self, ticket, order, px, slippage, builder)
            send = partial(tries.send, sz)
            repricing.await_true_mark(ticket)
            if px or slippage is not None:
                send()
            else:
                repricing.send_at_market(ticket, "open", send, is_exit=False)
        if tries.refused:
            raise tries.refused
        return tries.replies[-1]

    @_as_sdk_errors()
    def market_close(
        self,
        coin: str,
        sz: float | None = None,
        px: float | None = None,
        slippage: float | None = None,
        cloid: Any = None,
        builder: Json | None = None,
    ) -> Any:
        """None if there is no position, as in the SDK. The status is "ok" only if all that was asked closed."""
        with self._ticket(self.info.name_to_asset(coin)) as ticket:
            position = ticket.position()
            if position is None:
                return None
            size = min(Decimal(float_to_wire(sz)), position.size) if sz else position.size
            order = {"coin": coin, "is_buy": position.side == "short", "reduce_only": True, "cloid": cloid}
            tries = _MarketOrder(self, ticket, order, px, slippage, builder)
            # A price that the bot chose would be no better the next time.
            if px or size <= 0:
                executions = [tries.send(size)]
            else:
                executions = exits.until_closed(
                    ticket, "close", size, tries.send, whole=size == position.size
                )
        return tries.reply_to_close(size, executions)

    def bulk_cancel(self, cancel_requests: list[Json]) -> Any:
        cancels = [{"a": self.info.name_to_asset(each["coin"]), "o": each["oid"]} for each in cancel_requests]
        return self._execute({"type": "cancel", "cancels": cancels})

    def bulk_cancel_by_cloid(self, cancel_requests: list[Json]) -> Any:
        cancels = [
            {"asset": self.info.name_to_asset(each["coin"]), "cloid": _raw(each["cloid"])}
            for each in cancel_requests
        ]
        return self._execute({"type": "cancelByCloid", "cancels": cancels})

    def schedule_cancel(self, time: int | None) -> Any:
        return self._execute({"type": "scheduleCancel"} | ({} if time is None else {"time": time}))

    def update_leverage(self, leverage: int, name: str, is_cross: bool = True) -> Any:
        asset = self.info.name_to_asset(name)
        return self._execute(
            {"type": "updateLeverage", "asset": asset, "isCross": is_cross, "leverage": leverage}
        )

    def update_isolated_margin(self, amount: float, name: str) -> Any:
        asset, usd_micro = self.info.name_to_asset(name), float_to_usd_int(amount)
        return self._execute(
            {"type": "updateIsolatedMargin", "asset": asset, "isBuy": True, "ntli": usd_micro}
        )

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _instrument_of(self, asset: int) -> Instrument:
        [coin, *_] = [coin for coin, each in self.info.coin_to_asset.items() if each == asset]
        return Instrument(asset, coin, self.info.asset_to_sz_decimals[asset])

    def _ticket(self, asset: int) -> AbstractContextManager[Ticket]:
        return self._perps.ticket(self._instrument_of(asset), REPAIR_REASON)

    def _leg(self, order: Json) -> Any:
        return order_request_to_order_wire(order, self.info.name_to_asset(order["coin"]))

    def _orders(self, orders: list[Json], builder: Json | None, grouping: Any) -> Json:
        builder = builder and builder | {"b": builder["b"].lower()}
        action: Json = order_wires_to_order_action(list(map(self._leg, orders)), builder, grouping)
        return action

    @_as_sdk_errors()
    def _execute(self, action: Json) -> Any:
        # Not before a resting order, since a bot that requotes would use up its reads on that.
        for asset in {leg["a"] for leg in market_orders(action) if not leg["r"]}:
            with self._ticket(asset) as ticket:
                repricing.await_true_mark(ticket)
                self._allowance.keep(asset, ticket.terms)
        return self._forward(action)

    def _forward(self, action: Json) -> Any:
        vault_address = self.vault_address and self.vault_address.lower()
        request = Request(action, self.account.next_nonce(), self.expires_after, vault_address or None)
        forwarding = Forwarding(self._route, request)
        reply = forwarding.reply()
        for change in forwarding.changes:
            _log.info("%s %d: %s", action["type"], request.nonce, change)
        if refused := forwarding.refusal(reply):
            raise Refused(refused)
        return reply

    def _read(self, query: Json) -> Any:
        try:
            return self.info.post("/info", query)
        except (Error, OSError) as error:
            raise TransportError(type(error).__name__) from None

    def _submit(self, submission: Json) -> Any:
        return self.post("/exchange", submission)


class _MarketOrder:
    """One call of `market_open` or `market_close`, which may take several tries."""

    def __init__(
        self,
        exchange: PaktExchange,
        ticket: Ticket,
        order: Json,
        px: float | None,
        slippage: float | None,
        builder: Json | None,
    ) -> None:
        self._exchange, self._ticket, self._order = exchange, ticket, order
        self._px, self._slippage, self._builder = px, slippage, builder
        # The venue's reply to each try that was signed, and the last try's refusal.
        self.replies: list[Any] = []
        self.refused: Refused | None = None

    def send(self, size: Decimal | float) -> Execution:
        exchange, self.refused = self._exchange, None
        priced = {"sz": float(size), "limit_px": self._price(), "order_type": {"limit": {"tif": "Ioc"}}}
        action = exchange._orders([self._order | priced], self._builder, "na")
        try:
            exchange._allowance.keep(self._ticket.instrument.asset, self._ticket.terms)
            self.replies.append(exchange._forward(action))
            self._ticket.has_submitted = True
        except Refused as refused:
            # A price that the bot spelt out is not the adapter's to choose again.
            if self._slippage is not None and not self.replies:
                raise
            self.refused = refused
            return refusal(refused.result)
        except Fault as fault:
            return self._ticket.faulted("order", fault)
        return execution_of(order_of_leg(self._ticket.instrument, action["orders"][0]), self.replies[-1])

    def reply_to_close(self, size: Decimal, executions: list[Execution]) -> Any:
        """As one reply of the venue's, for all the tries."""
        filled, price = exits.total(executions)
        if self.refused and not filled:
            if coarse_ticks := self._ticket.terms.coarse_ticks(is_exit=True):
                raise Refused(self.refused.result, coarse_ticks)
            raise self.refused
        if filled < size or price is None:
            closed = f"Closed {text(filled)} of {text(size)} {self._ticket.instrument.name}."
            return error_reply(f"{closed} {executions[-1].detail}".strip())
        reply = self.replies[-1]
        if len(self.replies) > 1:
            reply["response"]["data"]["statuses"][0]["filled"].update(totalSz=text(filled), avgPx=text(price))
        return reply

    def _price(self) -> float:
        """Gives up as much of the SDK's default slippage as the collar needs, but never passes the bot's own `px`."""
        terms, px, is_buy = self._ticket.terms, self._px, self._order["is_buy"]
        sdk_price: Callable[[float, float | None], float] = partial(
            self._exchange._slippage_price, self._order["coin"], is_buy
        )
        if self._slippage is not None:
            return sdk_price(self._slippage, px)
        tighter, looser = (min, max) if is_buy else (max, min)
        allowed = float(terms.limit_price(is_buy=is_buy, is_exit=self._order["reduce_only"]))
        if px:
            allowed = looser(allowed, sdk_price(0, px))
        return tighter(sdk_price(Exchange.DEFAULT_SLIPPAGE, px or float(terms.mark)), allowed)


def _require_shallow(response: Any, **_: Any) -> None:
    """The SDK's own parser has no limit on nesting."""
    if has_many_brackets(response.text) and response.text.lstrip().startswith(("[", "{")):
        load_json(response.text)


def _raw(oid: Any) -> Any:
    return oid.to_raw() if isinstance(oid, Cloid) else oid


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise Unsupported(
            f"{name} is never signed under a Pakt: only orders, modifies, cancels and changes of margin are"
        )

    return method


_SIGN_NOTHING = {"order", "modify_order", "cancel", "cancel_by_cloid", "set_expires_after"}
# Any other method, a later SDK's included, would want a local key.
for _name in vars(Exchange).keys() - vars(PaktExchange).keys() - _SIGN_NOTHING:
    if not _name.startswith("_") and callable(getattr(Exchange, _name)):
        setattr(PaktExchange, _name, _unsupported(_name))
