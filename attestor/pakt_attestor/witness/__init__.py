"""The witness: it stores each account's latest state, and only then opens the enclave's answer."""

from pakt_attestor.witness.service import WitnessService
from pakt_attestor.witness.store import Store, open_store

__all__ = ["Store", "WitnessService", "open_store"]
