"""The `pakt` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import argparse
import atexit
import gc
import importlib
import io
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from pakt import advice
from pakt_proto.clock import Clock, wall_clock_ms

# Listed here so that `pakt --help` imports none of them.
COMMANDS = {
    "draft": "compile a draft, agent config or template into a Pakt and its review",
    "onboard": "set up an owner's account, signing in their own wallet",
    "page": "open the owner's page: positions, usage, timeline and the Disable button",
    "show": "show the active Pakt, checked against the owner's signature",
    "watch": "report refusals, stop-outs and whatever else needs the owner",
    "activate": "activate a Pakt with the owner's signature",
    "disable": "the owner's kill switch; with --close it also closes positions and orders",
    "renew": "replace the API wallet, under the same limits",
    "doctor": "name what is wrong with a set-up",
    "wallet": "move funds or approve a builder with a wallet account's backup",
    "key": "export an account's key to its owner",
    "context": "show the active Pakt, marks, price bands and headroom",
    "propose": "ask the enclave to sign an action",
    "gateway": "create a Gateway order for the enclave to sign",
    "mcp": "serve the agent's tools over MCP, on stdio or HTTP",
    "proxy": "serve Hyperliquid's API on loopback, so that any bot runs under the Pakt",
    "timeline": "list opens, closes and stop changes, newest first",
    "receipts": "export or verify an account's receipts",
    "attest": "verify an enclave's quote, or pin an approved upgrade",
    "credential": "give a profile a token for one account, or make a read-only one",
    "fleet": "list the accounts that a credential covers, or follow their decisions",
    "sandbox": "run every party, simulated, on loopback",
    "host": "run the host and its enclave",
    "attestor": "run the evidence service and the witness",
    "api": "serve HTTP and JSON in front of the host and the witness",
    "deployment": "create a deployment, add a replica or upgrade its code",
    "store": "back up, restore, move or archive the witness's store",
    "signing-key": "replace the key that the attestor signs evidence with",
    "access": "issue and revoke callers' credentials",
}
# The commands that need nothing of the client live with their service.
_MODULES = {
    "host": "pakt_host.command",
    "attestor": "pakt_attestor.command",
    "store": "pakt_attestor.store_command",
    "signing-key": "pakt_attestor.signing_key_command",
    "access": "pakt_service.access_command",
}
_SERVICES = {"sandbox", "host", "attestor", "api", "page", "proxy", "watch"}
DONE, REFUSED, BAD_INPUT, FAULT = range(4)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from pakt_proto.faults import invalid

        raise invalid(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked, which keeps `--help` quick."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        from pakt_proto.rules import RULES_VERSION

        release = version("pakt")
        if "--json" in sys.argv:
            print(json.dumps({"version": release, "rules_version": RULES_VERSION}))
        else:
            print(f"pakt {release} (rules version {RULES_VERSION})")
        parser.exit()


def main(clock: Clock = wall_clock_ms) -> None:
    # No child of ours uses its parent's gRPC, whose fork handlers can hang while its threads are busy.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Where the locale has no ×, a command that has done its work must still say so.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:], clock)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = FAULT
    except Exception as error:
        status = _report(error, as_json="--json" in sys.argv)
    sys.exit(status)


def _run(argv: list[str], clock: Clock) -> int:
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="pakt",
        description="A signing enclave that keeps a trading agent within its owner's limits.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--profile",
        type=Path,
        default=os.environ.get("PAKT_PROFILE"),
        metavar="FILE",
        help="which enclave to trust and which account to use (default: $PAKT_PROFILE)",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the release and its rules version")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args(argv, argparse.Namespace(clock=clock))

    if args.command not in _SERVICES:
        _start_quickly()
    module = importlib.import_module(_module_of(args.command))
    command = _Parser(prog=f"pakt {args.command}", description=COMMANDS[args.command])
    module.configure(command)
    # Taken out here, so that --json may stand anywhere, after a nested command too.
    args.json = args.json or "--json" in args.arguments
    command.parse_args([word for word in args.arguments if word != "--json"], namespace=args)
    with advice.naming_profile(args.profile):
        command_status: int = module.run(args)
    return command_status


def _module_of(command: str) -> str:
    if command in ("api", "sandbox"):
        # These build on the client, which therefore knows them only as entry points.
        from importlib.metadata import entry_points

        return entry_points(group="pakt.commands")[command].module
    return _MODULES.get(command, f"pakt.cli.{command}")


def _start_quickly() -> None:
    # Imports make many objects and no garbage, and neither is worth collecting on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Looking for plugins reads every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def _report(error: Exception, *, as_json: bool) -> int:
    from pakt_proto.faults import Code, Fault

    if isinstance(error, Fault):
        fault = error
    elif isinstance(error, OSError) and error.filename:
        fault = Fault(Code.INVALID_REQUEST, f"{error.filename}: {error.strerror}")
    else:
        fault = Fault(Code.INTERNAL, f"{type(error).__name__}: {error}")
    if as_json:
        print(json.dumps({"error": fault.to_json()}))
    else:
        print(f"pakt: {fault}", file=sys.stderr)
    return {Code.INVALID_REQUEST: BAD_INPUT, Code.VERIFICATION_FAILED: REFUSED}.get(fault.code, FAULT)
