"""Stopping an account and closing what its agent left open. `StopAndClose` lists the steps."""

from pakt.onboarding.holdings import Holdings, Reader
from pakt.stopping.steps import Plan, Report, StopAndClose

__all__ = ["Holdings", "Plan", "Reader", "Report", "StopAndClose"]
