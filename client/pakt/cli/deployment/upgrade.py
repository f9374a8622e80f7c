"""`pakt deployment upgrade`: governance's approval of new code, from the text to sign to the retirement."""

import argparse
import json
import os
from pathlib import Path

from pakt.cli.deployment.options import (
    Actions,
    Report,
    add_action,
    add_deployment_id,
    add_home,
    add_witness,
    hex_bytes,
    home_of,
    require_new_file,
    witness_of,
)
from pakt.inputs import read_json
from pakt_attestation.enclave import when_usable
from pakt_attestation.witness import open_status
from pakt_host.lifecycle import finish_upgrade, signed_status
from pakt_proto import typed_data
from pakt_proto.faults import invalid
from pakt_proto.files import write_secret
from pakt_proto.governance import NOT_STARTED_MS
from pakt_proto.signing import parse_public_key
from pakt_proto.v1.deployment_pb2 import Upgrade, UpgradeApproval
from pakt_proto.v1.witness_service_pb2 import AnnounceUpgradeRequest


def configure(actions: Actions) -> None:
    parser = actions.add_parser("upgrade", help="approve, announce and finish a move to new code")
    steps = parser.add_subparsers(required=True, metavar="STEP")

    draft = add_action(steps, "draft", _draft, "write the EIP-712 typed data that governance keys sign")
    add_deployment_id(draft)
    for option in ("--from-measurement", "--to-measurement"):
        draft.add_argument(option, type=hex_bytes(32), required=True, metavar="HEX")
    draft.add_argument("--out", type=Path, required=True, metavar="FILE")

    announce = add_action(steps, "announce", _announce, "give the witness the signatures")
    announce.add_argument("file", metavar="TYPED_DATA")
    announce.add_argument(
        "--signature", type=hex_bytes(65), action="extend", nargs="+", required=True, metavar="HEX"
    )

    status = add_action(steps, "status", _status, "list announced upgrades and retired measurements")
    add_deployment_id(status)
    status.add_argument("--witness-key", type=hex_bytes(33), required=True, metavar="HEX")

    finish = add_action(steps, "finish", _finish, "retire the old measurement, for good")
    add_home(finish, "holds the seed, sealed by the new code")

    for step in (announce, status, finish):
        add_witness(step)


def _draft(args: argparse.Namespace) -> Report:
    if args.from_measurement == args.to_measurement:
        raise invalid("an upgrade needs a new measurement")
    require_new_file(args.out)
    message = typed_data.upgrade(args.deployment_id, args.from_measurement, args.to_measurement)
    write_secret(args.out, json.dumps(message.to_json(), indent=2).encode() + b"\n")
    digest = "0x" + message.digest().hex()
    return {"typed_data": str(args.out), "digest": digest}, (
        f"Wrote {args.out}, for governance keys to sign with eth_signTypedData_v4. Its digest is {digest}."
    )


def _read_approval(source: str) -> UpgradeApproval:
    document = read_json(source)
    try:
        deployment_id, old, new = (
            hex_bytes(32)(document["message"][name])
            for name in ("deployment", "fromMeasurement", "toMeasurement")
        )
        if document == typed_data.upgrade(deployment_id, old, new).to_json():
            return UpgradeApproval(deployment_id=deployment_id, from_measurement=old, to_measurement=new)
    except (KeyError, TypeError, AttributeError, argparse.ArgumentTypeError):
        pass
    raise invalid(f"{source} is not typed data from `pakt deployment upgrade draft`")


def _announce(args: argparse.Namespace) -> Report:
    approval = _read_approval(args.file)
    approval.signatures.extend(args.signature)
    with witness_of(args) as witness:
        return _describe(
            witness.AnnounceUpgrade(AnnounceUpgradeRequest(approval=approval)).upgrade, "announced"
        )


def _status(args: argparse.Namespace) -> Report:
    parse_public_key(args.witness_key, "--witness-key")
    challenge = os.urandom(32)
    with witness_of(args) as witness:
        signed = signed_status(witness, args.deployment_id, challenge)
    status = open_status(signed, args.witness_key, args.deployment_id, challenge)

    def stage(upgrade: Upgrade) -> str:
        if upgrade.approval.from_measurement in status.retired_measurements:
            return "finished"
        if upgrade.usable_ms == NOT_STARTED_MS:
            return "queued"
        return "usable" if upgrade.usable_ms <= status.time_ms else "waiting"

    upgrades = [_describe(each, stage(each)) for each in status.upgrades]
    retired = [each.hex() for each in status.retired_measurements]
    lines = [text for _, text in upgrades] + [f"Retired: {each}" for each in retired]
    document = {"time_ms": status.time_ms, "upgrades": [each for each, _ in upgrades], "retired": retired}
    return document, "\n".join(lines) or "No upgrade has been announced."


def _finish(args: argparse.Namespace) -> Report:
    with witness_of(args) as witness:
        retired = [each.hex() for each in finish_upgrade(home_of(args), witness)]
    return {"retired": retired}, "\n".join(f"Retired: {each}" for each in retired)


def _describe(upgrade: Upgrade, stage: str) -> Report:
    old, new = upgrade.approval.from_measurement.hex(), upgrade.approval.to_measurement.hex()
    document = {
        "from_measurement": old,
        "to_measurement": new,
        "announced_ms": upgrade.announced_ms,
        "usable_ms": upgrade.usable_ms,
        "stage": stage,
    }
    return document, f"From {old} to {new}: {stage}, {when_usable(upgrade.usable_ms)}"
