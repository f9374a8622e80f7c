"""Drafting a Pakt for the owner to review. Nothing here activates one."""

from typing import Annotated, Any

from pydantic import Field

from pakt import drafting
from pakt.drafting.registry import MAX_PAGE, registry_of
from pakt.drafting.templates import template as template_draft
from pakt.mcp.session import Session
from pakt.mcp.tools import READS, Json, ToolServer, hints
from pakt.onboarding.pakts import active_if_readable
from pakt.onboarding.reviewing import review_for_account
from pakt_proto.faults import invalid

_CONFIG = (
    "A whole draft, as from list_pakt_templates, or an agent config: allowed_markets (required; such as"
    ' "BTC" or "xyz:TSLA"), allowed_sides, max_leverage, max_position_size_usd, max_total_exposure_usd,'
    " max_open_volume_per_day_usd, max_daily_loss_usd, max_total_loss_usd, min_equity_usd, require_stop_loss,"
    " min_distance_to_liquidation_pct, max_funding_rate_bps_against, builder_code {address, fee_tenths_bp},"
    " resting_orders, isolated_margin, sub_account, valid_until"
)


def register(server: ToolServer, session: Session) -> None:
    profile = session.profile
    registry = registry_of(profile, session.clock)

    @server.tool(hints(read_only=True, open_world=False))
    def list_pakt_templates() -> Json:
        """Drafts to start from. Their keys are placeholders, their ids mainnet's, and their limits suit $1,000."""
        return {
            "templates": [
                {"name": name, "summary": summary, "draft": template_draft(name)}
                for name, summary in drafting.TEMPLATES.items()
            ]
        }

    @server.tool(READS)
    def draft_pakt(
        template: Annotated[str | None, Field(description=f"One of {', '.join(drafting.TEMPLATES)}")] = None,
        draft: Annotated[dict[str, Any] | None, Field(description=_CONFIG)] = None,
        deposit_usd: Annotated[float | str | None, Field(description="Scales a template's limits")] = None,
    ) -> Json:
        """Compiles a template or a draft into a Pakt's root and its review. Only the owner can activate it.

        A template or config gets this account's keys; a whole draft is compiled as written.
        Show the owner summary.headline, summary.change and summary.warnings; the rest is detail.
        """
        if (template is None) == (draft is None):
            raise invalid("give either template or draft")
        if template is None:
            compiled, origin = drafting.source_of(draft, registry)
        elif template in drafting.TEMPLATES:  # Any other name would be read as a file.
            compiled, origin = drafting.load_source(template, registry)
            if deposit_usd is not None:
                compiled = drafting.scaled(compiled, deposit_usd=deposit_usd)
        else:
            raise invalid(f"template: must be one of {', '.join(drafting.TEMPLATES)}")
        if origin != "draft" and profile.key_address and profile.owner:
            compiled = drafting.with_keys_of(compiled, profile)
        if not (profile.key_address and profile.owner):
            return drafting.review(compiled, equity_usd=deposit_usd, registry=registry)
        active = active_if_readable(lambda: session.account)
        return review_for_account(profile, compiled, active.pakt if active else None, deposit_usd, registry)

    @server.tool(READS)
    def list_hyperliquid_perp_markets(
        query: Annotated[str, Field(description='Part of a name, such as "BTC" or "xyz:"')] = "",
        cursor: Annotated[int, Field(ge=0, lt=2**32, description="The last page's next_cursor")] = 0,
        limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = 50,
    ) -> Json:
        """Default and HIP-3 perpetuals, each with an asset_ref for a draft or why it is unsupported.

        More may follow, even after an empty page, until next_cursor is null.
        """
        if registry is None:
            raise invalid("the profile has no hyperliquid_url to list markets from")
        return registry.list_markets(query, cursor=cursor, limit=limit)
