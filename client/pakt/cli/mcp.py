"""`pakt mcp`: serve the agent's tools over MCP on stdio."""

import argparse

from pakt.cli import DONE
from pakt.mcp.server import serve
from pakt.mcp.session import Session
from pakt.profile import Profile


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def run(args: argparse.Namespace) -> int:
    with Session(Profile.load(args.profile), args.clock) as session:
        serve(session)
    return DONE
