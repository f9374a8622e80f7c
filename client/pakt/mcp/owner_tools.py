"""Asking the owner for a signature. Each tool returns a link to the owner's page, and changes nothing."""

import threading
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from pakt.drafting.registry import registry_of
from pakt.mcp.session import Session
from pakt.mcp.tools import READS, Json, ToolServer
from pakt_proto.faults import invalid

if TYPE_CHECKING:
    from pakt.page import Page

_AWAITING = {
    "status": "AWAITING_OWNER",
    "message": "Nothing has changed. Give the owner this link, and do not open it yourself: it works once, within"
    " an hour, in a browser on this computer, while this server runs.",
}
Draft = Annotated[dict[str, Any] | str, Field(description="a draft, an agent config, or a template's name")]
Deposit = Annotated[
    float | str | None, Field(description="scales a template's dollar limits (default: the account's equity)")
]


def register(server: ToolServer, session: Session) -> None:
    pages: list[Page] = []
    starting = threading.Lock()

    def page() -> "Page":
        from pakt.page import Page

        with starting:
            if not pages:
                pages.append(session.resources.enter_context(Page(session.profile, session.clock)))
            return pages[0]

    @server.tool(READS)
    def prepare_pakt_activation(draft: Draft, deposit_usd: Deposit = None) -> Json:
        """A link at which the owner can review these limits and activate them with their wallet.

        Nothing changes unless they sign. The draft's keys are replaced by this account's.
        """
        from pakt import drafting
        from pakt.onboarding import pakts
        from pakt.page import Desk

        profile = session.profile
        registry = registry_of(profile, session.clock)
        if not isinstance(draft, str):
            source = drafting.source_of(draft, registry)
        elif draft in drafting.TEMPLATES:
            source = drafting.load_source(draft, registry)
        else:
            raise invalid(f"draft: must be a JSON object, or one of {', '.join(drafting.TEMPLATES)}")
        _, root, step = pakts.candidate(
            profile, session.account, source, pakts.proposer_of(profile), deposit_usd
        )
        return {
            **_AWAITING,
            "url": page().link(Desk(step)),
            "pakt_root": root.hex(),
            "warnings": step.card.warnings,
        }

    @server.tool(READS)
    def prepare_pakt_disable() -> Json:
        """A link at which the owner can disable the Pakt with their wallet. Nothing changes unless they sign."""
        from pakt.page import Desk

        return {**_AWAITING, "url": page().link(Desk(page().disable_step))}
