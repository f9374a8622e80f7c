"""`pakt mcp`: serve the agent's tools over MCP, on stdio or over streamable HTTP."""

import argparse
from pathlib import Path

from pakt.cli import DONE
from pakt.mcp.server import serve
from pakt.mcp.session import Session
from pakt.profile import Profile
from pakt_proto.faults import invalid


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--listen", metavar="IP:PORT", help="serve streamable HTTP here, in place of stdio")
    add("--token-file", type=Path, metavar="FILE", help="holds the agent's bearer token; made if missing")
    add("--tls-certificate", type=Path, metavar="FILE", help="PEM chain; needed beyond loopback")
    add("--tls-key", type=Path, metavar="FILE", help="its PEM key")


def run(args: argparse.Namespace) -> int:
    if args.listen and not args.token_file:
        raise invalid("--listen needs --token-file")
    if not args.listen and (args.token_file or args.tls_certificate or args.tls_key):
        raise invalid("--token-file, --tls-certificate and --tls-key go with --listen")
    with Session(Profile.load(args.profile), args.clock) as session:
        if args.listen:
            from pakt.mcp import http

            http.serve(session, args.listen, args.token_file, args.tls_certificate, args.tls_key)
        else:
            serve(session)
    return DONE
