"""The drafting routes, and what each takes and returns. Drafts and reviews keep their own JSON, with hex."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, WithJsonSchema

from pakt.drafting.registry import MAX_PAGE
from pakt.inputs import Address, BigInteger, PublicKey, Strict

Json = dict[str, Any]
_HEX = WithJsonSchema({"type": "string", "description": "Hex, with or without 0x"})


class ListTemplatesRequest(Strict):
    pass


class Template(BaseModel):
    name: str
    summary: str
    draft: Json


class ListTemplatesResponse(BaseModel):
    templates: list[Template]


class ListMarketsRequest(Strict):
    query: str = Field(default="", max_length=64, description='Part of a name, such as "BTC" or "xyz:"')
    cursor: int = Field(default=0, ge=0, lt=2**32, description="The last page's next_cursor")
    limit: int = Field(default=100, ge=1, le=MAX_PAGE)


class ListedMarket(BaseModel):
    asset: int
    name: str
    dex: str
    size_decimals: int
    max_leverage: int
    relative_tick_micro: int
    isolated_only: bool
    supported: bool
    unsupported: str | None
    asset_ref: Json | None


class ListMarketsResponse(BaseModel):
    markets: list[ListedMarket]
    next_cursor: int | None = Field(description="More may follow, even after an empty page, until it is null")


class DraftKeys(Strict):
    agent_key: Annotated[Address, _HEX]
    master_key: Annotated[Address, _HEX] | None = None
    attestor_key: Annotated[PublicKey, _HEX]
    state_source_id: Annotated[BigInteger, WithJsonSchema({"type": "integer"})] = 1


class DraftPaktRequest(Strict):
    template: str | None = Field(default=None, description="A name from ListTemplates")
    draft: Json | None = Field(default=None, description="In place of a template: a draft or an agent config")
    deposit_usd: float | str | None = Field(
        default=None, description="Scales a template's limits, and prices the worst loss"
    )
    keys: DraftKeys | None = Field(default=None, description="Replace those of the template or draft")
    replaces: Json | None = Field(default=None, description="The draft in force, to say what changes")


class DraftPaktResponse(BaseModel):
    summary: Json
    pakt_root: str = Field(description="Hex")
    draft: Json
    canonical_ssz: str = Field(description="Hex")
    examples: Any


class Operation(NamedTuple):
    request: type[BaseModel]
    response: type[BaseModel]


OPERATIONS = {
    "ListTemplates": Operation(ListTemplatesRequest, ListTemplatesResponse),
    "ListMarkets": Operation(ListMarketsRequest, ListMarketsResponse),
    "DraftPakt": Operation(DraftPaktRequest, DraftPaktResponse),
}
