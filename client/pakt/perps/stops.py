"""Whether stops protect a position."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from pakt.perps.records import Position, Side, Trigger


def direction(side: Side) -> int:
    """A stop is tighter when its price times this is greater."""
    return 1 if side == "long" else -1


def stops_of(triggers: Iterable[Trigger], side: Side) -> list[Trigger]:
    """Tightest first."""
    stops = [each for each in triggers if each.kind == "stop_loss" and each.protects == side]
    return sorted(stops, key=lambda stop: -direction(side) * stop.trigger_price)


def take_profits_of(triggers: Iterable[Trigger], side: Side) -> list[Trigger]:
    """Nearest first."""
    found = [each for each in triggers if each.kind == "take_profit" and each.protects == side]
    return sorted(found, key=lambda each: direction(side) * each.trigger_price)


def siblings_of(some: Iterable[Trigger], triggers: Iterable[Trigger]) -> list[Trigger]:
    """Those of the other kind that were placed with one of them. The enclave also goes by the time."""
    placed = {(each.placed_ms, each.kind == "stop_loss") for each in some}
    return [each for each in triggers if (each.placed_ms, each.kind != "stop_loss") in placed]


def effective_stops(position: Position) -> list[Trigger]:
    """Those that the enclave counts: market stops between the mark and liquidation."""
    sign, liquidation = direction(position.side), position.liquidation_price
    return [
        stop
        for stop in stops_of(position.triggers or (), position.side)
        if stop.is_market
        and sign * stop.trigger_price < sign * position.mark
        and (liquidation is None or sign * stop.trigger_price > sign * liquidation)
    ]


def covers(stops: Iterable[Trigger], size: Decimal) -> bool:
    return sum(stop.size or size for stop in stops) >= size


def tightest_stop(position: Position | None) -> Decimal | None:
    stops = stops_of(position.triggers or (), position.side) if position else []
    return stops[0].trigger_price if stops else None


def with_triggers(position: Position, triggers: Iterable[Trigger]) -> Position:
    own = tuple(each for each in triggers if (each.market, each.protects) == (position.market, position.side))
    position = replace(position, triggers=own)
    return replace(position, covered_by_stop=covers(effective_stops(position), position.size))
