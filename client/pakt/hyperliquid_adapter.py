"""hyperliquid-python-sdk's Exchange, signed by the enclave: a bot changes its constructor and nothing else."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from hyperliquid.exchange import Exchange
from hyperliquid.utils.signing import order_request_to_order_wire, order_wires_to_order_action

from pakt.connection import connect
from pakt.perps import Perps
from pakt.perps.records import Instrument
from pakt.perps.terms import Terms
from pakt.profile import Profile
from pakt.results import Result
from pakt_proto.clock import Clock, wall_clock_ms
from pakt_proto.faults import invalid
from pakt_proto.nesting import has_many_brackets, load_json
from pakt_proto.v1.receipt_pb2 import REFUSED_NOT_SIGNED, Outcome, Violation

Json = dict[str, Any]
_PRICE_RULES = {"effective_rate_collar", "exit_allowance"}
_REPRICINGS = 2
_NO_VAULT = "vault_address: the enclave never signs for a vault or a sub-account"


class Refused(Exception):
    """The Pakt forbids the action, so nothing was signed. `rule`, `limit` and `actual` are the first violation's."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result, self.violations = result, list(result.outcome.violations)
        first = self.violations[0]
        self.rule, self.limit, self.actual = first.kind, first.limit, first.actual
        self.retry_after_ms = result.outcome.retry_after_ms or None

    def __str__(self) -> str:
        return "; ".join(
            f"{v.kind}: {v.message} (limit {v.limit}, actual {v.actual})" for v in self.violations
        )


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
            self._venue = opened.enter_context(Perps(self.account)).venue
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

    @cached_property
    def _user(self) -> str:
        profile = self.account.connection.profile
        address = profile.key_address if profile.kind == "wallet" else profile.owner
        return "0x" + (address or self.account.context(marks_only=True).context.venue_account).hex()

    def bulk_orders(
        self, order_requests: list[Json], builder: Json | None = None, grouping: Any = "na"
    ) -> Any:
        return self._place(
            self._terms(each["coin"] for each in order_requests), order_requests, builder, grouping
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
        order = {"coin": name, "is_buy": is_buy, "sz": sz, "reduce_only": False, "cloid": cloid}
        return self._at_market(order, px, slippage, builder)

    def market_close(
        self,
        coin: str,
        sz: float | None = None,
        px: float | None = None,
        slippage: float | None = None,
        cloid: Any = None,
        builder: Json | None = None,
    ) -> Any:
        """None if there is no position, as in the SDK."""
        for held in self.info.user_state(self._user, coin.rpartition(":")[0])["assetPositions"]:
            if held["position"]["coin"] == coin:
                size = float(held["position"]["szi"])
                order = {"coin": coin, "is_buy": size < 0, "sz": sz or abs(size), "reduce_only": True}
                return self._at_market(order | {"cloid": cloid}, px, slippage, builder)
        return None

    def update_leverage(self, leverage: int, name: str, is_cross: bool = True) -> Any:
        if not is_cross:
            _never_signed("margin_mode", "cross", "isolated", "isolated margin is never signed")
        asset = self.info.name_to_asset(name)
        action = {"type": "updateLeverage", "asset": asset, "isCross": True, "leverage": leverage}
        return self._execute(self._terms([name]), action)

    def bulk_cancel(self, cancel_requests: list[Json]) -> Any:
        cancels = [{"a": self.info.name_to_asset(each["coin"]), "o": each["oid"]} for each in cancel_requests]
        terms = self._terms(each["coin"] for each in cancel_requests)
        return self._execute(terms, {"type": "cancel", "cancels": cancels})

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _terms(self, names: Iterable[str]) -> Terms:
        """Of the first market. Reading each one's checks that the SDK and the enclave mean the same by its id."""
        assets = {self.info.name_to_asset(name): self.info.name_to_coin[name] for name in names}
        instruments = [
            Instrument(asset, coin, self.info.asset_to_sz_decimals[asset]) for asset, coin in assets.items()
        ]
        if not instruments:
            raise invalid("the list of requests is empty")
        first, *_ = (Terms(self.account, self._venue, instrument) for instrument in instruments)
        return first

    def _at_market(self, order: Json, px: float | None, slippage: float | None, builder: Json | None) -> Any:
        repricings = 0 if px or slippage is not None else _REPRICINGS
        while True:
            terms = self._terms([order["coin"]])
            if slippage is None:
                price = self._narrowed_price(terms, order, px)
            else:
                price = self._slippage_price(order["coin"], order["is_buy"], slippage, px)
            try:
                priced = order | {"limit_px": price, "order_type": {"limit": {"tif": "Ioc"}}}
                return self._place(terms, [priced], builder, "na")
            except Refused as refusal:
                # The price was this adapter's choice, and the mark has moved since.
                if not repricings or refusal.retry_after_ms or set(refusal.result.violated) - _PRICE_RULES:
                    raise
                repricings -= 1

    def _narrowed_price(self, terms: Terms, order: Json, px: float | None) -> float:
        """Gives up as much of the SDK's default slippage as the collar needs, but never passes the bot's own `px`."""
        name, is_buy = order["coin"], order["is_buy"]
        tighter, looser = (min, max) if is_buy else (max, min)
        allowed = float(terms.limit_price(is_buy=is_buy, is_exit=order["reduce_only"]))
        if px:
            allowed = looser(allowed, self._slippage_price(name, is_buy, 0, px))
        widest: float = self._slippage_price(name, is_buy, self.DEFAULT_SLIPPAGE, px or float(terms.mark))
        return tighter(widest, allowed)

    def _place(self, terms: Terms, orders: list[Json], builder: Json | None, grouping: Any) -> Any:
        for order in orders:
            if (tif := order["order_type"].get("limit", {}).get("tif", "Ioc")) != "Ioc":
                _never_signed("time_in_force", "Ioc", str(tif), "an order that can rest is never signed")
        wires = [order_request_to_order_wire(each, self.info.name_to_asset(each["coin"])) for each in orders]
        builder = builder and builder | {"b": builder["b"].lower()}
        return self._execute(terms, order_wires_to_order_action(wires, builder, grouping))

    def _execute(self, terms: Terms, action: Json) -> Any:
        if self.vault_address:
            raise invalid(_NO_VAULT)
        nonce = self.account.next_nonce()
        expires_ms = nonce + terms.lifetime_ms if self.expires_after is None else self.expires_after
        intent = {
            "kind": "hyperliquid_action",
            "action": action,
            "nonce": nonce,
            "expires_after_ms": expires_ms,
        }
        result = self.account.propose(terms.root, intent)
        if not result.signed:
            raise Refused(result)
        return self.post("/exchange", result.submission)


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
