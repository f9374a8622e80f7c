"""The owner's wallet in their browser, asked through the page."""

from typing import Self

from pakt.onboarding.signing import Step
from pakt.onboarding.terminal import say
from pakt.onboarding.wallets import OwnerChanged
from pakt.page.desk import Desk
from pakt.page.site import LINK_LIFETIME_MS, Page
from pakt.profile import Profile
from pakt_proto.clock import Clock
from pakt_proto.faults import Fault, invalid


class BrowserWallet:
    """Serves the page only once there is something to ask."""

    def __init__(self, profile: Profile, clock: Clock, port: int) -> None:
        self._profile, self._clock, self._port = profile, clock, port
        self._open: tuple[Page, Desk] | None = None
        self._asked_ms = 0

    def address(self) -> bytes:
        desk = self._desk()
        self._asked_ms = self._clock()
        return desk.ask_address()

    def perform(self, step: Step) -> str:
        if (outcome := self.offer(step)) is None:
            raise invalid(f"declined on the page: {step.card.title}")
        return outcome

    def offer(self, step: Step) -> str | None:
        desk = self._desk()
        say(f"Waiting for your wallet: {step.card.title}")
        # The terminal is the second place to read what the page shows.
        if root := step.card.facts.get("Pakt root"):
            say(f"Pakt root: {root}")
        self._asked_ms = self._clock()
        outcome = desk.ask(step)
        if outcome is None and desk.address not in (None, step.signer):
            raise OwnerChanged
        return outcome

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._open:
            page, desk = self._open
            failure = error.message if isinstance(error, Fault) else "The command was stopped."
            desk.finish(failure if error else "")
            page.close()

    def _desk(self) -> Desk:
        if self._open is None:
            page, desk = (
                Page(self._profile, self._clock, port=self._port, dashboard=False),
                Desk(clock=self._clock),
            )
            self._open = page, desk
            desk.waiting = lambda: self._keep_waiting(page, desk)
            say(
                f"Open this in the browser that has your wallet. The link works once.\n\n  {page.link(desk)}\n"
            )
        return self._open[1]

    def _keep_waiting(self, page: Page, desk: Desk) -> None:
        if self._clock() - self._asked_ms > LINK_LIFETIME_MS:
            raise invalid("your wallet gave no answer within an hour")
        say_new_link(page, desk)


def say_new_link(page: Page, desk: Desk) -> None:
    if link := page.link_if_lost(desk):
        say(f"If you have closed the tab, carry on with this link. Ctrl-C stops.\n\n  {link}\n")
