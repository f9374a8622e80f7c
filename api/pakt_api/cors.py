"""Which web pages may call. Others are refused outright, not just kept from reading the answer."""

from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pakt_api.errors import response_to
from pakt_proto.faults import Code, Fault

_ALWAYS = {"Vary": "Origin", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}


def only_from(origins: Collection[str]) -> Middleware:
    """A browser names the origin of every POST, so this also stops a page that rebinds its name to loopback."""

    @web.middleware
    async def check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        response: web.StreamResponse
        if origin is None:
            response = await handler(request)
        elif origin in origins:
            is_preflight = request.method == "OPTIONS"
            response = (
                web.Response(status=204, headers=_PREFLIGHT) if is_preflight else await handler(request)
            )
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "Retry-After"
        else:
            response = response_to(Fault(Code.PERMISSION_DENIED, f"{origin} is not among the cors_origins"))
        response.headers.update(_ALWAYS)
        return response

    return check_origin
