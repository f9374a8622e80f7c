"""Every failure as a fault in JSON, under a fitting HTTP status."""

import logging
import math

from aiohttp import web
from aiohttp.typedefs import Handler

from pakt_proto.faults import Code, Fault

_log = logging.getLogger(__name__)
_STATUS = {
    Code.INVALID_REQUEST: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.INVALID_SIGNATURE: 403,
    Code.NOT_FOUND: 404,
    Code.STATE_CONFLICT: 409,
    Code.ACCOUNT_PROOF_IN_PROGRESS: 409,
    Code.PAKT_NOT_ACTIVE: 409,
    Code.MEASUREMENT_RETIRED: 409,
    Code.RECEIPT_ARCHIVED: 410,
    Code.OVERLOADED: 429,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.EVIDENCE_UNAVAILABLE: 503,
    Code.RECOVERY_REQUIRED: 503,
    Code.CLOCK_SKEW: 503,
}
_OTHERWISE = 422


class BadRequest(Fault):
    """An invalid request for which HTTP has a more exact status than 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(Code.INVALID_REQUEST, message)
        self.status = status


def response_to(fault: Fault) -> web.Response:
    status = fault.status if isinstance(fault, BadRequest) else _STATUS.get(fault.code, _OTHERWISE)
    response = web.json_response({"error": fault.to_json()}, status=status)
    if fault.retry_after_ms:
        response.headers["Retry-After"] = str(math.ceil(fault.retry_after_ms / 1000))
    if fault.code == Code.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


@web.middleware
async def as_faults(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Fault as fault:
        return response_to(fault)
    except web.HTTPNotFound:
        return response_to(Fault(Code.NOT_FOUND, f"{request.path} is not a route: see /openapi.json"))
    except web.HTTPMethodNotAllowed as error:
        response = response_to(BadRequest(405, f"{request.path} takes {error.headers['Allow']}"))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except Exception:
        _log.exception("%s failed", request.path)
        return response_to(Fault(Code.INTERNAL, "the API failed; its log says why"))
