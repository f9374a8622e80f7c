"""A new API wallet under the same limits. An address cannot be approved twice, so it is a new account."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from pakt import credentials, drafting, owner
from pakt.account import Account
from pakt.connection import Connection
from pakt.onboarding import pakts, steps, venue_steps
from pakt.onboarding.admission import Admission
from pakt.onboarding.counting import perform_all
from pakt.onboarding.flow import has_signed
from pakt.onboarding.hooks import once_done, with_warnings
from pakt.onboarding.latest import head_of_new, require_latest
from pakt.onboarding.signing import Step
from pakt.onboarding.venue import Venue
from pakt.onboarding.wallets import Wallet
from pakt.profile import Profile, as_written, update
from pakt_proto.clock import Clock
from pakt_proto.faults import invalid

USAGE_RESTARTS = (
    "This is a new account, so its usage starts again: loss caps, daily volume and the rate limit."
)
_AGENT_STOPS = (
    "The old key stops working at once. Your agent can trade again when it has a copy of the updated profile."
)


def renew(
    path: Path, clock: Clock, wallet: Wallet, *, label: str | None, days: int, admission: Admission
) -> Profile:
    """In this order, so that the owner has one working account at every point:

    1. Activate the new account, whose key can do nothing yet.
    2. Approve its key under the old name, which revokes the old key, and switch the profile to it.
    3. Disable the old account.

    Run again, it carries on where it stopped.
    """
    old = Profile.load(path)
    if old.kind != "delegated":
        raise invalid("a wallet account has no API wallet, and so nothing to renew")
    if not (path.is_file() and os.access(path.resolve().parent, os.W_OK)):
        raise invalid(f"{path} cannot be rewritten, and a renewal must update it")
    if old.renewed_from is not None:
        perform_all(wallet, [_disable(path, old.changed(label=old.renewed_from), clock)])
        return Profile.load(path)
    admission.require_possible(old)
    with ExitStack() as connections:
        connection = connections.enter_context(Connection(old, clock))
        latest = require_latest(connection.account())
        new = old.changed(label=label or next_label(old.label), **pakts.scope_of(latest.pakt))
        if new.label == old.label:
            raise invalid("--label: the new account needs another label than the old one")
        new = admission.admit(new, connection, wallet)
        account = connections.enter_context(Connection(new, clock)).account()
        new = new.changed(key_address=owner.create_account(account))
        approved = Venue(new).approval()
        name = (
            approved.name
            if approved
            else venue_steps.own_slot(
                Venue(old), old.api_wallet, clock, venue_steps.default_name(Venue(new).key)
            )
        )
        new = new.changed(api_wallet=name)
        draft = drafting.with_keys_of(latest.source.draft, new)
        candidate = pakts.candidate(new, account, drafting.Source(draft, "draft"), latest.proposer, None)
        wanted: list[Step] = []
        if not _is_activated(account, candidate.root, is_approved=approved is not None):
            wanted.append(with_warnings(candidate.step, USAGE_RESTARTS))
        if approved:
            _switch(path, old, new)
        else:
            approval = venue_steps.approve_agent(new, clock, name, days, [_AGENT_STOPS])
            wanted.append(once_done(approval, lambda: _switch(path, old, new)))
        perform_all(wallet, [*wanted, _disable(path, old, clock)])
    return Profile.load(path)


def next_label(label: str) -> str:
    """agent, agent.r2, agent.r3 and so on: a run that was interrupted finds the same one again."""
    if numbered := re.fullmatch(r"(.*)\.r([0-9]{1,9})", label):
        return f"{numbered[1]}.r{int(numbered[2]) + 1}"
    return f"{label}.r2"


def _is_activated(account: Account, root: bytes, *, is_approved: bool) -> bool:
    """By an earlier run. An account with any other past is somebody's own, and is not taken over."""
    head = head_of_new(account)
    if head.sequence and (head.pakt_root != root or (not is_approved and has_signed(account))):
        raise invalid(f"the label {account.name.label} is in use: name another with --label")
    return head.active


def _switch(path: Path, old: Profile, new: Profile) -> None:
    changed = {name: value for name, value in new if value != getattr(old, name)}
    if "host_access" in changed:
        token = new.host_endpoint.token or ""
        changed |= credentials.access_fields(credentials.with_token(as_written(path), token, new.host))
    update(path, **changed, renewed_from=old.label)


def _disable(path: Path, old: Profile, clock: Clock) -> Step:
    step = steps.disable_replaced(old, clock)
    return once_done(step, lambda: update(path, renewed_from=None))
