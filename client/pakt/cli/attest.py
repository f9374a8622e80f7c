"""`pakt attest`: check a quote in a file or the enclave behind a live host, or pin an upgrade."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pakt.cli import DONE
from pakt.onboarding.options import add_yes, whole_number
from pakt_enclave.quotes import DEFAULT_ALLOWED_TCB, TCB_STATUSES, QuoteError, VerifiedQuote, verify_quote
from pakt_proto.clock import iso_time
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.nesting import load_json

if TYPE_CHECKING:
    from pakt.connection import Connection
    from pakt_attestation.enclave import VerifiedEnclave

_MAX_FILE_BYTES = 16 << 20
_LAST_UNIX_SECOND = 253_402_300_799

Report = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    verify = actions.add_parser("verify", help="verify a quote offline, or the profile's live host")
    verify.add_argument(
        "--allow-tcb",
        action="append",
        default=[],
        choices=TCB_STATUSES,
        metavar="STATUS",
        help=f"also accept this TCB status: {', '.join(TCB_STATUSES[len(DEFAULT_ALLOWED_TCB) :])}",
    )
    offline = verify.add_argument_group("a quote in a file")
    offline.add_argument("--quote", type=Path, metavar="FILE", help="a binary SGX DCAP quote")
    offline.add_argument("--collateral", type=Path, metavar="FILE", help="its collateral, as JSON")
    offline.add_argument("--mrenclave", type=_hex(32), metavar="HEX", help="the measurement to require")
    offline.add_argument("--report-data", type=_hex(64), metavar="HEX", help="the report data to require")
    offline.add_argument(
        "--at", type=whole_number(0, 2**64), metavar="UNIX", help="verify as of this second (default: now)"
    )
    live = verify.add_argument_group("a live host, with --profile")
    live.add_argument("--pccs-url", metavar="URL", help="where to get collateral (default: the profile's)")
    live.add_argument(
        "--pccs-ca", type=Path, metavar="FILE", help="that server's private certificate, as PEM"
    )
    verify.set_defaults(action=_verify)

    pin = actions.add_parser("pin", help="show governance's approval of new code, and add it to the profile")
    pin.add_argument(
        "--mrenclave", type=_hex(32), metavar="HEX", help="the measurement that you reproduced (default: any)"
    )
    add_yes(pin)
    pin.set_defaults(action=_pin)


def run(args: argparse.Namespace) -> int:
    status: int = args.action(args)
    return status


def _pin(args: argparse.Namespace) -> int:
    from pakt.pinning import pin_upgrades

    pinned = [each.hex() for each in pin_upgrades(args.profile, args.mrenclave, ask=not args.yes)]
    text = (
        "\n".join(f"Pinned {each}." for each in pinned)
        or "The profile already pins every approved measurement."
    )
    print(json.dumps({"pinned": pinned}) if args.json else text)
    return DONE


def _verify(args: argparse.Namespace) -> int:
    for_files = (args.quote, args.collateral, args.mrenclave, args.report_data, args.at)
    report = _verify_files(args) if any(each is not None for each in for_files) else _verify_host(args)
    print(json.dumps({"verified": True, **report}) if args.json else _describe(report))
    return DONE


def _hex(size: int) -> Callable[[str], bytes]:
    def hexadecimal(text: str) -> bytes:
        value = bytes.fromhex(text.removeprefix("0x"))
        if len(value) != size:
            raise argparse.ArgumentTypeError(f"must be {size} bytes, not {len(value)}")
        return value

    return hexadecimal


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if not 0 < len(data) <= _MAX_FILE_BYTES:
        raise invalid(f"{path} is empty, or over {_MAX_FILE_BYTES} bytes")
    return data


def _verify_files(args: argparse.Namespace) -> Report:
    if missing := [f"--{name}" for name in ("quote", "collateral", "mrenclave") if not getattr(args, name)]:
        raise invalid(f"verifying a quote in a file needs {' and '.join(missing)}")
    if args.pccs_url or args.pccs_ca:
        option = "--pccs-url" if args.pccs_url else "--pccs-ca"
        raise invalid(f"{option} is for a live host; a quote in a file is verified offline")
    at = args.clock() // 1000 if args.at is None else args.at
    if not 0 <= at <= _LAST_UNIX_SECOND:
        raise invalid(f"--at must be in Unix seconds, not {at}")
    quote = _read(args.quote)
    try:
        collateral = json.dumps(load_json(_read(args.collateral)))
    except ValueError as error:
        raise invalid(f"{args.collateral} is not valid JSON: {error}") from None
    try:
        verified = verify_quote(
            quote,
            collateral,
            at=at,
            allowed_tcb=[*DEFAULT_ALLOWED_TCB, *args.allow_tcb],
            mrenclave=args.mrenclave,
            report_data=args.report_data,
        )
    except QuoteError as error:
        raise Fault(Code.VERIFICATION_FAILED, str(error)) from None
    return {"environment": "sgx", **_quote_report(verified), "report_data": verified.report_data.hex()}


def _verify_host(args: argparse.Namespace) -> Report:
    from pakt.connection import connect
    from pakt.profile import Profile

    if args.profile is None:
        raise invalid("give --quote, --collateral and --mrenclave, or a profile: pakt --profile FILE ...")
    profile = Profile.load(args.profile)
    if args.pccs_url not in (None, profile.pccs_url):
        # The profile's certificate is another server's.
        profile = profile.changed(pccs_url=args.pccs_url, pccs_ca=None)
    if args.pccs_ca:
        profile = profile.changed(pccs_ca=str(args.pccs_ca))
    profile = profile.changed(allow_tcb=[*profile.allow_tcb, *args.allow_tcb])
    with connect(profile, args.clock) as connection:
        enclave, governance = connection.enclave, profile.governance
        return {
            "environment": enclave.environment,
            **_quote_report(enclave.quote),
            "deployment_id": enclave.deployment_id.hex(),
            "deployment_pinned": profile.deployment_id is not None,
            "witness_key": "0x" + profile.witness_key.hex(),
            "epoch": enclave.witness.epoch,
            "governance": governance.model_dump(mode="json") if governance else None,
            "upgrades": _upgrades(enclave),
            **_key_report(connection),
        }


def _quote_report(quote: VerifiedQuote) -> Report:
    return {
        "mrenclave": quote.mrenclave.hex(),
        "mrsigner": quote.mrsigner.hex(),
        "status": quote.tcb_status,
        "advisory_ids": list(quote.advisories),
        "collateral_expires_at": quote.collateral_expires_at,
    }


def _upgrades(enclave: VerifiedEnclave) -> list[Report]:
    return [
        {
            "from_measurement": each.approval.from_measurement.hex(),
            "to_measurement": each.approval.to_measurement.hex(),
            "announced_ms": each.announced_ms,
            "usable_ms": each.usable_ms,
        }
        for each in enclave.pending_upgrades
    ]


def _key_report(connection: Connection) -> Report:
    from pakt.owner import create_account

    profile = connection.profile
    # The enclave states a wallet account's address only with its owner's signed export request.
    if profile.owner is None or profile.kind == "wallet":
        return {"key_address": None}
    stated = create_account(connection.account())
    if profile.key_address and profile.key_address != stated:
        raise Fault(
            Code.VERIFICATION_FAILED,
            f"the account's key is 0x{stated.hex()}, not the profile's key_address 0x{profile.key_address.hex()}",
        )
    return {"key_address": "0x" + stated.hex()}


def _describe(report: Report) -> str:
    from pakt_attestation.enclave import when_usable

    rows = [
        ("Measurement", report["mrenclave"]),
        ("TCB status", report["status"]),
        ("Advisories", ", ".join(report["advisory_ids"]) or "none"),
        ("Collateral", f"good until {iso_time(report['collateral_expires_at'] * 1000)}"),
    ]
    if "report_data" in report:
        rows.append(("Report data", report["report_data"]))
    else:
        pinned = (
            "" if report["deployment_pinned"] else " (not pinned: add it to the profile as deployment_id)"
        )
        upgrades = [
            f"from {each['from_measurement']} to {each['to_measurement']}, {when_usable(each['usable_ms'])}"
            for each in report["upgrades"]
        ]
        rows += [
            ("Deployment", report["deployment_id"] + pinned),
            ("Witness", report["witness_key"]),
            ("Epoch", f"{report['epoch']}, since {iso_time(report['epoch'])}"),
            ("Governance", _describe_governance(report["governance"])),
            *[("Upgrade", each) for each in upgrades or ["none announced"]],
            ("Account key", report["key_address"] or "not checked: the profile names no delegated account"),
        ]
    title = (
        "an SGX enclave" if report["environment"] == "sgx" else "a SIMULATED enclave, which protects nothing"
    )
    return "\n".join([f"Verified {title}.", *(f"{name:<13}{value}" for name, value in rows)])


def _describe_governance(governance: Report | None) -> str:
    if governance is None:
        return "none: the code can never be upgraded"
    keys = governance["keys"]
    return f"{governance['threshold']} of {len(keys)} keys, after {governance['delay_secs']} s: {', '.join(keys)}"
