"""Asking the enclave for signatures, and reading what it decided."""

from typing import Annotated, Any

from pydantic import Field

from pakt import timeline
from pakt.context import context_to_json
from pakt.intents import parse_request
from pakt.mcp.proposal_schema import proposal_schema
from pakt.mcp.session import Session
from pakt.mcp.tools import READS, Failure, Json, ToolServer, hints
from pakt.results import Result

AssetId = Annotated[int, Field(ge=0, lt=2**32)]


def register(server: ToolServer, session: Session) -> None:
    schema = proposal_schema()

    @server.tool(READS)
    def get_execution_context(
        assets: Annotated[
            list[AssetId] | None, Field(description="Venue ids; default: the allowed ones")
        ] = None,
    ) -> Json:
        """The active Pakt's root, attested marks, valid price bands, the latest expiry, and each limit's headroom."""
        return context_to_json(session.account.context(assets or ()).context)

    @server.tool(hints(destructive=True, idempotent=True), schema=schema)
    def propose_execution(pakt_root: str, intent: dict[str, Any]) -> Json:
        """Asks the enclave to sign an action. It never submits, but anyone who holds the signature can.

        The signature uses up limits whether or not it is submitted. The same request always gets the same
        answer. Use the time in milliseconds as a Hyperliquid nonce, and expire about 15 s later.
        A hyperliquid_action is the venue's own JSON for order, cancel, cancelByCloid, modify, batchModify,
        scheduleCancel, updateLeverage or updateIsolatedMargin.
        Afterwards call record_execution_completion. For perpetuals the perps_ tools do all of this.
        """
        result = session.account.propose(*parse_request({"pakt_root": pakt_root, "intent": intent}))
        return _answer(result)

    @server.tool(READS, schema=schema)
    def check_execution(pakt_root: str, intent: dict[str, Any]) -> Json:
        """A dry run of propose_execution: it signs nothing, records nothing and uses up no limit."""
        return _answer(session.account.check(*parse_request({"pakt_root": pakt_root, "intent": intent})))

    @server.tool(hints(idempotent=True, open_world=False))
    def record_execution_completion(
        receipt_id: str,
        event: Annotated[str, Field(description='Such as "open" or "close"')],
        reason: Annotated[str, Field(description="Why you did it")] = "",
        result: Annotated[str, Field(description="What the venue answered")] = "",
    ) -> Json:
        """Adds what became of a signature to the owner's audit trail. It frees no headroom."""
        session.account.record_completion(receipt_id, event=event, reason=reason, result=result)
        return {"receipt_id": receipt_id, "recorded": True}

    @server.tool(hints(read_only=True, open_world=False))
    def get_receipt(receipt_id: str) -> Json:
        """One decision, checked against the enclave's signature. `reported` is callers' own, unchecked words."""
        entry = session.account.receipt(receipt_id)
        return timeline.event_of(entry) | entry.result.to_json()

    @server.tool(READS)
    def get_timeline(limit: Annotated[int, Field(ge=1, le=200)] = 20) -> Json:
        """The latest decisions, and the owner's disables and key exports, newest first. `reported` is unchecked."""
        return {"events": timeline.events(session.account, limit)}


def _answer(result: Result) -> Json:
    if result.refused:
        raise Failure(result.to_json())
    return result.to_json()
