"""hyperliquid-python-sdk's Exchange, signed by the enclave: a bot changes its constructor and nothing else."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from hyperliquid.exchange import Exchange
from hyperliquid.utils.signing import float_to_wire, order_request_to_order_wire, order_wires_to_order_action

from pakt.connection import connect
from pakt.perps import Perps, exits, repricing
from pakt.perps.hyperliquid.forwarding import Forwarding, error_reply
from pakt.perps.records import Execution, Instrument, text
from pakt.perps.ticket import Ticket, refusal
from pakt.profile import Profile
from pakt.results import Result
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import Fault, invalid
from pakt_proto.nesting import has_many_brackets, load_json
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, Outcome, Violation

Json = dict[str, Any]
_REPAIR_REASON = "the venue dropped a trigger of the bot's order"
_NO_VAULT = "vault_address: the enclave never signs for a vault or a sub-account"


class Refused(Exception):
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

    Methods return the venue's reply and raise the SDK's errors, besides Refused and pakt.Fault.
    """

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
        if vault_address:
            raise invalid(_NO_VAULT)
        with ExitStack() as opened:
            self.account = opened.enter_context(connect(profile, clock)).account()
            self._perps = opened.enter_context(Perps(self.account, sleep=sleep))
            self._user = "0x" + self.account.funds_address().hex()
            if account_address and account_address.lower() != self._user:
                raise invalid(
                    f"account_address is {account_address}, but the profile trades for {self._user}"
                )
            # Bots read either address to look up their own positions.
            wallet = SimpleNamespace(address=self._user)
            super().__init__(wallet, url, meta, None, self._user, spot_meta, perp_dexs, timeout)
            for session in (self.session, self.info.session):
                opened.enter_context(session).hooks["response"].append(_require_shallow)
            self._opened = opened.pop_all()

    def bulk_orders(
        self, order_requests: list[Json], builder: Json | None = None, grouping: Any = "na"
    ) -> Any:
        return self._execute(
            [each["coin"] for each in order_requests], self._orders(order_requests, builder, grouping)
        )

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
        with self._tickets([name]) as (ticket,):
            tries = _MarketOrder(self, ticket, order, px, slippage, builder)
            send = partial(tries.send, sz)
            if px or slippage is not None:
                send()
            else:
                repricing.await_true_mark(ticket)
                repricing.send_at_market(ticket, "open", send, is_exit=False)
        if tries.refused:
            raise tries.refused
        return tries.replies[-1]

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
        with self._tickets([coin]) as (ticket,):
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

    def update_leverage(self, leverage: int, name: str, is_cross: bool = True) -> Any:
        if not is_cross:
            _never_signed("margin_mode", "cross", "isolated", "isolated margin is never signed")
        asset = self.info.name_to_asset(name)
        action = {"type": "updateLeverage", "asset": asset, "isCross": True, "leverage": leverage}
        return self._execute([name], action)

    def bulk_cancel(self, cancel_requests: list[Json]) -> Any:
        cancels = [{"a": self.info.name_to_asset(each["coin"]), "o": each["oid"]} for each in cancel_requests]
        return self._execute(
            [each["coin"] for each in cancel_requests], {"type": "cancel", "cancels": cancels}
        )

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _tickets(self, names: Iterable[str]) -> Iterator[list[Ticket]]:
        if self.vault_address:
            raise invalid(_NO_VAULT)
        coins = {self.info.name_to_asset(name): self.info.name_to_coin[name] for name in names}
        if not coins:
            raise invalid("the list of requests is empty")
        with ExitStack() as turns:
            tickets = {}
            # In one order, so that two threads never wait for each other's market.
            for asset in sorted(coins):
                instrument = Instrument(asset, coins[asset], self.info.asset_to_sz_decimals[asset])
                tickets[asset] = turns.enter_context(self._perps.ticket(instrument, _REPAIR_REASON))
            yield [tickets[asset] for asset in coins]

    def _orders(self, orders: list[Json], builder: Json | None, grouping: Any) -> Json:
        for order in orders:
            if (tif := order["order_type"].get("limit", {}).get("tif", "Ioc")) != "Ioc":
                _never_signed("time_in_force", "Ioc", str(tif), "an order that can rest is never signed")
        wires = [order_request_to_order_wire(each, self.info.name_to_asset(each["coin"])) for each in orders]
        builder = builder and builder | {"b": builder["b"].lower()}
        action: Json = order_wires_to_order_action(wires, builder, grouping)
        return action

    def _execute(self, names: list[str], action: Json) -> Any:
        with self._tickets(names) as tickets:
            return self._send(Forwarding(tickets, action, self.expires_after))

    def _send(self, forwarding: Forwarding) -> Any:
        result = forwarding.propose()
        if not result.signed:
            raise Refused(result)
        return forwarding.submit(lambda: self.post("/exchange", result.submission))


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
            forwarding = Forwarding([self._ticket], action, exchange.expires_after)
            self.replies.append(exchange._send(forwarding))
        except Refused as refused:
            # A price that the bot spelt out is not the adapter's to choose again.
            if self._slippage is not None and not self.replies:
                raise
            self.refused = refused
            return refusal(refused.result)
        except Fault as fault:
            return self._ticket.faulted("order", fault)
        return forwarding.execution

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


def _never_signed(rule: str, limit: str, actual: str, message: str) -> NoReturn:
    """No Pakt allows it, so the enclave is not asked and there is no receipt."""
    violation = Violation(kind=rule, limit=limit, actual=actual, message=message)
    raise Refused(Result(Outcome(status=REFUSED_NOT_SIGNED, reason=message, violations=[violation])))


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            f"{name} is never signed under a Pakt: only orders, cancels by oid and update_leverage are"
        )

    return method


# These three sign nothing themselves. Any other method, a later SDK's included, would want a local key.
for _name in vars(Exchange).keys() - vars(PaktExchange).keys() - {"order", "cancel", "set_expires_after"}:
    if not _name.startswith("_") and callable(getattr(Exchange, _name)):
        setattr(PaktExchange, _name, _unsupported(_name))
