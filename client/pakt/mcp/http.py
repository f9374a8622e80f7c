"""The same server over streamable HTTP, for an agent that runs elsewhere. Its bearer token lets it trade."""

import hmac
import json
import os
import re
import secrets
import socket
import ssl
from pathlib import Path

import anyio
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from pakt.mcp.server import MODULES, build, settle_in, tools_for
from pakt.mcp.session import Session
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import read_short_text, write_secret
from pakt_proto.limits import MAX_REQUEST_BYTES
from pakt_proto.rpc.addresses import split
from pakt_service import tls

_PATH = "/mcp"
# The owner's tools return links to this computer's loopback, which the owner of a hosted agent cannot open.
_MODULES = [module for module in MODULES if module != "owner_tools"]
# For replies under way, and short since an idle TLS connection uses it all. A write runs to its end regardless.
_GRACE_SECS = 5


def serve(
    session: Session, listen: str, token_file: Path, certificate: Path | None, key: Path | None
) -> None:
    """Until signalled. It prints one JSON line with its `url`."""
    if session.profile.owner_key:
        raise invalid("the profile holds an owner_key, which could lift the limits: serve a copy without it")
    context = tls.https_context(listen, certificate, key)
    token = _token(token_file)
    tools = tools_for(session, _MODULES)
    # No sessions, so a restart is invisible to the agent and nothing piles up.
    manager = StreamableHTTPSessionManager(
        build(tools), json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )
    server = uvicorn.Server(_config(_guarded(manager.handle_request, token), context))
    settle_in(tools)

    async def run(listener: socket.socket) -> None:
        url = f"{'https' if context else 'http'}://{split(listen)[0]}:{listener.getsockname()[1]}{_PATH}"
        async with manager.run():
            print(json.dumps({"url": url}), flush=True)
            await server.serve([listener])

    with _listener(listen) as listener:
        anyio.run(run, listener)


def _token(path: Path) -> str:
    if not path.exists():
        write_secret(path, f"pakt_{secrets.token_hex(32)}\n".encode())
    token = read_short_text(path).strip()
    if not re.fullmatch("[!-~]{32,512}", token):
        raise invalid(
            f"{path} must hold one word of 32 to 512 printable ASCII characters; a new file gets one"
        )
    return token


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        answer = _refusal(scope, token) or application
        await answer(scope, receive, send)

    return admit


def _refusal(scope: Scope, token: str) -> JSONResponse | None:
    headers = Headers(scope=scope)
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        return _error(
            401, Code.UNAUTHENTICATED, "this server needs its token", {"WWW-Authenticate": "Bearer"}
        )
    if "Origin" in headers:
        return _error(403, Code.PERMISSION_DENIED, "this server serves agents, and no web page")
    if scope["path"] != _PATH:
        return _error(404, Code.NOT_FOUND, f"this server's only path is {_PATH}")
    return None


def _error(status: int, code: Code, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": Fault(code, message).to_json()}, status, headers)


def _config(application: ASGIApp, context: ssl.SSLContext | None) -> uvicorn.Config:
    return uvicorn.Config(
        application,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECS,
        ssl_context_factory=(lambda *_: context) if context else None,
    )


def _listener(listen: str) -> socket.socket:
    name, port = split(listen)
    family = socket.AF_INET6 if name.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((name.strip("[]"), port), family=family)
    except OSError as error:
        raise Fault(Code.UNAVAILABLE, f"cannot listen on {listen}: {os.strerror(error.errno or 0)}") from None
    # Connections inherit it. Otherwise a reply's body would wait for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
