"""Every move. Importing a module registers its own."""

from tests.hostile.moves import (  # noqa: F401
    agent,
    consent,
    displacing,
    exits,
    host,
    isolated,
    owner,
    resting,
    rollback,
    stops,
    upgrades,
    venues,
)
from tests.hostile.moves.registry import MOVES, WEIGHTS, play

__all__ = ["MOVES", "WEIGHTS", "play"]
