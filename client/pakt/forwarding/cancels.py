"""Cancelling under any Pakt, so that an order that is gone, or may not be cancelled, spoils no other."""

from collections.abc import Callable
from typing import Any

from pakt.forwarding.requests import Json, Request, error_in, in_parts, statuses_in, statuses_reply
from pakt_enclave.constraints.base import Policy
from pakt_enclave.constraints.permissions import RestingOrders
from pakt_enclave.perps.actions import Target
from pakt_enclave.venues.hyperliquid.gathering import scope_of
from pakt_proto.faults import Fault

# ccxt raises OrderNotFound on these words alone.
_GONE = "Order was never placed, already canceled, or filled. asset={}"


class Cancelling:
    """`send` has an action signed and submitted, and returns a reply even if it is refused.

    `open_orders` gives a market's rows of frontendOpenOrders.
    """

    def __init__(
        self,
        send: Callable[[Json], Any],
        open_orders: Callable[[int], list[Json]],
        note: Callable[[str], None],
    ) -> None:
        self._send, self._open_orders, self._note = send, open_orders, note

    def reply_to(self, request: Request, policy: Policy) -> Any:
        action = request.action
        if scope_of(policy).may_cancel_anything or "f" in action:
            if len(request.parts) == 1:
                return self._send(action)
            return statuses_reply(action, self._statuses(action))

        # The enclave must know that no stop is named: by the flag, or else by an oid that it has seen attested.
        targets = request.targets
        statuses: list[Any] = [{"error": _GONE.format(target.asset)} for target in targets]
        if policy.find(RestingOrders):
            self._note('added "f": true, which spares triggers')
            statuses = self._statuses(action | {"f": True})
        left = {index: targets[index] for index, status in enumerate(statuses) if error_in(status)}
        for index, status in self._cancel_by_oid(left).items():
            statuses[index] = status
        return statuses_reply(action, statuses)

    def _cancel_by_oid(self, targets: dict[int, Target]) -> dict[int, Any]:
        """Each alone, since the Pakt may keep one stop and let another go."""
        statuses = {}
        oids = self._live_oids(list(targets.values()))
        for index, target in targets.items():
            if target in oids:
                self._note(f"cancelled {target.oid} on its own, as oid {oids[target]}")
                alone = {"type": "cancel", "cancels": [{"a": target.asset, "o": oids[target]}]}
                [statuses[index]] = self._statuses(alone)
            else:
                statuses[index] = {"error": _GONE.format(target.asset)}
        return statuses

    def _live_oids(self, targets: list[Target]) -> dict[Target, int]:
        try:
            return {
                Target(asset, name): row["oid"]
                for asset in {target.asset for target in targets}
                for row in self._open_orders(asset)
                for name in (row["oid"], row.get("cloid"))
                if name is not None
            }
        except Fault:
            # The enclave may still know them. Only the venue can say what a cloid names.
            if any(isinstance(target.oid, str) for target in targets):
                raise
            return {target: int(target.oid) for target in targets}

    def _statuses(self, action: Json) -> list[Any]:
        return [
            status
            for part in in_parts(action)
            for status in statuses_in(self._send(part), len(part["cancels"]))
        ]
