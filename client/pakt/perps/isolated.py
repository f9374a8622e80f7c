"""Moving margin into and out of an isolated position."""

from decimal import Decimal

from pakt.perps.records import text
from pakt.perps.ticket import Ticket
from pakt.perps.venue import MoveMargin
from pakt_proto.faults import invalid


def move_margin(ticket: Ticket, usd: Decimal) -> None:
    position, name = ticket.position(), ticket.instrument.name
    if position is None or position.margin_mode != "isolated":
        raise invalid(f"there is no isolated {name} position")
    execution = ticket.execute("margin", MoveMargin(ticket.instrument, position.side == "long", usd))
    if execution.fate != "accepted":
        return ticket.fail_with(execution, "Moving the margin")
    ticket.succeed("adjusted", f"${text(abs(usd))} was moved {'into' if usd > 0 else 'out of'} the position.")
    return ticket.observe()
