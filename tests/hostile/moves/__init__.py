"""Every move. Importing a module registers its own."""

from tests.hostile.moves import agent, consent, exits, host, owner, rollback, stops, upgrades, venues  # noqa: F401
from tests.hostile.moves.registry import MOVES, WEIGHTS, play

__all__ = ["MOVES", "WEIGHTS", "play"]
