"""A simulated Hyperliquid. It judges the enclave, so it shares no encoding or margin code with it."""

from pakt_simulator.hyperliquid.control import VenueControl
from pakt_simulator.hyperliquid.errors import VenueHang, VenueHttpError
from pakt_simulator.hyperliquid.node import Node
from pakt_simulator.hyperliquid.server import VenueServer
from pakt_simulator.hyperliquid.session import LocalSocket
from pakt_simulator.hyperliquid.venue import Venue

__all__ = ["LocalSocket", "Node", "Venue", "VenueControl", "VenueHang", "VenueHttpError", "VenueServer"]
