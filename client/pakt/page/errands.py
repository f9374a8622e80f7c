"""What an owner can start from the page: disable, revoke, and stop and close. Each asks at a desk of its own."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pakt import backup
from pakt.advice import command
from pakt.onboarding import aftermath, steps, venue_steps
from pakt.onboarding.counting import numbered
from pakt.onboarding.signing import Step
from pakt.onboarding.venue import Venue
from pakt.page.dashboard import Dashboard
from pakt.page.desk import Desk, Unlock
from pakt.page.wording import problem_of
from pakt.stopping import Plan, StopAndClose
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import CLOCK_TOLERANCE_MS, NEVER
from pakt_proto.v1.consent_pb2 import DisableAcknowledgement

Name = Literal["disable", "revoke", "close"]
_FAILED: dict[Name, str] = {
    "disable": "The Pakt is not disabled",
    "revoke": "The API wallet is not revoked",
    "close": "Stop and close is not finished",
}
_FIRST_OF_CLOSE = "First the witness voids the Pakt. Then you see what is open, and approve closing it."


class _Replaced(Exception):
    """The owner has started something else."""


class Errand:
    def __init__(self, name: Name, work: Callable[[Desk], None], clock: Clock) -> None:
        self.name, self.desk = name, Desk(clock=clock)
        self.is_running = True
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def abandon(self) -> None:
        """It ends when it next waits for the owner. Closing that has begun goes on."""

        def give_up() -> None:
            raise _Replaced

        self.desk.waiting = give_up

    def _run(self, work: Callable[[Desk], None]) -> None:
        try:
            work(self.desk)
        except _Replaced:
            pass
        except Exception as error:
            self.desk.record("error", f"{_FAILED[self.name]}: {problem_of(error)}")
        finally:
            self.is_running = False


class Errands:
    """`profile_path` and `backup_path` are those of the owner's own command. An agent's server has neither."""

    def __init__(
        self, dashboard: Dashboard, clock: Clock, profile_path: Path | None, backup_path: Path | None
    ) -> None:
        self._dashboard, self._clock, self._profile_path = dashboard, clock, profile_path
        self._backup_path = backup_path or (profile_path and backup.default_path(profile_path))
        # Of the last disable made here.
        self._acknowledgement: DisableAcknowledgement | None = None
        self.disable_step = steps.disable(dashboard.profile, clock, self._disabled)

    def start(self, name: Name) -> Errand:
        work = {"disable": self._disable, "revoke": self._revoke, "close": self._close}[name]
        return Errand(name, work, self._clock)

    def after_disable(self) -> Errand:
        return Errand("revoke", self._revoke_if_any, self._clock)

    def kept_signatures(self) -> dict[str, Any] | None:
        """Until when signatures from before the last disable made here can be used, if they still can."""
        answer = self._acknowledgement
        if answer is None or not aftermath.signatures_live(answer, self._clock()):
            return None
        until_ms = answer.signatures_live_until_ms
        return {"until_ms": None if until_ms == NEVER else until_ms + CLOCK_TOLERANCE_MS}

    def _disabled(self, acknowledgement: DisableAcknowledgement) -> None:
        self._acknowledgement = acknowledgement
        self._dashboard.note_disable()

    def _disable(self, desk: Desk) -> None:
        if desk.ask(self.disable_step) is not None:
            self._revoke_if_any(desk)

    def _revoke_if_any(self, desk: Desk) -> None:
        if self._dashboard.profile.kind != "delegated":
            return
        try:
            self._revoke(desk)
        except Fault as fault:
            desk.record("error", f"{_FAILED['revoke']}: {fault.message}")

    def _revoke(self, desk: Desk) -> None:
        if self._dashboard.profile.kind != "delegated":
            raise invalid("a wallet account has no API wallet")
        desk.doing("Looking up the API wallet at Hyperliquid…")
        profile = self._dashboard.profile
        step = venue_steps.revoke_agent(profile, self._clock)
        if step is None and (warning := venue_steps.successor_warning(profile, Venue(profile), self._clock)):
            desk.record("error", warning)
        if step is None or desk.ask(step) is not None:
            self._acknowledgement = None

    def _close(self, desk: Desk) -> None:
        profile = self._dashboard.profile
        stop = StopAndClose(profile, self._clock, self._profile_path)
        in_all = 2 if profile.kind == "delegated" else 1
        disable = stop.disable_step()
        disable = replace(disable, card=replace(disable.card, summary=_FIRST_OF_CLOSE, warnings=[]))
        if desk.ask(numbered(disable, 1, in_all)) is None:
            return
        if stop.acknowledgement:
            self._disabled(stop.acknowledgement)
        desk.doing("Reading what is open…")
        if desk.ask(self._authorization(stop, stop.plan(), in_all)) is None:
            desk.record("warn", "Nothing was closed.")
            return
        desk.doing("Cancelling orders and closing positions…")
        report = stop.close()
        self._dashboard.expire()
        if report.signatures_ended:
            self._acknowledgement = None
        desk.record("good" if report.is_complete else "error", "\n".join(report.lines()))
        desk.doing("Looking up the closing key at Hyperliquid…")
        try:
            if step := stop.revocation_step():
                desk.ask(step)
        except Fault as fault:
            desk.record("warn", f"The closing key is not revoked, but it was never saved: {fault.message}")

    def _authorization(self, stop: StopAndClose, plan: Plan, in_all: int) -> Step | Unlock:
        if self._dashboard.profile.kind == "delegated":
            return numbered(stop.approval_step(plan), 2, in_all)
        path = self._backup_path
        if path is None or not path.exists():
            raise invalid(
                "closing needs the account's backup, which is not beside this page's profile."
                f" Run {command('disable', '--close')} with --backup and its file"
            )
        return Unlock(plan.card, lambda passphrase: stop.use_backup(backup.load(path, passphrase)))
